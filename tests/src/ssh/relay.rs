//! A link that a test can cut or slow down.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// With pieces of 64 KiB, this is more than any window lets into the link.
const PIECES_IN_FLIGHT: usize = 4096;

/// Passes TCP connections on to another address, until it is dropped.
pub struct Relay {
    address: SocketAddr,
    links: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        Self::delayed(server, Duration::ZERO)
    }

    /// Adds `round_trip` of delay, half in each direction.
    pub fn delayed(server: SocketAddr, round_trip: Duration) -> Self {
        let listener = TcpListener::bind((server.ip(), 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), links: Arc::default() };
        let links = Arc::downgrade(&relay.links);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(links) = links.upgrade() else { return };
                let Ok(server) = TcpStream::connect(server) else { continue };
                pass_on(&client, &server, round_trip / 2);
                pass_on(&server, &client, round_trip / 2);
                links.lock().extend([client, server]);
            }
        });
        relay
    }

    /// Lines for ssh_config that send an alias of the server through here.
    pub fn route(&self, alias: &str, server: &super::Sshd) -> String {
        format!("Host {alias}\nPort {}\nHostKeyAlias {}", self.address.port(), server.known_as())
    }

    /// Ends every connection, losing what is on its way, and gives their number. New ones can still be made.
    pub fn cut(&self) -> usize {
        let links = std::mem::take(&mut *self.links.lock());
        links.iter().for_each(|link| drop(link.shutdown(Shutdown::Both)));
        links.len() / 2
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.links = Arc::default();
        // Wakes the listener, which then finds the relay gone.
        let _ = TcpStream::connect(self.address);
    }
}

fn pass_on(from: &TcpStream, to: &TcpStream, delay: Duration) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let (sender, receiver) = mpsc::sync_channel(PIECES_IN_FLIGHT);
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = receiver.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}
