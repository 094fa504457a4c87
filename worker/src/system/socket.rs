//! Unix sockets in the abstract namespace, written `@name`.
//!
//! They need no disk, so they work with a read-only home and a full `/tmp`, and leave nothing behind. They have
//! no permissions either, so both ends check who the other is.

use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::processes::Status;
use super::raw;

/// A stranger's socket that never accepts must not hold up a start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub fn listen(address: &str) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name(address))?)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub fn connect(address: &str) -> io::Result<UnixStream> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&socket, Timeout::Send, Some(CONNECT_TIMEOUT))?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name(address))?)?;
    set_socket_timeout(&socket, Timeout::Send, None)?;
    Ok(socket.into())
}

/// Connects if this user's own process listens there.
pub fn connect_to_own(address: &str) -> Option<UnixStream> {
    connect(address).ok().filter(|socket| Peer::of(socket).is_some_and(|peer| peer.is_own()))
}

fn name(address: &str) -> &[u8] {
    address.strip_prefix('@').unwrap_or(address).as_bytes()
}

/// The process at the other end of a socket.
pub struct Peer {
    pub pid: u32,
    pub uid: u32,
}

impl Peer {
    pub fn of(socket: impl AsFd) -> Option<Self> {
        let credentials = raw::peer_credentials(socket.as_fd())?;
        Some(Self { pid: u32::try_from(credentials.pid).ok()?, uid: credentials.uid })
    }

    /// The same user, and not across a container's wall: one on the host's network shares its abstract sockets,
    /// and its root has the id of the host's.
    pub fn is_own(&self) -> bool {
        let depth = |status: Option<Status>| status.map(|status| status.namespace_depth());
        self.uid == rustix::process::geteuid().as_raw() && depth(Status::read(self.pid)) == depth(Status::read("self"))
    }
}
