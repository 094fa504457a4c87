//! The operator's stdin, on its way to the targets of an `exec`.
//!
//! The client is held back until the quickest target has caught up. With one target, what it has accepted is
//! dropped. With several, each reads at its own pace from an unlinked file, so that a slow one delays no other.

use std::{collections::VecDeque, fs::File, io, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;
use posel_proto::{InputChunk, WINDOW_BYTES};
use tokio::sync::watch;

use super::Session;

/// Half the link's window, so that other messages on the same stream never queue behind input.
pub const IN_FLIGHT_BYTES: u64 = WINDOW_BYTES as u64 / 2;
const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Default)]
pub struct Input(Arc<watch::Sender<Buffer>>);

#[derive(Default)]
struct Buffer {
    /// How many targets read it; none until the call has started.
    readers: usize,
    chunks: VecDeque<(u64, Bytes)>,
    file: Option<File>,
    /// Above zero if the input's beginning went to a controller that is gone.
    start: u64,
    end: u64,
    accepted: u64,
    closed: bool,
    /// It has broken off, and no more will come.
    lost: bool,
}

impl Session {
    /// No more input will come. If there was none, it is empty. A part of it must not pass for the whole.
    pub fn abandon_input(&self) {
        let seen = self.journal.view().input_seen;
        self.input
            .0
            .send_modify(|buffer| (buffer.lost, buffer.closed) = (seen && !buffer.closed, buffer.closed || !seen));
    }
}

impl Input {
    pub fn open(&self, readers: usize) {
        self.0.send_modify(|buffer| buffer.readers = readers);
    }

    /// Waits until there is room. What is here already is dropped, so input can be sent again.
    pub async fn push(&self, offset: u64, data: Bytes) -> io::Result<()> {
        let has_room = |buffer: &Buffer| {
            buffer.readers > 0 && buffer.end < buffer.accepted.max(buffer.start).saturating_add(IN_FLIGHT_BYTES)
        };
        drop(self.0.subscribe().wait_for(has_room).await);
        let mut result = Ok(());
        self.0.send_modify(|buffer| result = buffer.append(offset, data));
        result
    }

    pub fn close(&self) {
        self.0.send_modify(|buffer| buffer.closed = !buffer.lost);
    }

    /// Whether a target can read it from its beginning. Waits until that is known.
    pub async fn is_whole(&self) -> bool {
        let mut changes = self.0.subscribe();
        let known = changes.wait_for(|buffer| buffer.end > 0 || buffer.closed || buffer.lost).await;
        known.is_ok_and(|buffer| buffer.start == 0 && !buffer.lost)
    }

    /// A target has taken everything below `offset`.
    pub fn accepted(&self, offset: u64) {
        self.0.send_modify(|buffer| {
            buffer.accepted = buffer.accepted.max(offset);
            buffer.drop_accepted();
        });
    }

    /// Waits for the input that starts at `offset`. Fails if that is not here, and will not come.
    pub async fn read(&self, offset: u64) -> io::Result<InputChunk> {
        let mut changes = self.0.subscribe();
        let buffer = changes.wait_for(|buffer| buffer.end > offset || buffer.closed || buffer.lost).await;
        let buffer = buffer.map_err(io::Error::other)?;
        if buffer.lost || offset < buffer.start {
            return Err(io::ErrorKind::NotFound.into());
        }
        let data = buffer.read(offset)?;
        Ok(InputChunk { offset, close: buffer.closed && offset + data.len() as u64 >= buffer.end, data })
    }
}

impl Buffer {
    fn append(&mut self, offset: u64, data: Bytes) -> io::Result<()> {
        if self.end == 0 && !self.closed {
            (self.start, self.end) = (offset, offset);
        }
        let known = self.end.checked_sub(offset).filter(|_| offset < i64::MAX as u64);
        let known = known.ok_or_else(|| io::Error::other("a part of it is missing"))?;
        let data = data.slice(known.min(data.len() as u64) as usize..);
        if data.is_empty() {
            return Ok(());
        }
        if self.closed || self.lost {
            return Err(io::Error::other("the input has ended"));
        }
        let length = data.len() as u64;
        if self.readers > 1 {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            self.file.insert(file).write_all_at(&data, self.end)?;
        } else {
            self.chunks.push_back((self.end, data));
        }
        self.end += length;
        self.drop_accepted();
        Ok(())
    }

    fn drop_accepted(&mut self) {
        while self.chunks.front().is_some_and(|(start, data)| start + data.len() as u64 <= self.accepted) {
            self.chunks.pop_front();
        }
    }

    fn read(&self, offset: u64) -> io::Result<Bytes> {
        let length = self.end.saturating_sub(offset).min(CHUNK_BYTES) as usize;
        if length == 0 {
            return Ok(Bytes::new());
        }
        if let Some(file) = &self.file {
            let mut data = vec![0; length];
            file.read_exact_at(&mut data, offset)?;
            return Ok(data.into());
        }
        let holder = self.chunks.partition_point(|(start, _)| *start <= offset).checked_sub(1);
        let (start, data) = holder.and_then(|index| self.chunks.get(index)).ok_or(io::ErrorKind::NotFound)?;
        let from = (offset - start) as usize;
        Ok(data.slice(from..data.len().min(from + length)))
    }
}
