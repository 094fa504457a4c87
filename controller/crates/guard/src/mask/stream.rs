//! Masking of output that arrives in pieces.

use std::sync::Arc;

use super::{
    Masker,
    scan::{Finder, Progress, Undecided, write_mask},
    shapes::{FRAGMENT, LOOK_BEHIND},
};

/// Almost any text starts or ends with a byte or two of some spelling, and those give nothing away.
const SHORTEST_FRAGMENT: usize = 3;

/// Masks a stream. The result does not depend on how the stream is cut into pieces, and only what could
/// still become a match is held back, so prompts and progress lines stay live.
pub struct MaskStream {
    masker: Arc<Masker>,
    known: Pass,
    shapes: Pass,
    between: Vec<u8>,
}

/// What comes after the bytes at hand.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    More,
    Gap,
    End,
}

impl MaskStream {
    pub fn new(masker: Arc<Masker>) -> Self {
        Self { masker, known: Pass::default(), shapes: Pass::default(), between: Vec::new() }
    }

    /// Takes the next piece, and appends to `out` what is now safe to show.
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        self.feed(bytes, Next::More, out);
    }

    /// Says that bytes were dropped here, or that the stream starts mid-way. Whatever could be part of a
    /// secret is masked on both edges.
    pub fn gap(&mut self, out: &mut Vec<u8>) {
        self.feed(&[], Next::Gap, out);
    }

    /// Releases what was held back. The stream can then be used for a new text.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.feed(&[], Next::End, out);
    }

    fn feed(&mut self, bytes: &[u8], next: Next, out: &mut Vec<u8>) {
        let mut bytes = bytes;
        if let Some(known) = self.masker.known() {
            self.between.clear();
            self.known.feed(known, bytes, next, &mut self.between);
            bytes = &self.between;
        }
        match self.masker.shapes() {
            Some(shapes) => self.shapes.feed(shapes, bytes, next, out),
            None => out.extend_from_slice(bytes),
        }
    }
}

#[derive(Default)]
struct Pass {
    /// The undecided bytes, after a little of what came before them.
    text: Vec<u8>,
    progress: Progress,
    follows_gap: bool,
}

impl Pass {
    fn feed(&mut self, finder: &impl Finder, bytes: &[u8], next: Next, out: &mut Vec<u8>) {
        self.text.extend_from_slice(bytes);
        let ended = next == Next::End;
        if self.settle_start(finder, ended, out).is_ok() {
            self.progress.advance(finder, &self.text, ended, out);
        }
        if next == Next::More {
            let finished = self.progress.searched.saturating_sub(LOOK_BEHIND);
            self.text.drain(..finished);
            self.progress.searched -= finished;
            self.progress.written -= finished;
            return;
        }
        match &self.text[self.progress.written..] {
            held if held.len() < SHORTEST_FRAGMENT => out.extend_from_slice(held),
            _ => write_mask(FRAGMENT, out),
        }
        *self = Self { follows_gap: next == Next::Gap, ..Self::default() };
    }

    fn settle_start(&mut self, finder: &impl Finder, ended: bool, out: &mut Vec<u8>) -> Result<(), Undecided> {
        if self.follows_gap {
            let length = finder.cut_off_end(&self.text, ended)?;
            if length >= SHORTEST_FRAGMENT {
                write_mask(FRAGMENT, out);
                self.progress.written = length;
            }
            self.follows_gap = false;
        }
        Ok(())
    }
}
