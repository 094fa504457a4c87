//! A process's stdin. It is fed by a stream with offsets, and by job input, which has none.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use posel_proto::{InputChunk, JobInput, WINDOW_BYTES};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Execution;
use super::streams::Stdin;

/// The accepted offset of a process that takes no more.
const NO_MORE: u64 = u64::MAX;
/// How long job input waits for a job that does not read.
const TYPING_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Input {
    stdin: tokio::sync::Mutex<Option<Stdin>>,
    queue: Mutex<Queue>,
    queued: Notify,
}

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Bytes>,
    /// The offset after the last chunk.
    end: u64,
    closed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("input at offset {offset} leaves a gap after {end}")]
    Gap { offset: u64, end: u64 },
    #[error("the job is not running, or takes no more input")]
    Closed,
    #[error("the job is not reading its input: {written} of {total} bytes were written")]
    NotReading { written: usize, total: usize },
}

impl Execution {
    /// Queues what is new in a chunk. Waits while more than a window is outstanding.
    pub async fn receive_input(&self, InputChunk { offset, mut data, close }: InputChunk) -> Result<(), InputError> {
        self.until(|progress| {
            progress.input_accepted.saturating_add(WINDOW_BYTES.into()) >= offset.min(self.received())
        })
        .await;
        if self.progress().input_accepted == NO_MORE {
            return Ok(());
        }
        let mut queue = self.input.queue.lock();
        let known = queue.end.checked_sub(offset).ok_or(InputError::Gap { offset, end: queue.end })?;
        data.advance(known.min(data.len() as u64) as usize);
        if !queue.closed && !data.is_empty() {
            queue.end += data.len() as u64;
            queue.chunks.push_back(data);
        }
        queue.closed |= close;
        self.input.queued.notify_one();
        Ok(())
    }

    fn received(&self) -> u64 {
        self.input.queue.lock().end
    }

    /// Writes job input.
    pub async fn type_input(&self, JobInput { data, submit, close, .. }: JobInput) -> Result<(), InputError> {
        self.until(|progress| progress.pid.is_some() || progress.finished.is_some()).await;
        let mut written = 0;
        let stalled = |written| InputError::NotReading { written, total: data.len() };
        let mut slot = timeout(TYPING_PATIENCE, self.input.stdin.lock()).await.map_err(|_| stalled(0))?;
        let Some(stdin) = slot.as_mut() else {
            return if data.is_empty() && !submit { Ok(()) } else { Err(InputError::Closed) };
        };
        let keys = [&data[..], if submit { stdin.enter() } else { &[] }].concat();
        while let Some(rest) = keys.get(written..).filter(|rest| !rest.is_empty()) {
            let write = timeout(TYPING_PATIENCE, stdin.write(rest)).await.map_err(|_| stalled(written))?;
            written += write.map_err(|_| InputError::Closed)?;
        }
        if close {
            timeout(TYPING_PATIENCE, stdin.end()).await.map_err(|_| stalled(data.len()))?;
            // On a terminal the end of input is only a key, and the next program can be typed to.
            if !stdin.is_terminal() {
                *slot = None;
                self.refuse_input();
            }
        }
        Ok(())
    }

    pub(super) async fn connect_input(&self, mut stdin: Option<Stdin>, open: bool) {
        if !open {
            if let Some(mut stdin) = stdin.take() {
                stdin.end().await;
            }
            self.refuse_input();
        }
        *self.input.stdin.lock().await = stdin;
    }

    /// Writes the stream's input until it ends or the process takes no more.
    pub(super) async fn feed_input(&self) {
        while let Some(mut chunk) = self.next_chunk().await {
            while !chunk.is_empty() {
                let mut stdin = self.input.stdin.lock().await;
                let Some(stdin) = stdin.as_mut() else { return self.refuse_input() };
                let Ok(written) = stdin.write(&chunk).await else { return self.refuse_input() };
                chunk.advance(written);
                // One report for each chunk is enough, however many writes a small pipe made of it.
                self.progress.send_if_modified(|progress| {
                    progress.input_accepted = progress.input_accepted.saturating_add(written as u64);
                    chunk.is_empty()
                });
            }
        }
        if let Some(mut stdin) = self.input.stdin.lock().await.take() {
            stdin.end().await;
        }
        self.refuse_input();
    }

    pub(super) async fn disconnect_input(&self) {
        self.input.stdin.lock().await.take();
        self.input.queue.lock().chunks.clear();
    }

    async fn next_chunk(&self) -> Option<Bytes> {
        loop {
            {
                let mut queue = self.input.queue.lock();
                if queue.closed || !queue.chunks.is_empty() {
                    return queue.chunks.pop_front();
                }
            }
            self.input.queued.notified().await;
        }
    }

    pub(super) fn refuse_input(&self) {
        self.progress.send_modify(|progress| progress.input_accepted = NO_MORE);
    }
}
