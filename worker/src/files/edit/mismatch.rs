//! An edit that has no single place, and the text to show for it. Likeness only ever chooses what to show.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::ops::Range;

use posel_proto::{Quote, QuoteLimits};

use super::lines::{Leniency, Lines};
use crate::files::quote::{Line, Quoter};
use crate::files::text::Text;

pub(super) const MAX_CANDIDATES: usize = 5;
const MAX_CANDIDATE_LINES: usize = 40;
const CONTEXT_LINES: usize = 2;
/// A line that the old text repeats, such as a closing brace, votes for only its first few places in it.
const MAX_VOTES_PER_LINE: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error("{}{kind}", hunk.map_or("the old text ".to_owned(), |number| format!("hunk {number} ")))]
pub(in crate::files) struct Mismatch {
    pub kind: MismatchKind,
    /// Counted from 1, in a patch.
    hunk: Option<usize>,
    candidates: Vec<Range<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::files) enum MismatchKind {
    #[error("was not found")]
    Absent,
    #[error("matches in several places; include more of the lines around the one that is meant")]
    Several,
    #[error("overlaps another hunk")]
    Overlapping,
}

impl Mismatch {
    pub(super) fn several(mut candidates: Vec<Range<usize>>) -> Self {
        candidates.truncate(MAX_CANDIDATES);
        Self { kind: MismatchKind::Several, hunk: None, candidates }
    }

    pub(super) fn overlapping(span: Range<usize>) -> Self {
        Self { kind: MismatchKind::Overlapping, hunk: None, candidates: vec![span] }
    }

    pub(super) fn nearest(lines: &Lines, wanted: &[&[u8]]) -> Self {
        let start = most_lines_in_common(lines, wanted).or_else(|| most_alike_line(lines, wanted));
        let span = start.map(|start| lines.span(start..lines.count().min(start + wanted.len())));
        Self { kind: MismatchKind::Absent, hunk: None, candidates: span.into_iter().collect() }
    }

    pub(super) fn in_hunk(self, index: usize) -> Self {
        Self { hunk: Some(index + 1), ..self }
    }

    pub fn quote(&self, text: &[u8], limits: QuoteLimits) -> io::Result<Quote> {
        let lines = Lines::new(text);
        let mut quoter = Quoter::new(limits);
        let mut unquoted = 0;
        for span in &self.candidates {
            let (first, last) = (lines.containing(span.start), lines.containing(span.end.saturating_sub(1)));
            let end = lines.count().min(last.min(first + MAX_CANDIDATE_LINES) + 1 + CONTEXT_LINES);
            for index in first.saturating_sub(CONTEXT_LINES).max(unquoted)..end {
                let Range { start, end } = lines.span(index..index + 1);
                let focus = if index == first { (span.start - start) as u64 } else { 0 };
                quoter.add(Line {
                    range: start as u64..end as u64,
                    number: index as i64 + 1,
                    focus,
                    ..Line::default()
                });
            }
            unquoted = unquoted.max(end);
        }
        quoter.finish(&[&Text::of(text)])
    }
}

/// Each line of the file that the old text has too votes, by its length, for where the old text would then start.
fn most_lines_in_common(lines: &Lines, wanted: &[&[u8]]) -> Option<usize> {
    let mut places: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    for (index, line) in wanted.iter().enumerate() {
        let mut key = Vec::new();
        Leniency::AllSpace.reduce(line, &mut key);
        places.entry(key).or_default().push(index);
    }
    let (mut votes, mut key) = (vec![0; lines.count()], Vec::new());
    for index in 0..lines.count() {
        key.clear();
        Leniency::AllSpace.reduce(lines.bare(index), &mut key);
        for place in places.get(&key).into_iter().flatten().take(MAX_VOTES_PER_LINE) {
            votes[index.saturating_sub(*place)] += key.len();
        }
    }
    let (start, best) = votes.into_iter().enumerate().rev().max_by_key(|(_, votes)| *votes)?;
    // A lone brace is no evidence.
    (best > 3).then_some(start)
}

/// Places the longest wanted line by the pairs of bytes that it shares with a line of the file.
fn most_alike_line(lines: &Lines, wanted: &[&[u8]]) -> Option<usize> {
    let (place, longest) =
        wanted.iter().map(|line| line.trim_ascii()).enumerate().max_by_key(|(_, line)| line.len())?;
    let code = |pair: &[u8]| usize::from(pair[0].to_ascii_lowercase()) << 8 | usize::from(pair[1].to_ascii_lowercase());
    let mut wanted_pairs = vec![0_u32; 1 << 16];
    longest.windows(2).for_each(|pair| wanted_pairs[code(pair)] += 1);
    let mut unclaimed = wanted_pairs.clone();
    let likeness = (0..lines.count()).map(|index| {
        let line = lines.bare(index).trim_ascii();
        let mut shared = 0;
        for pair in line.windows(2).map(code) {
            shared += usize::from(unclaimed[pair] > 0);
            unclaimed[pair] = unclaimed[pair].saturating_sub(1);
        }
        line.windows(2).map(code).for_each(|pair| unclaimed[pair] = wanted_pairs[pair]);
        // The old text may be only a part of its line, so the line's own length counts for little.
        (index, shared * 10_000 / (4 * longest.len() + line.len() + 1))
    });
    let (index, best) = likeness.min_by_key(|(_, likeness)| Reverse(*likeness))?;
    (best > 0).then_some(index.saturating_sub(place))
}
