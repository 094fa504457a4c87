//! sudo's password prompt. sudo runs this binary as its askpass, which asks the daemon, which asks the controller.

use std::io::{self, Write};
use std::sync::Arc;

use posel_proto::callback_answer::Answer;
use posel_proto::{Askpass, CallbackAnswer};
use tokio::net::UnixStream;

use crate::execution::Execution;
use crate::system::own_binary;
use crate::system::processes::{self, Status};
use crate::system::socket::{self, Peer};
use crate::wire::{self, Wire};

/// The variable that tells the askpass where the daemon takes questions.
pub const ADDRESS_VARIABLE: &str = "POSEL_CALLBACKS";

const SUDO_NAMES: [&str; 4] = ["sudo", "sudoedit", "sudo-rs", "sudo.ws"];

/// The askpass's side: prints the password for sudo, or fails with the reason.
pub fn ask(prompt: &str) -> io::Result<()> {
    let daemon = std::env::var(ADDRESS_VARIABLE)
        .ok()
        .and_then(|address| socket::connect_to_own(&address))
        .ok_or_else(|| io::Error::other("sudo needs a password, and the worker cannot be reached to ask for one"))?;
    wire::send(&daemon, &Askpass { prompt: prompt.to_owned(), refused: false })?;
    match wire::receive::<CallbackAnswer>(&daemon)?.answer {
        Some(Answer::Text(password)) => writeln!(io::stdout(), "{password}"),
        Some(Answer::Refusal(reason)) => Err(io::Error::other(reason)),
        None => Err(io::Error::other("no password was given")),
    }
}

/// The daemon's side. `owner` finds the execution that a process belongs to.
pub async fn answer(connection: UnixStream, owner: impl FnOnce(u32) -> Option<Arc<Execution>>) {
    let Some(peer) = Peer::of(&connection).filter(Peer::is_own) else { return };
    let mut wire = Wire::new(connection);
    let Some(Askpass { prompt, .. }) = wire.receive().await else { return };
    let answer = match sudo_behind(peer.pid).zip(owner(peer.pid)) {
        Some((sudo, execution)) => tokio::select! {
            answer = execution.ask_password(sudo, prompt) => answer,
            _gone = wire.receive::<Askpass>() => return,
        },
        None => Answer::Refusal("a password is given only to an askpass that sudo started".to_owned()),
    };
    let _ = wire.send(&CallbackAnswer { id: 0, answer: Some(answer) }).await;
}

/// The sudo that started this askpass, if the process is our askpass and its parent really is sudo.
fn sudo_behind(askpass: u32) -> Option<u32> {
    let parent = processes::Process::read(askpass)?.parent;
    let is_sudo = match Status::read(parent) {
        Some(status) => status.holds_root() && status.name().is_some_and(|name| SUDO_NAMES.contains(&name)),
        // With `hidepid`, being hidden is the only sign that a process has gained privileges.
        None => processes::exists(parent),
    };
    (is_sudo && own_binary::is_run_by(askpass)).then_some(parent)
}
