//! Reversible references, for text that is stored and must later be used with the real values.
//!
//! `{{secret:NAME}}` is a value, `{{secret:NAME:N}}` its Nth spelling, and `{{secret:NAME:N:FROM:TO}}` a part of that.
//! `{{secret:NAME:=SEALED}}` holds, encrypted, what another process could not look up: a shape, or a learnt value.
//! Where the text itself holds the opener, it is escaped, so nothing that was typed ever turns into a secret.

use std::{borrow::Cow, convert::Infallible, ops::Range};

use super::{
    FENCE, Hidden, Masker,
    known::Pattern,
    scan::{find_all, mask_of},
    spellings,
};

const OPEN: &str = "{{secret:";
const CLOSE: &str = "}}";
const SEALED: &str = "=";
const ESCAPED_OPEN: &str = "{{secret:}}";
const ESCAPED_BACKSLASH: &str = "{{secret:/}}";

/// A stored reference names a secret that has since been removed or changed beyond recognition, or whose key is gone.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the secret {0} is no longer set")]
pub struct UnknownSecret(pub String);

impl Masker {
    /// Swaps all that would be masked for references that [`Self::reveal`] turns back, byte for byte.
    /// Inside the strings of a JSON text, the result is still valid JSON.
    pub fn conceal<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut out, mut written, mut from) = (String::new(), 0, 0);
        while let Some(Ok((start, end, pattern))) =
            self.known().map(|known| known.next_match(text.as_bytes(), from, true))
        {
            from = start + 1;
            if end > written {
                write_plain(self.seal_shapes(text.get(written..start).unwrap_or_default(), &mut out), &mut out);
                if self.values.by_name.contains_key(&pattern.name) {
                    write_references(pattern, &text[start..end], written.saturating_sub(start), &mut out);
                } else {
                    self.write_sealed(&pattern.name, &text[start.max(written)..end], &mut out);
                }
                written = end;
            }
        }
        let rest = self.seal_shapes(&text[written..], &mut out);
        if out.is_empty() && !text.contains(OPEN) {
            return Cow::Borrowed(text);
        }
        Cow::Owned(out + &rest.replace(OPEN, ESCAPED_OPEN))
    }

    /// Writes `text` up to the end of its last shape, and returns the rest.
    fn seal_shapes<'a>(&self, text: &'a str, out: &mut String) -> &'a str {
        let mut written = 0;
        for Hidden { range, mask } in self.shapes().map(|shapes| find_all(shapes, text.as_bytes())).unwrap_or_default()
        {
            // A last backslash may be JSON's escape of what follows.
            let found = text.get(range.clone()).map(|found| found.trim_end_matches('\\'));
            if let (Some(before), Some(found)) = (text.get(written..range.start), found) {
                write_plain(before, out);
                self.write_sealed(&mask.replace(FENCE, ""), found, out);
                written = range.start + found.len();
            }
        }
        &text[written..]
    }

    fn write_sealed(&self, name: &str, value: &str, out: &mut String) {
        out.extend([OPEN, name, ":", SEALED, &self.seal.close(value).unwrap_or_default(), CLOSE]);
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
        if let Some(sealed) = place.strip_prefix(SEALED) {
            return self.seal.open(sealed);
        }
        let value = self.values.by_name.get(name)?;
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
