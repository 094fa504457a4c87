//! Starts supervisors. While commands keep coming, the next one's is started ahead, which hides its start-up time.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use crate::modes;
use crate::supervisor::descriptors;
use crate::system::own_binary;
use crate::wire::Wire;

#[derive(Default)]
pub struct Supervisors {
    spare: Mutex<Option<(Child, UnixStream)>>,
}

impl Supervisors {
    /// A supervisor that has been given these descriptors, and waits for its `Launch`.
    pub fn engage(&self, streams: &[BorrowedFd<'_>]) -> io::Result<(Child, Wire)> {
        let hand_over = |(child, socket): (Child, UnixStream)| {
            descriptors::send(&socket, streams)?;
            socket.set_nonblocking(true)?;
            Ok((child, Wire::new(tokio::net::UnixStream::from_std(socket)?)))
        };
        let spare = self.spare.lock().take();
        match spare.map(hand_over) {
            Some(Ok(engaged)) => Ok(engaged),
            // The spare may have been killed.
            _ => hand_over(spawn()?),
        }
    }

    pub fn prepare_spare(&self) {
        let mut spare = self.spare.lock();
        if spare.is_none() {
            *spare = spawn().ok();
        }
    }

    pub fn dismiss_spare(&self) {
        // It exits when its socket closes.
        if let Some((mut child, _socket)) = self.spare.lock().take() {
            tokio::spawn(async move { child.wait().await });
        }
    }
}

fn spawn() -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let child =
        Command::from(own_binary::command(modes::SUPERVISE)).env_clear().stdin(OwnedFd::from(theirs)).spawn()?;
    Ok((child, ours))
}
