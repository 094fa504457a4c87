//! Messages between the daemon and the small processes that it starts: protobuf, each after its length.

use std::io::{self, Read, Write};

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use posel_proto::MAX_MESSAGE_BYTES;
use prost::Message;
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

/// The largest request, with room for the environment that the daemon adds to it.
const MAX_FRAME_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

pub fn send(mut socket: impl Write, message: &impl Message) -> io::Result<()> {
    let length = u32::try_from(message.encoded_len()).map_err(io::Error::other)?;
    let mut frame = length.to_be_bytes().to_vec();
    message.encode(&mut frame)?;
    socket.write_all(&frame)
}

pub fn receive<M: Message + Default>(mut socket: impl Read) -> io::Result<M> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    Ok(M::decode(Bytes::from(frame))?)
}

/// The daemon's end.
pub struct Wire(Framed<UnixStream, LengthDelimitedCodec>);

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self(LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(socket))
    }

    pub async fn send(&mut self, message: &impl Message) -> io::Result<()> {
        self.0.send(Bytes::from(message.encode_to_vec())).await
    }

    /// `None` once the other process is gone. Safe to cancel.
    pub async fn receive<M: Message + Default>(&mut self) -> Option<M> {
        M::decode(self.0.next().await?.ok()?.freeze()).ok()
    }
}
