//! Holds one stream of an execution's output, addressed by offsets from its first byte.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use posel_proto::{OutputMode, RETAINED_HEAD_BYTES as HEAD, RETAINED_TAIL_BYTES as TAIL, WINDOW_BYTES};

/// Retained output beyond this moves to a file.
const MEMORY_BYTES: usize = 256 << 10;
const WINDOW: usize = WINDOW_BYTES as usize;

/// Lossless output, then retained output. Either part may be empty.
pub struct Spool {
    /// The lossless bytes that have not been consumed.
    outstanding: VecDeque<u8>,
    lossless_end: u64,
    /// The head, and after it a ring that holds the tail. Absent while output is lossless.
    retained: Option<Storage>,
    retained_bytes: u64,
}

impl Spool {
    pub fn new(mode: OutputMode) -> Self {
        let retained = (mode == OutputMode::Retained).then(|| Storage::Small(Vec::new()));
        Self { outstanding: VecDeque::new(), lossless_end: 0, retained, retained_bytes: 0 }
    }

    /// Retains all further output. What a finished command left running must not wait for a reader.
    pub fn stop_waiting(&mut self) {
        self.retained.get_or_insert(Storage::Small(Vec::new()));
    }

    /// How much has been printed.
    pub fn end(&self) -> u64 {
        self.lossless_end + self.retained_bytes
    }

    /// How much more the process may print before it has to wait.
    pub fn room(&self) -> usize {
        if self.retained.is_some() { usize::MAX } else { WINDOW.saturating_sub(self.outstanding.len()) }
    }

    pub fn append(&mut self, mut data: &[u8]) {
        let Some(storage) = &mut self.retained else {
            // Left to itself, the queue could grow to nearly twice the window.
            let length = self.outstanding.len();
            self.outstanding.reserve_exact((length + data.len()).next_power_of_two() - length);
            self.outstanding.extend(data);
            self.lossless_end += data.len() as u64;
            return;
        };
        while !data.is_empty() {
            let (position, run) = locate(self.retained_bytes);
            let (piece, rest) = data.split_at(data.len().min(run));
            storage.write(position, piece);
            self.retained_bytes += piece.len() as u64;
            data = rest;
        }
    }

    /// The first bytes that are kept in `from..to`, at most `limit` of them, and their offset.
    pub fn read(&self, from: u64, to: u64, limit: usize) -> io::Result<Option<(u64, Bytes)>> {
        let first_outstanding = self.lossless_end - self.outstanding.len() as u64;
        let mut offset = from.max(first_outstanding);
        if offset >= self.lossless_end + HEAD {
            offset = offset.max(self.end().saturating_sub(TAIL));
        }
        let length = to.min(self.end()).saturating_sub(offset).min(limit as u64) as usize;
        let data = match offset.checked_sub(self.lossless_end).zip(self.retained.as_ref()) {
            _ if length == 0 => return Ok(None),
            Some((retained_offset, storage)) => {
                let (position, run) = locate(retained_offset);
                storage.read(position, length.min(run))?
            }
            None => {
                let skip = (offset - first_outstanding) as usize;
                let (front, back) = self.outstanding.as_slices();
                let run = if skip < front.len() { &front[skip..] } else { &back[skip - front.len()..] };
                run[..length.min(run.len())].to_vec()
            }
        };
        Ok(Some((offset, data.into())))
    }

    /// Drops lossless output below an offset.
    pub fn consume(&mut self, offset: u64) {
        let unconsumed = self.lossless_end.saturating_sub(offset).min(self.outstanding.len() as u64) as usize;
        self.outstanding.drain(..self.outstanding.len() - unconsumed);
        if self.retained.is_some() && unconsumed == 0 {
            self.outstanding.shrink_to_fit();
        }
    }
}

/// Where an offset is stored, and how many bytes follow it there before the head or the ring ends.
fn locate(offset: u64) -> (usize, usize) {
    let (position, end) = if offset < HEAD { (offset, HEAD) } else { (HEAD + (offset - HEAD) % TAIL, HEAD + TAIL) };
    (position as usize, (end - position) as usize)
}

enum Storage {
    Small(Vec<u8>),
    /// It has no name, so nothing is left of it when the worker is killed.
    File {
        file: File,
        length: usize,
    },
    /// The disk is full or read-only.
    Large(Vec<u8>),
}

impl Storage {
    fn write(&mut self, position: usize, data: &[u8]) {
        let end = position + data.len();
        match self {
            Self::Small(bytes) if end > MEMORY_BYTES => {
                *self = match tempfile::tempfile().and_then(|file| file.write_all_at(bytes, 0).map(|()| file)) {
                    Ok(file) => Self::File { file, length: bytes.len() },
                    Err(_) => Self::Large(std::mem::take(bytes)),
                };
                self.write(position, data);
            }
            Self::Small(bytes) | Self::Large(bytes) => {
                bytes.resize(bytes.len().max(end), 0);
                bytes[position..end].copy_from_slice(data);
            }
            Self::File { file, length } => {
                if file.write_all_at(data, position as u64).is_ok() {
                    *length = end.max(*length);
                } else {
                    let length = *length;
                    // A disk that can be neither written nor read leaves a visible mark in place of the output.
                    *self = Self::Large(self.read(0, length).unwrap_or_else(|_| vec![b'?'; length]));
                    self.write(position, data);
                }
            }
        }
    }

    fn read(&self, position: usize, length: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Small(bytes) | Self::Large(bytes) => Ok(bytes[position..position + length].to_vec()),
            Self::File { file, .. } => {
                let mut data = vec![0; length];
                file.read_exact_at(&mut data, position as u64)?;
                Ok(data)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    /// A prime period, so that a byte in the wrong place shows.
    const PERIOD: usize = 251;

    fn fill(spool: &mut Spool, bytes: u64) {
        let block: Vec<u8> = (0..PERIOD * 999).map(|index| (index % PERIOD) as u8).collect();
        while spool.end() < bytes {
            spool.append(&block);
        }
    }

    /// The ranges that are kept, having checked their contents.
    fn ranges(spool: &Spool) -> Vec<(u64, u64)> {
        let expected: Vec<u8> = (0..100_000 + PERIOD).map(|index| (index % PERIOD) as u8).collect();
        let mut ranges: Vec<(u64, u64)> = Vec::new();
        while let Some((offset, data)) = spool.read(ranges.last().map_or(0, |last| last.1), u64::MAX, 100_000).unwrap()
        {
            assert!(expected[offset as usize % PERIOD..].starts_with(&data), "wrong bytes at {offset}");
            let start = ranges.pop_if(|last| last.1 == offset).map_or(offset, |last| last.0);
            ranges.push((start, offset + data.len() as u64));
        }
        ranges
    }

    #[test]
    fn retained_output_keeps_its_head_and_tail() {
        let mut spool = Spool::new(OutputMode::Retained);
        fill(&mut spool, HEAD + TAIL / 2);
        assert_eq!(ranges(&spool), [(0, spool.end())]);
        fill(&mut spool, HEAD + TAIL * 5 / 2);
        assert_eq!(ranges(&spool), [(0, HEAD), (spool.end() - TAIL, spool.end())]);
    }

    #[test]
    fn a_disk_that_stops_taking_writes_loses_nothing() {
        let mut spool = Spool::new(OutputMode::Retained);
        fill(&mut spool, 1 << 20);
        let Some(Storage::File { file, .. }) = &mut spool.retained else { panic!("it is still in memory") };
        *file = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))).unwrap();
        fill(&mut spool, 2 << 20);
        assert!(matches!(spool.retained, Some(Storage::Large(_))));
        assert_eq!(ranges(&spool), [(0, spool.end())]);
    }

    #[test]
    fn lossless_output_stays_until_it_is_consumed() {
        let mut spool = Spool::new(OutputMode::Lossless);
        fill(&mut spool, WINDOW as u64);
        assert_eq!(spool.room(), 0);
        spool.consume(5 << 20);
        spool.consume(1);
        assert!(spool.room() > 4 << 20);
        assert_eq!(ranges(&spool), [(5 << 20, spool.end())]);

        let exit = spool.end();
        spool.stop_waiting();
        fill(&mut spool, exit + HEAD + 2 * TAIL);
        assert_eq!(ranges(&spool), [(5 << 20, exit + HEAD), (spool.end() - TAIL, spool.end())]);
        spool.consume(u64::MAX);
        assert_eq!(ranges(&spool)[0], (exit, exit + HEAD));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

        /// Each step prints, acknowledges some of what there is, and attaches again from some offset.
        #[test]
        fn a_reader_that_comes_back_gets_all_that_it_has_not_acknowledged(
            steps in vec((vec(any::<u8>(), 0..40), any::<(Index, Index)>(), 1..30_usize), 1..12),
            exits_at in 0..16_usize,
        ) {
            let (mut spool, mut printed, mut lossless, mut dropped) = (Spool::new(OutputMode::Lossless), vec![], 0, 0);
            for (number, (data, (acknowledged, from), limit)) in steps.into_iter().enumerate() {
                if number == exits_at {
                    spool.stop_waiting();
                }
                spool.append(&data);
                printed.extend(data);
                lossless = if number < exits_at { printed.len() } else { lossless };
                let (acknowledged, from) = (acknowledged.index(printed.len() + 1), from.index(printed.len() + 1));
                spool.consume(acknowledged as u64);
                dropped = dropped.max(acknowledged.min(lossless));

                let (start, mut next, mut read) = (from.max(dropped), from as u64, Vec::new());
                while let Some((offset, data)) = spool.read(next, u64::MAX, limit).unwrap() {
                    prop_assert!(offset as usize == start + read.len() && data.len() <= limit);
                    next = offset + data.len() as u64;
                    read.extend(data);
                }
                prop_assert_eq!(&read[..], &printed[start..]);
            }
        }
    }
}
