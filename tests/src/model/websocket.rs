//! The Responses API over a WebSocket, which is Codex's quickest way to a model.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::TcpStream;

use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use super::http::Response;

const WARM_UP: &[u8] = br#""generate":false"#;
const WARMED_UP: &str = r#"{"type":"response.completed","response":{"id":"warm_up"}}"#;

pub(super) fn key(headers: &HashMap<String, String>) -> Option<&String> {
    headers.get("sec-websocket-key")
}

/// Accepts the upgrade, and answers each message with the events of a response, until the client hangs up.
pub(super) fn converse(mut stream: TcpStream, key: &str, answer: impl Fn(Vec<u8>) -> Response) -> io::Result<()> {
    let accept = derive_accept_key(key.as_bytes());
    let head =
        format!("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: {accept}");
    stream.write_all(format!("{head}\r\n\r\n").as_bytes())?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    loop {
        let Message::Text(request) = socket.read().map_err(io::Error::other)? else { continue };
        let events = match memchr::memmem::find(request.as_bytes(), WARM_UP) {
            Some(_) => format!("data: {WARMED_UP}"),
            None => String::from_utf8_lossy(&answer(request.as_bytes().to_vec()).chunks.concat()).into_owned(),
        };
        for event in events.lines().filter_map(|line| line.strip_prefix("data: ")) {
            socket.write(Message::text(event)).map_err(io::Error::other)?;
        }
        socket.flush().map_err(io::Error::other)?;
    }
}
