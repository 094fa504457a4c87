//! When the old text matched with other indentation, the new text is indented as the file is.

use std::collections::BTreeMap;

use super::rewrite::Rewrite;

/// Spaces to a level, where nothing says otherwise.
const USUAL_STEP: usize = 4;

/// The indentation of one line, in the edit and in the file.
#[derive(Clone, Copy)]
struct Pair<'a> {
    given: &'a [u8],
    found: &'a [u8],
}

pub(super) struct Reindenter<'a> {
    /// For each old line, unless it is blank.
    by_line: Vec<Option<Pair<'a>>>,
    by_depth: BTreeMap<usize, Pair<'a>>,
    /// What the file indents with, if these lines show it.
    filler: Option<u8>,
    /// So many of the edit's indenting characters stand for so many of the file's.
    scale: (usize, usize),
}

impl<'a> Reindenter<'a> {
    pub fn new(rewrite: &Rewrite<'a>, found: impl Iterator<Item = &'a [u8]>) -> Self {
        let pair = |(given, found): (&&'a [u8], &'a [u8])| {
            Some(Pair { given: indentation(given)?, found: indentation(found)? })
        };
        let by_line: Vec<_> = rewrite.old.iter().zip(found).map(pair).collect();
        let by_depth: BTreeMap<_, _> = by_line.iter().rev().flatten().map(|pair| (pair.given.len(), *pair)).collect();
        let filler = by_depth.values().find_map(|pair| pair.found.first().copied());

        let mut given: Vec<_> = rewrite.old.iter().copied().chain(rewrite.added()).filter_map(indentation).collect();
        given.sort_by_key(|indentation| indentation.len());
        let given_filler = given.iter().find_map(|indentation| indentation.first().copied());
        let step = given.windows(2).map(|two| two[1].len() - two[0].len()).filter(|&step| step > 1).min();

        let mut known = by_depth.values();
        let scale = match (known.next(), known.next(), given_filler, filler) {
            (Some(outer), Some(inner), ..) if inner.found.len() > outer.found.len() => {
                (inner.given.len() - outer.given.len(), inner.found.len() - outer.found.len())
            }
            (_, _, Some(b' '), Some(b'\t')) => (step.unwrap_or(USUAL_STEP), 1),
            (Some(outer), _, Some(b'\t'), Some(b' ')) if outer.found.len() % USUAL_STEP != 0 => (1, 2),
            (_, _, Some(b'\t'), Some(b' ')) => (1, USUAL_STEP),
            _ => (1, 1),
        };
        Self { by_line, by_depth, filler, scale }
    }

    pub fn write(&self, line: &[u8], like: usize, output: &mut Vec<u8>) {
        let given = indentation(line);
        let base = given.and_then(|given| self.base(given, like));
        let (Some(given), Some(base)) = (given, base) else { return output.extend_from_slice(line) };

        let (from, to) = self.scale;
        let difference = given.len().abs_diff(base.given.len());
        // What is less than a level is alignment, and stays in spaces.
        let (levels, alignment) = (difference / from * to, difference % from);
        if given.len() >= base.given.len() {
            output.extend_from_slice(base.found);
            output.extend(std::iter::repeat_n(self.filler.or(given.first().copied()).unwrap_or(b' '), levels));
            output.extend(std::iter::repeat_n(b' ', alignment));
        } else {
            output.extend_from_slice(&base.found[..base.found.len().saturating_sub(levels + alignment)]);
        }
        output.extend_from_slice(&line[given.len()..]);
    }

    /// The old line to measure from: the one that is replaced or followed, unless another has just this depth.
    fn base(&self, given: &[u8], like: usize) -> Option<Pair<'a>> {
        let own = self.by_line.get(like).copied().flatten();
        let level = own.filter(|pair| pair.given == given).or_else(|| self.by_depth.get(&given.len()).copied());
        let outer = || self.by_depth.range(..given.len()).next_back().map(|(_, pair)| *pair);
        let own_outer = own.filter(|pair| pair.given.len() < given.len());
        level.or(own_outer).or_else(outer).or_else(|| self.by_depth.values().next().copied())
    }
}

/// A blank line has none.
fn indentation(line: &[u8]) -> Option<&[u8]> {
    line.iter().position(|byte| !byte.is_ascii_whitespace()).map(|length| &line[..length])
}
