//! Between a session's messages and the archive code, which blocks and so has a thread of its own.

use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bytes::{Buf, Bytes, BytesMut};
use posel_proto::SessionInput;
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 256 << 10;
const QUEUED_CHUNKS: usize = 8;

/// Sending waits while the reader is behind, and fails once it has gone.
pub type ChunkSender = SyncSender<io::Result<Bytes>>;

pub struct ChunkReader {
    chunks: Receiver<io::Result<Bytes>>,
    current: Bytes,
}

pub fn incoming() -> (ChunkSender, ChunkReader) {
    let (sender, chunks) = sync_channel(QUEUED_CHUNKS);
    (sender, ChunkReader { chunks, current: Bytes::new() })
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Ok(chunk) = self.chunks.recv() else { return Ok(0) };
            self.current = chunk?;
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

/// A session's input. It ends when this is dropped.
pub struct InputWriter {
    messages: mpsc::Sender<SessionInput>,
    /// Taken by the first message.
    session: String,
    pending: BytesMut,
}

pub fn outgoing(session: String) -> (InputWriter, mpsc::Receiver<SessionInput>) {
    let (messages, receiver) = mpsc::channel(QUEUED_CHUNKS);
    (InputWriter { messages, session, pending: BytesMut::new() }, receiver)
}

impl InputWriter {
    /// No target takes input any more.
    pub fn is_unwanted(&self) -> bool {
        self.messages.is_closed()
    }

    fn send(&mut self, close: bool) -> io::Result<()> {
        let (session, data) = (std::mem::take(&mut self.session), self.pending.split().freeze());
        self.messages
            .blocking_send(SessionInput { session, data, close, offset: 0 })
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for InputWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() >= CHUNK_BYTES {
            self.send(false)?;
        }
        self.pending.reserve(CHUNK_BYTES - self.pending.len());
        let taken = &bytes[..bytes.len().min(CHUNK_BYTES - self.pending.len())];
        self.pending.extend_from_slice(taken);
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(false)
    }
}

impl Drop for InputWriter {
    /// An archive marks its own end, so closing after a failure cannot pass a part off as the whole.
    fn drop(&mut self) {
        let _ = self.send(true);
    }
}
