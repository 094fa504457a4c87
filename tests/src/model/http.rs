//! Just enough HTTP/1.1, written by hand so that it can also be written wrongly.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    Complete,
    /// The connection closes in the middle of the body.
    Cut,
    /// The connection stays open and silent.
    Stall,
}

#[derive(Clone, Default)]
pub(super) struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub chunks: Vec<Vec<u8>>,
    pub ending: Ending,
    pub delay: Duration,
    /// The pause after each chunk.
    pub pace: Duration,
}

pub(super) struct Peer(BufReader<TcpStream>);

impl Peer {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn into_stream(self) -> TcpStream {
        self.0.into_inner()
    }

    /// The path, the headers in lower case, and the body.
    pub fn read_request(&mut self) -> io::Result<(String, HashMap<String, String>, Vec<u8>)> {
        let mut lines = (&mut self.0).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let header =
            |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
        let headers: HashMap<_, _> = lines.filter_map(header).collect();
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let length = length.or(super::websocket::key(&headers).map(|_| 0));
        let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
        self.0.read_exact(&mut body)?;
        Ok((first.split(' ').nth(1).unwrap_or_default().to_owned(), headers, body))
    }

    /// Fails if the connection cannot be used again.
    pub fn write_response(&mut self, response: &Response) -> io::Result<()> {
        let mut bytes = format!("HTTP/1.1 {} Scripted\r\ntransfer-encoding: chunked\r\n", response.status).into_bytes();
        for (name, value) in &response.headers {
            write!(bytes, "{name}: {value}\r\n")?;
        }
        bytes.extend(b"\r\n");
        for chunk in response.chunks.iter().filter(|chunk| !chunk.is_empty()) {
            write!(bytes, "{:x}\r\n", chunk.len())?;
            bytes.extend_from_slice(chunk);
            bytes.extend(b"\r\n");
            if !response.pace.is_zero() {
                self.0.get_mut().write_all(&std::mem::take(&mut bytes))?;
                std::thread::sleep(response.pace);
            }
        }
        if response.ending == Ending::Complete {
            bytes.extend(b"0\r\n\r\n");
            return self.0.get_mut().write_all(&bytes);
        }
        self.0.get_mut().write_all(&bytes)?;
        if response.ending == Ending::Stall {
            io::copy(&mut self.0, &mut io::sink())?;
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}
