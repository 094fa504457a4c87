//! Where a worker listens: one place for each identity, account, host name, container and protocol version.
//!
//! Any user can take any abstract name first, so there is a series of them. A daemon takes the first that is free,
//! and whoever looks for it tries all that are in use.

use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;
use std::{fs, io};

use posel_proto::PROTOCOL_MAJOR;
use sha2::{Digest, Sha256};

use crate::system::{host, socket};

/// Another starter has bound a name a moment before it listens there.
const BIND_RACE_CHECKS: u32 = 100;
const BIND_RACE_PAUSE: Duration = Duration::from_millis(10);

pub struct Addresses {
    prefix: String,
}

pub enum Claim {
    Won {
        address: String,
        listener: UnixListener,
    },
    /// This user's daemon is there already.
    Lost {
        address: String,
        daemon: UnixStream,
    },
}

impl Addresses {
    pub fn of(identity: &str) -> Self {
        let container = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let digest = Sha256::digest(format!("{identity}\0{}\0{}", host::hostname(), container.display()));
        let uid = rustix::process::geteuid().as_raw();
        Self { prefix: format!("@posel/v{PROTOCOL_MAJOR}/{uid}/{}/", hex::encode(&digest[..16])) }
    }

    /// The running daemon's address, and a connection to it.
    pub fn find(&self) -> Option<(String, UnixStream)> {
        let connect = |address: String| socket::connect_to_own(&address).map(|daemon| (address, daemon));
        connect(self.nth(0)).or_else(|| {
            let sockets = fs::read("/proc/net/unix").ok()?;
            let sockets = String::from_utf8_lossy(&sockets);
            sockets
                .split_whitespace()
                .filter(|word| word.starts_with(&self.prefix))
                .map(str::to_owned)
                .find_map(connect)
        })
    }

    /// Of several that start at once, one wins.
    pub fn claim(&self) -> io::Result<Claim> {
        let (mut index, mut checks) = (0, 0);
        loop {
            if let Some((address, daemon)) = self.find() {
                return Ok(Claim::Lost { address, daemon });
            }
            let address = self.nth(index);
            match socket::listen(&address) {
                Ok(listener) => return Ok(Claim::Won { address, listener }),
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => return Err(error),
                Err(_) if checks < BIND_RACE_CHECKS => {
                    checks += 1;
                    std::thread::sleep(BIND_RACE_PAUSE);
                }
                Err(_) => index += 1,
            }
        }
    }

    fn nth(&self, index: u64) -> String {
        format!("{}{index}", self.prefix)
    }
}
