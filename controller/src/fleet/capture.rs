//! Keeping the start and the end of a stream of output, masked before anything is cut.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use posel_guard::{MaskStream, Masker};
use posel_proto::OutputChunk;
use posel_store::OutputRow;

use crate::journal::Output;

/// Masks one stream of a worker's output, across its chunks and its gaps.
pub struct Masking {
    stream: MaskStream,
    /// The offset of the next byte that is expected.
    pub offset: u64,
}

/// Masked output, and the gap that lies in it.
#[derive(Default)]
pub struct Masked {
    pub before_gap: Vec<u8>,
    pub gap: u64,
    pub data: Bytes,
}

impl Masking {
    pub fn new(masker: &Arc<Masker>) -> Self {
        Self { stream: MaskStream::new(masker.clone()), offset: 0 }
    }

    pub fn push(&mut self, chunk: &OutputChunk) -> Masked {
        let (mut before_gap, mut data) = (Vec::new(), Vec::with_capacity(chunk.data.len()));
        let gap = chunk.offset.saturating_sub(self.offset);
        if gap > 0 {
            self.stream.gap(&mut before_gap);
        }
        self.stream.push(&chunk.data, &mut data);
        self.offset = chunk.offset.saturating_add(chunk.data.len() as u64);
        Masked { before_gap, gap, data: data.into() }
    }

    /// What was held back in case it was the start of a secret.
    pub fn finish(&mut self) -> Masked {
        let mut data = Vec::new();
        self.stream.finish(&mut data);
        Masked { data: data.into(), ..Masked::default() }
    }
}

impl Masked {
    /// Its length, with the gap's.
    pub fn span(&self) -> u64 {
        self.gap.saturating_add((self.before_gap.len() + self.data.len()) as u64)
    }

    /// Without the first `bytes` of its span.
    pub fn skip(mut self, mut bytes: u64) -> Self {
        let mut take = |length: u64| {
            let taken = bytes.min(length);
            bytes -= taken;
            taken
        };
        self.before_gap.drain(..take(self.before_gap.len() as u64) as usize);
        self.gap -= take(self.gap);
        self.data = self.data.slice(take(self.data.len() as u64) as usize..);
        self
    }

    /// With a line in place of the gap.
    pub fn into_text(self) -> Bytes {
        if self.gap == 0 {
            self.data
        } else {
            [&self.before_gap, gap_line(self.gap).as_bytes(), &self.data].concat().into()
        }
    }
}

fn gap_line(bytes: u64) -> String {
    format!("\n[… {bytes} bytes not kept …]\n")
}

/// The most that is kept of each end of output that cannot be kept whole. Storing it takes several copies, and a
/// flood is to cost little memory.
const FLOOD_ROOM: usize = 4 << 20;

pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// For the head, and again for the tail.
    room: usize,
    omitted: u64,
}

impl Capture {
    pub fn new(room: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), room, omitted: 0 }
    }

    pub fn push(&mut self, masked: &Masked) {
        self.keep(&masked.before_gap);
        if masked.gap > 0 {
            self.omitted = self.omitted.saturating_add(masked.gap).saturating_add(self.tail.len() as u64);
            self.tail.clear();
        }
        self.keep(&masked.data);
    }

    fn keep(&mut self, data: &[u8]) {
        let head_room = if self.omitted == 0 { self.room - self.head.len() } else { 0 };
        let (head, rest) = data.split_at(head_room.min(data.len()));
        self.head.extend_from_slice(head);
        let (dropped, rest) = rest.split_at(rest.len().saturating_sub(self.room));
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.room);
        self.tail.drain(..excess);
        self.tail.extend(rest);
        self.omitted = self.omitted.saturating_add((dropped.len() + excess) as u64);
        if self.omitted > 0 && self.room > FLOOD_ROOM {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        let kept = self.head.len() + self.tail.len();
        self.room = FLOOD_ROOM;
        self.head.truncate(FLOOD_ROOM);
        self.tail.drain(..self.tail.len().saturating_sub(FLOOD_ROOM));
        self.head.shrink_to_fit();
        self.tail.shrink_to(FLOOD_ROOM);
        self.omitted = self.omitted.saturating_add((kept - self.head.len() - self.tail.len()) as u64);
    }

    pub fn finish(self) -> (Output, Option<OutputRow>) {
        let Self { mut head, tail, omitted, .. } = self;
        let total = omitted.saturating_add((head.len() + tail.len()) as u64);
        head.reserve_exact(tail.len() + 64);
        if omitted > 0 {
            head.extend_from_slice(gap_line(omitted).as_bytes());
        }
        head.extend(tail);
        Output::new(head, total, omitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_does_not_depend_on_chunks_or_on_a_gap_in_the_middle() {
        let printed: Vec<u8> = (0..1000).map(|n| b'a' + (n % 26) as u8).collect();
        let expected = [&printed[..100], gap_line(800).as_bytes(), &printed[900..]].concat();
        let masker = Arc::new(Masker::new([], false));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut masking, mut capture, mut offset) = (Masking::new(&masker), Capture::new(100), 0);
            while offset < printed.len() {
                let end = printed.len().min(offset + random.usize(1..300));
                if offset < 100 || end > 900 || random.bool() {
                    let data = Bytes::copy_from_slice(&printed[offset..end]);
                    capture.push(&masking.push(&OutputChunk { channel: 0, offset: offset as u64, data }));
                }
                offset = end;
            }
            assert_eq!(capture.finish().0, Output::new(expected.clone(), 1000, 800).0);
        }
    }
}
