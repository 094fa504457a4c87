//! Turning the old lines of an edit into the new ones, in the manner of the file.

use std::ops::Range;
use std::time::{Duration, Instant};

use memchr::{memchr, memrchr};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::indent::Reindenter;
use super::lines::split_ending;

/// After this, lines are paired up roughly. The text that results is the same.
const ALIGNMENT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step<'a> {
    /// The file's own line, for this old one.
    Keep(usize),
    /// A new line. `like` is the old line that it replaces, or else follows.
    Add { text: &'a [u8], like: usize },
}

/// Old lines as the edit gives them, and the steps that make the new ones. No line has its ending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Rewrite<'a> {
    pub old: Vec<&'a [u8]>,
    pub steps: Vec<Step<'a>>,
}

impl<'a> Rewrite<'a> {
    pub fn between(old: Vec<&'a [u8]>, new: &[&'a [u8]]) -> Self {
        let mut steps = Vec::with_capacity(new.len());
        for operation in
            capture_diff_slices_deadline(Algorithm::Myers, &old, new, Some(Instant::now() + ALIGNMENT_TIME))
        {
            let (tag, removed, added) = operation.as_tag_tuple();
            if tag == DiffTag::Equal {
                steps.extend(removed.map(Step::Keep));
            } else {
                let likes = (removed.start..).map(|index| index.min(removed.end.saturating_sub(1)));
                steps.extend(new[added].iter().zip(likes).map(|(text, like)| Step::Add { text, like }));
            }
        }
        Self { old, steps }
    }

    pub fn added(&self) -> impl Iterator<Item = &'a [u8]> {
        self.steps.iter().filter_map(|step| match step {
            Step::Add { text, .. } => Some(*text),
            Step::Keep(_) => None,
        })
    }
}

/// Builds the edited text from the original, front to back.
pub(super) struct Splicer<'a> {
    original: &'a [u8],
    copied: usize,
    output: Vec<u8>,
    /// The next break at or after `copied`, remembered so that many edits of one long line stay linear.
    next_break: Option<usize>,
    last_break: Option<usize>,
}

impl<'a> Splicer<'a> {
    pub fn new(original: &'a [u8]) -> Self {
        let output = Vec::with_capacity(original.len());
        Self { original, copied: 0, output, next_break: memchr(b'\n', original), last_break: memrchr(b'\n', original) }
    }

    pub fn put(&mut self, span: Range<usize>, text: &[u8]) {
        self.output.extend_from_slice(&self.original[self.copied..span.start]);
        self.output.extend_from_slice(text);
        self.copied = span.end;
    }

    /// Rewrites `span`, which holds the old lines. If the last of them has no ending, neither has the last new one.
    pub fn rewrite(&mut self, span: Range<usize>, rewrite: &Rewrite, reindent: bool) {
        let mut found: Vec<_> =
            self.original[span.clone()].split_inclusive(|&byte| byte == b'\n').map(split_ending).collect();
        found.resize(rewrite.old.len(), (b"", b""));
        let usual_ending = self.ending_near(span.start);
        let reindenter = reindent.then(|| Reindenter::new(rewrite, found.iter().map(|(text, _)| *text)));
        let appends_to_open_line =
            found.is_empty() && self.original[..span.start].last().is_some_and(|&byte| byte != b'\n');
        let open_ended = appends_to_open_line || found.last().is_some_and(|(_, ending)| ending.is_empty());

        self.put(span, if appends_to_open_line { usual_ending } else { b"" });
        for (index, step) in rewrite.steps.iter().enumerate() {
            let like = match (step, &reindenter) {
                (Step::Keep(old), _) => {
                    self.output.extend_from_slice(found[*old].0);
                    *old
                }
                (Step::Add { text, like }, Some(reindenter)) => {
                    reindenter.write(text, *like, &mut self.output);
                    *like
                }
                (Step::Add { text, like }, None) => {
                    self.output.extend_from_slice(text);
                    *like
                }
            };
            if !open_ended || index + 1 < rewrite.steps.len() {
                let own = found.get(like).map(|(_, ending)| *ending).filter(|ending| !ending.is_empty());
                self.output.extend_from_slice(own.unwrap_or(usual_ending));
            }
        }
    }

    /// The ending of the line that holds `offset`, or else of the file's last line that has one.
    fn ending_near(&mut self, offset: usize) -> &'static [u8] {
        if self.next_break.is_some_and(|at| at < offset) {
            self.next_break = memchr(b'\n', &self.original[offset..]).map(|at| offset + at);
        }
        let crlf = self.next_break.or(self.last_break).is_some_and(|at| self.original[..at].ends_with(b"\r"));
        if crlf { b"\r\n" } else { b"\n" }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.output.extend_from_slice(&self.original[self.copied..]);
        self.output
    }
}
