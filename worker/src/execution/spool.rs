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

pub struct Spool {
    end: u64,
    kept: Kept,
}

enum Kept {
    /// The head, and after it a ring that holds the tail.
    Retained(Storage),
    /// What has not been consumed. Once it is `abandoned`, the oldest bytes make way instead.
    Lossless { outstanding: VecDeque<u8>, abandoned: bool },
}

impl Spool {
    pub fn new(mode: OutputMode) -> Self {
        let kept = match mode {
            OutputMode::Retained => Kept::Retained(Storage::Small(Vec::new())),
            OutputMode::Lossless => Kept::Lossless { outstanding: VecDeque::new(), abandoned: false },
        };
        Self { end: 0, kept }
    }

    /// How much has been printed.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// How much more the process may print before it has to wait.
    pub fn room(&self) -> usize {
        match &self.kept {
            Kept::Lossless { outstanding, abandoned: false } => WINDOW.saturating_sub(outstanding.len()),
            _ => usize::MAX,
        }
    }

    pub fn append(&mut self, mut data: &[u8]) {
        match &mut self.kept {
            Kept::Retained(storage) => {
                while !data.is_empty() {
                    let (position, run) = locate(self.end);
                    let (piece, rest) = data.split_at(data.len().min(run));
                    storage.write(position, piece);
                    self.end += piece.len() as u64;
                    data = rest;
                }
            }
            Kept::Lossless { outstanding, abandoned } => {
                if *abandoned {
                    let excess = (outstanding.len() + data.len()).saturating_sub(MEMORY_BYTES);
                    outstanding.drain(..excess.min(outstanding.len()));
                }
                // Left to itself, the queue could grow to nearly twice the window.
                outstanding.reserve_exact((outstanding.len() + data.len()).next_power_of_two() - outstanding.len());
                outstanding.extend(data);
                self.end += data.len() as u64;
            }
        }
    }

    /// The first bytes that are kept in `from..to`, at most `limit` of them, and their offset.
    pub fn read(&self, from: u64, to: u64, limit: usize) -> io::Result<Option<(u64, Bytes)>> {
        let offset = match &self.kept {
            Kept::Retained(_) if from < HEAD => from,
            Kept::Retained(_) => from.max(self.end.saturating_sub(TAIL)),
            Kept::Lossless { outstanding, .. } => from.max(self.end - outstanding.len() as u64),
        };
        let length = to.min(self.end).saturating_sub(offset).min(limit as u64) as usize;
        if length == 0 {
            return Ok(None);
        }
        let data = match &self.kept {
            Kept::Retained(storage) => {
                let (position, run) = locate(offset);
                storage.read(position, length.min(run))?
            }
            Kept::Lossless { outstanding, .. } => {
                let skip = outstanding.len() - (self.end - offset) as usize;
                let (front, back) = outstanding.as_slices();
                let run = if skip < front.len() { &front[skip..] } else { &back[skip - front.len()..] };
                run[..length.min(run.len())].to_vec()
            }
        };
        Ok(Some((offset, data.into())))
    }

    /// Drops lossless output below an offset.
    pub fn consume(&mut self, offset: u64) {
        if let Kept::Lossless { outstanding, .. } = &mut self.kept {
            let unconsumed = self.end.saturating_sub(offset).min(outstanding.len() as u64) as usize;
            outstanding.drain(..outstanding.len() - unconsumed);
        }
    }

    /// Nobody will consume any more, so what was left running must not wait for that.
    pub fn abandon(&mut self) {
        if let Kept::Lossless { abandoned, .. } = &mut self.kept {
            *abandoned = true;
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
        let Kept::Retained(Storage::File { file, .. }) = &mut spool.kept else { panic!("it is still in memory") };
        *file = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))).unwrap();
        fill(&mut spool, 2 << 20);
        assert!(matches!(spool.kept, Kept::Retained(Storage::Large(_))));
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
        spool.consume(u64::MAX);
        assert_eq!(ranges(&spool), []);
    }
}
