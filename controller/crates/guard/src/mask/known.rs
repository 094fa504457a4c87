//! Finds the spellings of known values.

use std::collections::BTreeMap;

use super::{
    scan::{Finder, Found, Undecided},
    sieve::Sieve,
    spellings::{self, SHORTEST, Spelling, is_maskable},
};

/// A line break and the indentation after it.
const LONGEST_BREAK: usize = 40;

pub(super) struct Pattern {
    pub name: String,
    pub spelling: Spelling,
}

impl AsRef<[u8]> for Pattern {
    fn as_ref(&self) -> &[u8] {
        self.spelling.text.as_bytes()
    }
}

pub(super) struct Known {
    /// Both sorted by their text.
    literal: Vec<Pattern>,
    encoded: Vec<Pattern>,
    sieve: Sieve<SHORTEST>,
}

impl Known {
    /// `None` if there is nothing to look for.
    pub fn new(secrets: &BTreeMap<String, String>) -> Option<Self> {
        let mut patterns: Vec<_> = secrets
            .iter()
            .filter(|(name, value)| is_maskable(name, value))
            .flat_map(|(name, value)| spellings::of(value).map(|spelling| Pattern { name: name.clone(), spelling }))
            .collect();
        if patterns.is_empty() {
            return None;
        }
        patterns.sort_by(|a, b| (a.as_ref(), a.spelling.number).cmp(&(b.as_ref(), b.spelling.number)));
        patterns.dedup_by(|a, b| a.as_ref() == b.as_ref());
        let sieve = Sieve::new(&patterns);
        let (encoded, literal) = patterns.into_iter().partition(|pattern| pattern.spelling.encoded);
        Some(Self { literal, encoded, sieve })
    }

    /// The start, end and pattern of the first match from `from` on; else how far the text is clear.
    pub fn next_match(&self, text: &[u8], mut from: usize, ended: bool) -> Result<(usize, usize, &Pattern), usize> {
        while let Some(start) = self.sieve.next(text, from) {
            let literal = longest_prefix(&self.literal, &text[start..], None, ended).map_err(|Undecided| start)?;
            let encoded =
                longest_prefix(&self.encoded, &text[start..], Some(SHORTEST), ended).map_err(|Undecided| start)?;
            if let Some((length, pattern)) = encoded.into_iter().chain(literal).max_by_key(|(length, _)| *length) {
                return Ok((start, start + length, pattern));
            }
            from = start + 1;
        }
        Err(text.len())
    }
}

impl Finder for Known {
    fn find(&self, text: &[u8], from: usize, ended: bool) -> Found<'_> {
        match self.next_match(text, from, ended) {
            // Another secret may start inside this one and reach beyond it.
            Ok((start, end, pattern)) => Found::Secret { span: start..end, name: &pattern.name, resume: start + 1 },
            Err(position) => Found::ClearUntil(position),
        }
    }

    fn cut_off_end(&self, text: &[u8], ended: bool) -> Result<usize, Undecided> {
        let mut longest = 0;
        for pattern in self.literal.iter().chain(&self.encoded) {
            let breaks_from = pattern.spelling.encoded.then_some(1);
            for cut in 1..pattern.as_ref().len() {
                if let Some((length, _)) = longest_prefix(&[&pattern.as_ref()[cut..]], text, breaks_from, ended)? {
                    longest = longest.max(length);
                }
            }
        }
        Ok(longest)
    }
}

/// The longest of the sorted `patterns` that `text` starts with, and how much of `text` it takes.
/// White space in `text` is passed over once `breaks_from` bytes have matched.
fn longest_prefix<'p, P: AsRef<[u8]>>(
    mut patterns: &'p [P],
    text: &[u8],
    breaks_from: Option<usize>,
    ended: bool,
) -> Result<Option<(usize, &'p P)>, Undecided> {
    let (mut longest, mut matched, mut skipped) = (None, 0, 0);
    for (at, byte) in text.iter().enumerate() {
        if byte.is_ascii_whitespace() && breaks_from.is_some_and(|from| matched >= from) && skipped < LONGEST_BREAK {
            skipped += 1;
            continue;
        }
        let next = |pattern: &P| pattern.as_ref().get(matched).copied();
        if patterns.first().and_then(next) != Some(*byte) {
            patterns = &patterns[patterns.partition_point(|pattern| next(pattern) < Some(*byte))..];
        }
        if patterns.last().and_then(next) != Some(*byte) {
            patterns = &patterns[..patterns.partition_point(|pattern| next(pattern) == Some(*byte))];
        }
        (matched, skipped) = (matched + 1, 0);
        if let Some((shortest, longer)) = patterns.split_first()
            && shortest.as_ref().len() == matched
        {
            (longest, patterns) = (Some((at + 1, shortest)), longer);
        }
        if patterns.is_empty() {
            return Ok(longest);
        }
    }
    if ended { Ok(longest) } else { Err(Undecided) }
}
