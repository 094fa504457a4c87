//! A loopback server with fixed answers: a web site, or a stand-in for a hosted service.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

/// A request as it came: its line and headers, then its body.
#[derive(Clone)]
pub struct Visit {
    pub head: String,
    pub body: String,
}

#[derive(Clone)]
pub struct WebServer {
    address: SocketAddr,
    answers: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl WebServer {
    pub fn start() -> Self {
        Self::start_at("127.0.0.1")
    }

    pub fn start_at(address: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let server = Self { address: listener.local_addr().unwrap(), answers: Arc::default(), visits: Arc::default() };
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.talk(stream));
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Returns its URL. A path that has no answer is met with silence.
    pub fn answer(&self, path: &str, status: u16, header: &str, body: impl AsRef<[u8]>) -> String {
        let head = format!("HTTP/1.1 {status} Fixed\r\n{header}\r\nconnection: close\r\n\r\n");
        self.answers.lock().insert(path.to_owned(), [head.as_bytes(), body.as_ref()].concat());
        self.url(path)
    }

    pub fn page(&self, path: &str, content_type: &str, body: impl AsRef<[u8]>) -> String {
        self.answer(path, 200, &format!("content-type: {content_type}"), body)
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().clone()
    }

    fn talk(&self, stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let lines: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = lines.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (head, mut body) = (lines.join("\n"), String::new());
        (&mut reader).take(length.unwrap_or(0)).read_to_string(&mut body)?;
        let answer = self.answers.lock().get(head.split([' ', '?']).nth(1).unwrap_or_default()).cloned();
        self.visits.lock().push(Visit { head, body });
        match answer {
            Some(answer) => reader.get_mut().write_all(&answer),
            None => io::copy(&mut reader, &mut io::sink()).map(drop),
        }
    }
}
