//! A link that a test can cut, hold up or slow down.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// With pieces of 64 KiB, this is more than any window lets into the link.
const PIECES_IN_FLIGHT: usize = 4096;

/// Passes TCP connections on to another address, until it is dropped.
pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    links: HashMap<usize, Arc<Link>>,
    /// Connections that open with one of these are held up.
    held: BTreeSet<String>,
    lose_answer_to: Option<String>,
    is_closed: bool,
}

struct Link {
    number: usize,
    client: TcpStream,
    server: TcpStream,
    /// The first piece that either side sent.
    opening: OnceLock<String>,
    is_doomed: OnceLock<()>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        Self::delayed(server, Duration::ZERO)
    }

    /// Adds `round_trip` of delay, half in each direction.
    pub fn delayed(server: SocketAddr, round_trip: Duration) -> Self {
        let listener = TcpListener::bind((server.ip(), 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = relay.shared.clone();
        thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                if shared.state.lock().is_closed {
                    return;
                }
                let Ok(server) = TcpStream::connect(server) else { continue };
                let link =
                    Arc::new(Link { number, client, server, opening: OnceLock::new(), is_doomed: OnceLock::new() });
                shared.state.lock().links.insert(number, link.clone());
                for is_answer in [false, true] {
                    pass_on(shared.clone(), link.clone(), is_answer, round_trip / 2);
                }
            }
        });
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Lines for ssh_config that send an alias of the server through here.
    pub fn route(&self, alias: &str, server: &crate::Sshd) -> String {
        format!("Host {alias}\nPort {}\nHostKeyAlias {}", self.address.port(), server.known_as())
    }

    /// Ends every connection, losing what is on its way, and gives their number. New ones can still be made.
    pub fn cut(&self) -> usize {
        let links = std::mem::take(&mut self.shared.state.lock().links);
        links.values().for_each(|link| link.end());
        links.len()
    }

    /// A partition: nothing arrives, not even the news that a connection has ended, until [`Self::release`].
    pub fn hold(&self) {
        self.hold_those_with("");
    }

    pub fn release(&self) {
        self.release_those_with("");
    }

    /// Holds up the connections that have `mark` in the first piece that they carry.
    pub fn hold_those_with(&self, mark: &str) {
        self.shared.state.lock().held.insert(mark.to_owned());
    }

    pub fn release_those_with(&self, mark: &str) {
        self.shared.state.lock().held.remove(mark);
        self.shared.released.notify_all();
    }

    /// The next request that holds `text` reaches the server, and its connection is cut when the answer comes.
    pub fn lose_answer_to(&self, text: &str) {
        self.shared.state.lock().lose_answer_to = Some(text.to_owned());
    }

    /// Whether that request is still to come.
    pub fn is_armed(&self) -> bool {
        self.shared.state.lock().lose_answer_to.is_some()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.state.lock().is_closed = true;
        self.cut();
        self.shared.released.notify_all();
        // Wakes the listener, which then finds the relay closed.
        let _ = TcpStream::connect(self.address);
    }
}

impl Link {
    fn end(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }

    /// Where a piece comes from, and where it goes.
    fn ends(&self, is_answer: bool) -> (&TcpStream, &TcpStream) {
        if is_answer { (&self.server, &self.client) } else { (&self.client, &self.server) }
    }
}

impl Shared {
    /// Waits while the link is held up, and says whether `piece` may then pass.
    fn admit(&self, link: &Link, is_answer: bool, piece: &[u8]) -> bool {
        let opening = link.opening.get_or_init(|| String::from_utf8_lossy(piece).into_owned());
        let mut state = self.state.lock();
        while !state.is_closed && state.held.iter().any(|mark| opening.contains(mark)) {
            self.released.wait(&mut state);
        }
        let is_marked = |text: &mut String| !is_answer && memchr::memmem::find(piece, text.as_bytes()).is_some();
        if state.lose_answer_to.take_if(is_marked).is_some() {
            link.is_doomed.get_or_init(|| ());
        }
        !(is_answer && link.is_doomed.get().is_some())
    }
}

fn pass_on(shared: Arc<Shared>, link: Arc<Link>, is_answer: bool, delay: Duration) {
    let (sender, receiver) = mpsc::sync_channel(PIECES_IN_FLIGHT);
    let source = link.clone();
    thread::spawn(move || {
        let (mut buffer, (mut from, _)) = (vec![0; 64 << 10], source.ends(is_answer));
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let (_, mut to) = link.ends(is_answer);
        let _ = to.set_nodelay(true);
        receiver.iter().all(|(due, piece)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            shared.admit(&link, is_answer, &piece) && to.write_all(&piece).is_ok()
        });
        shared.admit(&link, is_answer, &[]);
        let _ = to.shutdown(Shutdown::Both);
        shared.state.lock().links.remove(&link.number);
    });
}
