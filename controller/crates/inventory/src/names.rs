//! The names of targets: which are allowed, their order, and their short form.

use std::{cmp::Ordering, collections::HashSet, ops::Range};

use indexmap::IndexMap;

use crate::range::{MAX_DIGITS, MAX_NAME, number};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} cannot be a target's name: {1}")]
pub struct NameError(String, &'static str);

/// A name has to be a selector for itself alone, and must not pass for an option of `ssh`.
pub fn check_name(name: &str) -> Result<(), NameError> {
    let reason = if name.is_empty() || name.chars().count() > MAX_NAME {
        "it takes 1 to 255 characters"
    } else if name == "all" {
        "`all` selects every target"
    } else if name.starts_with(['-', '@', '!', '&']) {
        "it starts with `-`, `@`, `!` or `&`"
    } else if name.contains(is_invisible) {
        "it holds an invisible character"
    } else if name.contains(|c: char| c.is_whitespace() || ",*?[]=".contains(c)) || name.contains("://") {
        "it holds a space, `://` or one of , * ? [ ] ="
    } else {
        return Ok(());
    };
    Err(NameError(name.chars().take(60).collect(), reason))
}

/// Controls, and what a copy from a web page brings along: soft hyphens, zero-width spaces and marks of direction.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// The order that people expect: `web2` before `web10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn keys(name: &str) -> impl Iterator<Item = (&[u8], usize, &[u8])> {
        chunks(name).map(|chunk| match chunk {
            [b'0'..=b'9', ..] => {
                let digits = &chunk[chunk.iter().take_while(|digit| **digit == b'0').count()..];
                (&b"0"[..], digits.len(), digits)
            }
            _ => (chunk, 0, chunk),
        })
    }
    keys(a).cmp(keys(b)).then_with(|| a.cmp(b))
}

/// Runs of digits and runs of anything else, in turn.
fn chunks(name: &str) -> impl Iterator<Item = &[u8]> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}

/// Where a name has numbers that can go into a range.
fn numbers(name: &str) -> Vec<Range<usize>> {
    let mut end = 0;
    let spans = chunks(name).filter_map(|chunk| {
        end += chunk.len();
        (chunk.len() <= MAX_DIGITS && chunk.iter().all(u8::is_ascii_digit)).then_some(end - chunk.len()..end)
    });
    // The brackets of an IPv6 address cannot hold a range.
    if name.contains('[') { Vec::new() } else { spans.collect() }
}

/// A short selector for exactly these names, such as `db,web[01-17,19]`.
pub fn fold_names(names: &[&str]) -> String {
    let mut names = names.to_vec();
    names.sort_unstable_by(|a, b| natural_order(a, b));
    names.dedup();

    // Names that differ only in their numbers.
    let mut families: IndexMap<Vec<&str>, Vec<_>> = IndexMap::new();
    for name in names {
        let spans = numbers(name);
        let starts = [0].into_iter().chain(spans.iter().map(|span| span.end));
        let ends = spans.iter().map(|span| span.start).chain([name.len()]);
        let letters = starts.zip(ends).map(|(start, end)| &name[start..end]).collect();
        families.entry(letters).or_default().push((name, spans));
    }

    let mut terms = Vec::new();
    for (letters, family) in &families {
        let around = |position: usize| {
            family.iter().map(move |(name, spans)| {
                let span = spans[position].clone();
                ((&name[..span.start], &name[span.end..]), &name[span])
            })
        };
        let terms_left = |position: &usize| around(*position).map(|(rest, _)| rest).collect::<HashSet<_>>().len();
        let Some(position) = (0..letters.len() - 1).rev().min_by_key(terms_left) else {
            terms.push(letters.concat());
            continue;
        };
        let mut ranges: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (rest, digits) in around(position) {
            ranges.entry(rest).or_default().push(digits);
        }
        terms.extend(ranges.iter().map(|((before, after), numbers)| match numbers[..] {
            [only] => format!("{before}{only}{after}"),
            _ => format!("{before}[{}]{after}", runs(numbers)),
        }));
    }
    terms.join(",")
}

fn runs(numbers: &[&str]) -> String {
    let follows = |a: &&str, b: &&str| number(a).is_some_and(|n| format!("{:0width$}", n + 1, width = a.len()) == *b);
    let runs = numbers.chunk_by(follows).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.concat(),
    });
    runs.collect::<Vec<_>>().join(",")
}
