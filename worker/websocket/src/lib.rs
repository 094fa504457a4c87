//! Carries a byte stream over a WebSocket, in binary messages. The controller and the worker each run one end.

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

/// Small enough for any proxy on the way.
pub const MESSAGE_BYTES: usize = 64 << 10;

pub fn limits() -> WebSocketConfig {
    WebSocketConfig::default().max_message_size(Some(MESSAGE_BYTES)).max_frame_size(Some(MESSAGE_BYTES))
}

/// Copies both ways until either side ends. What runs over it has pings of its own.
pub async fn relay(socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>, stream: impl AsyncRead + AsyncWrite) {
    let (mut outgoing, mut incoming) = socket.split();
    let (mut reader, mut writer) = tokio::io::split(stream);
    let send = async {
        let mut buffer = vec![0; MESSAGE_BYTES];
        while let length @ 1.. = reader.read(&mut buffer).await? {
            outgoing.send(Message::Binary(Bytes::copy_from_slice(&buffer[..length]))).await?;
        }
        Ok::<_, Error>(())
    };
    let receive = async {
        while let Some(message) = incoming.next().await {
            if let Message::Binary(bytes) = message? {
                writer.write_all(&bytes).await?;
            }
        }
        Ok::<_, Error>(())
    };
    // Either end hanging up is the ordinary way for a link to end.
    tokio::select! {
        _ = send => {}
        _ = receive => {}
    }
}
