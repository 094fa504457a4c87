//! Reversible references, for text that is stored and must later be used with the real values.
//!
//! `{{secret:NAME}}` is a value, `{{secret:NAME:N}}` its Nth spelling, and `{{secret:NAME:N:FROM:TO}}` a part of that.
//! Where the text itself holds the opener, it is escaped, so nothing that was typed ever turns into a secret.

use std::{borrow::Cow, convert::Infallible, ops::Range};

use super::{Masker, known::Pattern, scan::mask_of, spellings};

const OPEN: &str = "{{secret:";
const CLOSE: &str = "}}";
const ESCAPED_OPEN: &str = "{{secret:}}";
const ESCAPED_BACKSLASH: &str = "{{secret:/}}";

/// A stored reference names a secret that has since been removed, or changed beyond recognition.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the secret {0} is no longer set")]
pub struct UnknownSecret(pub String);

impl Masker {
    /// Swaps known values for references that [`Self::reveal`] turns back, byte for byte.
    /// Inside the strings of a JSON text, the result is still valid JSON.
    pub fn conceal<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut out, mut written, mut from) = (String::new(), 0, 0);
        while let Some(Ok((start, end, pattern))) =
            self.known().map(|known| known.next_match(text.as_bytes(), from, true))
        {
            from = start + 1;
            if end > written {
                write_plain(text.get(written..start).unwrap_or_default(), &mut out);
                write_references(pattern, &text[start..end], written.saturating_sub(start), &mut out);
                written = end;
            }
        }
        if written == 0 && !text.contains(OPEN) {
            return Cow::Borrowed(text);
        }
        Cow::Owned(out + &text[written..].replace(OPEN, ESCAPED_OPEN))
    }

    /// Undoes [`Self::conceal`]. It must be given nothing but that function's results.
    pub fn reveal<'a>(&self, text: &'a str) -> Result<Cow<'a, str>, UnknownSecret> {
        resolve(text, |name, place| self.spelled(name, place).ok_or_else(|| UnknownSecret(name.to_owned())))
    }

    /// Concealed text as people and models may see it: references and shapes become masks.
    pub fn display<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Ok(shown) = resolve(text, |name, _| Ok::<_, Infallible>(mask_of(name)));
        match shown {
            Cow::Borrowed(shown) => self.mask(shown),
            Cow::Owned(shown) => Cow::Owned(self.mask(&shown).into_owned()),
        }
    }

    fn spelled(&self, name: &str, place: &str) -> Option<String> {
        let value = self.secrets.get(name)?;
        let numbers: Vec<usize> =
            place.split_terminator(':').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let spelling = |number| spellings::of(value).find(|spelling| spelling.number == number).map(|found| found.text);
        match numbers[..] {
            [] => Some(value.clone()),
            [number] => spelling(number),
            [number, from, to] => spelling(number)?.get(from..to).map(str::to_owned),
            _ => None,
        }
    }
}

/// Writes the text that precedes a reference.
fn write_plain(text: &str, out: &mut String) {
    let text = text.replace(OPEN, ESCAPED_OPEN);
    // A value can begin in the middle of what JSON reads as an escape (`\n`, `\u0041`), which would be left broken.
    let broken = text.rsplit_once('\\').filter(|(before, after)| {
        let unfinished = after.is_empty() || (after.starts_with('u') && after.len() < 5);
        unfinished && (before.len() - before.trim_end_matches('\\').len()).is_multiple_of(2)
    });
    match broken {
        Some((before, after)) => out.extend([before, ESCAPED_BACKSLASH, after]),
        None => out.push_str(&text),
    }
}

/// Writes `matched`, less its first `skip` bytes, as references with its line breaks between them.
fn write_references(pattern: &Pattern, matched: &str, skip: usize, out: &mut String) {
    let (mut piece, mut position) = (0..0, 0);
    for (at, c) in matched.char_indices() {
        let is_break = pattern.spelling.encoded && c.is_ascii_whitespace();
        position += if is_break { 0 } else { c.len_utf8() };
        if at < skip {
            piece = position..position;
        } else if is_break {
            write_reference(pattern, std::mem::replace(&mut piece, position..position), out);
            out.push(c);
        } else {
            piece.end = position;
        }
    }
    write_reference(pattern, piece, out);
}

fn write_reference(Pattern { name, spelling }: &Pattern, piece: Range<usize>, out: &mut String) {
    let place = match (spelling.number, piece.len() == spelling.text.len()) {
        _ if piece.is_empty() => return,
        (0, true) => String::new(),
        (number, true) => format!(":{number}"),
        (number, false) => format!(":{number}:{}:{}", piece.start, piece.end),
    };
    out.extend([OPEN, name, &place, CLOSE]);
}

/// Replaces each reference with what `replacement` makes of its name and the rest.
fn resolve<E>(text: &str, replacement: impl Fn(&str, &str) -> Result<String, E>) -> Result<Cow<'_, str>, E> {
    if !text.contains(OPEN) {
        return Ok(Cow::Borrowed(text));
    }
    let mut parts = text.split(OPEN);
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(CLOSE) {
            Some(("", rest)) => out.extend([OPEN, rest]),
            Some(("/", rest)) => out.extend(["\\", rest]),
            Some((reference, rest)) => {
                let (name, place) = reference.split_once(':').unwrap_or((reference, ""));
                out.extend([&replacement(name, place)?, rest]);
            }
            None => out.extend([OPEN, part]),
        }
    }
    Ok(Cow::Owned(out))
}
