//! A text as lines, and finding a run of lines in it in linear time.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::memchr_iter;
use memchr::memmem::Finder;

/// Splits a line into its text and its ending.
pub(super) fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\n").map_or(line, |rest| rest.strip_suffix(b"\r").unwrap_or(rest));
    line.split_at(text.len())
}

/// How much whitespace a comparison of two lines disregards. Line endings never count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leniency {
    Exact,
    TrailingSpace,
    AllSpace,
}

impl Leniency {
    pub const STRICTEST_FIRST: [Self; 3] = [Self::Exact, Self::TrailingSpace, Self::AllSpace];

    /// Appends what is left of a line to compare.
    pub fn reduce(self, line: &[u8], output: &mut Vec<u8>) {
        match self {
            Self::Exact => output.extend_from_slice(line),
            Self::TrailingSpace => output.extend_from_slice(line.trim_ascii_end()),
            Self::AllSpace => {
                for (index, word) in line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).enumerate() {
                    if index > 0 {
                        output.push(b' ');
                    }
                    output.extend_from_slice(word);
                }
            }
        }
    }

    /// With a break on both sides of every line, a run of lines is a plain substring.
    fn join<'a>(self, lines: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut joined = vec![b'\n'];
        for line in lines {
            self.reduce(line, &mut joined);
            joined.push(b'\n');
        }
        joined
    }
}

pub(in crate::files) struct Lines<'a> {
    pub text: &'a [u8],
    /// Where each line starts, and then where the last one ends.
    bounds: Vec<usize>,
    reduced: [OnceCell<Reduced>; 3],
}

struct Reduced {
    joined: Vec<u8>,
    /// The break before each line, and then the last one.
    breaks: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut bounds = vec![0];
        bounds.extend(memchr_iter(b'\n', text).map(|at| at + 1));
        if bounds.last() != Some(&text.len()) {
            bounds.push(text.len());
        }
        Self { text, bounds, reduced: Default::default() }
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The bytes that these lines take up, with their endings.
    pub fn span(&self, lines: Range<usize>) -> Range<usize> {
        self.bounds[lines.start]..self.bounds[lines.end]
    }

    pub fn with_ending(&self, index: usize) -> &'a [u8] {
        &self.text[self.span(index..index + 1)]
    }

    pub(super) fn bare(&self, index: usize) -> &'a [u8] {
        split_ending(self.with_ending(index)).0
    }

    pub(super) fn containing(&self, offset: usize) -> usize {
        self.bounds.partition_point(|&start| start <= offset).saturating_sub(1)
    }

    /// Prepares to look for `wanted`, which is not empty.
    pub(super) fn seeker(&self, wanted: &[&[u8]], leniency: Leniency) -> Seeker<'_> {
        let reduced = self.reduced[leniency as usize].get_or_init(|| {
            let joined = leniency.join((0..self.count()).map(|index| self.bare(index)));
            Reduced { breaks: memchr_iter(b'\n', &joined).collect(), joined }
        });
        Seeker { reduced, finder: Finder::new(&leniency.join(wanted.iter().copied())).into_owned() }
    }
}

pub(super) struct Seeker<'a> {
    reduced: &'a Reduced,
    finder: Finder<'static>,
}

impl Seeker<'_> {
    /// The first line, at or after `from`, where the run starts.
    pub fn first_from(&self, from: usize) -> Option<usize> {
        let Reduced { joined, breaks } = self.reduced;
        let start = *breaks.get(from)?;
        breaks.binary_search(&(start + self.finder.find(&joined[start..])?)).ok()
    }

    /// Every start from `from` on that is at least `stride` lines after the one before.
    pub fn all_from(&self, from: usize, stride: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.first_from(from), move |previous| self.first_from(previous + stride))
    }
}
