//! Starts supervisors. One whose command ended cleanly is kept for the next, which saves starting a process.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use crate::modes;
use crate::supervisor::descriptors;
use crate::system::own_binary;
use crate::wire::Wire;

#[derive(Default)]
pub struct Supervisors {
    spare: Mutex<Option<Supervisor>>,
}

pub struct Supervisor {
    process: Child,
    /// Brings it each execution's descriptors. Once this is closed, it exits when its tree is empty.
    lobby: Option<UnixStream>,
}

impl Supervisors {
    /// A supervisor that has been given these descriptors, and waits for its `Launch`.
    pub fn engage(&self, streams: &[BorrowedFd<'_>]) -> io::Result<(Supervisor, Wire)> {
        let (ours, theirs) = UnixStream::pair()?;
        let all = [&[theirs.as_fd()], streams].concat();
        let hand_over = |supervisor: Supervisor| {
            descriptors::send(supervisor.lobby.as_ref().ok_or(io::ErrorKind::NotConnected)?, &all)?;
            io::Result::Ok(supervisor)
        };
        let spare = self.spare.lock().take();
        let supervisor = match spare.map(hand_over) {
            Some(Ok(engaged)) => engaged,
            // The spare may have been killed.
            _ => hand_over(Supervisor::spawn()?)?,
        };
        ours.set_nonblocking(true)?;
        Ok((supervisor, Wire::new(tokio::net::UnixStream::from_std(ours)?)))
    }

    /// Its tree must be empty, and it must never have been told to kill.
    pub fn keep(&self, supervisor: Supervisor) {
        self.replace_spare(Some(supervisor));
    }

    pub fn dismiss_spare(&self) {
        self.replace_spare(None);
    }

    fn replace_spare(&self, new: Option<Supervisor>) {
        if let Some(old) = std::mem::replace(&mut *self.spare.lock(), new) {
            tokio::spawn(old.dismiss());
        }
    }
}

impl Supervisor {
    fn spawn() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let process =
            Command::from(own_binary::command(modes::SUPERVISE)).env_clear().stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { process, lobby: Some(ours) })
    }

    pub fn id(&self) -> Option<u32> {
        self.process.id()
    }

    pub fn make_this_its_last(&mut self) {
        self.lobby = None;
    }

    pub async fn dismiss(mut self) {
        self.make_this_its_last();
        let _ = self.process.wait().await;
    }
}
