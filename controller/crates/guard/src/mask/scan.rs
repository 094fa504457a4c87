//! The replacing loop that both passes share, over whole texts and over streams alike.

use std::ops::Range;

use super::{FENCE, Hidden};

/// The text ends before it is clear whether it matches.
pub(super) struct Undecided;

pub(super) enum Found<'f> {
    /// `span` is to be masked, and the search goes on at `resume`.
    Secret { span: Range<usize>, name: &'f str, resume: usize },
    /// Nothing starts before this position. What follows it, if anything, could still become a match.
    ClearUntil(usize),
}

pub(super) trait Finder {
    /// The first match that starts at `from` or later. `ended` says that no more text will follow.
    fn find(&self, text: &[u8], from: usize, ended: bool) -> Found<'_>;

    /// How many bytes at the start of `text`, which follows a gap, could be the end of a secret.
    fn cut_off_end(&self, text: &[u8], ended: bool) -> Result<usize, Undecided>;
}

/// How far a text has been dealt with.
#[derive(Default)]
pub(super) struct Progress {
    /// Where the search goes on. It is behind `written` while looking for matches that overlap the last one.
    pub searched: usize,
    pub written: usize,
    last_name: String,
}

impl Progress {
    /// Writes to `out`, masked, all of `text` that can no longer be part of an unfinished match.
    pub fn advance(&mut self, finder: &impl Finder, text: &[u8], ended: bool, out: &mut Vec<u8>) {
        loop {
            match finder.find(text, self.searched, ended) {
                Found::Secret { span, name, resume } => {
                    self.searched = resume;
                    if span.end <= self.written {
                        continue;
                    }
                    if span.start >= self.written || name != self.last_name {
                        self.copy_until(span.start, text, out);
                        write_mask(name, out);
                        name.clone_into(&mut self.last_name);
                    }
                    self.written = span.end;
                }
                Found::ClearUntil(position) => {
                    self.searched = position;
                    return self.copy_until(position, text, out);
                }
            }
        }
    }

    fn copy_until(&mut self, position: usize, text: &[u8], out: &mut Vec<u8>) {
        if position > self.written {
            out.extend_from_slice(&text[self.written..position]);
            self.written = position;
        }
    }
}

/// The masked form of a complete text, or `None` if there is nothing to mask.
pub(super) fn replace_all(finder: &impl Finder, text: &[u8]) -> Option<Vec<u8>> {
    let Found::Secret { span, name, resume } = finder.find(text, 0, true) else { return None };
    let mut out = Vec::with_capacity(text.len());
    out.extend_from_slice(&text[..span.start]);
    write_mask(name, &mut out);
    Progress { searched: resume, written: span.end, last_name: name.into() }.advance(finder, text, true, &mut out);
    Some(out)
}

/// All the matches in a complete text. They may overlap.
pub(super) fn find_all(finder: &impl Finder, text: &[u8]) -> Vec<Hidden> {
    let (mut found, mut from) = (Vec::new(), 0);
    while let Found::Secret { span, name, resume } = finder.find(text, from, true) {
        found.push(Hidden { range: span, mask: mask_of(name) });
        from = resume;
    }
    found
}

pub(super) fn mask_of(name: &str) -> String {
    [FENCE, name, FENCE].concat()
}

pub(super) fn write_mask(name: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(mask_of(name).as_bytes());
}
