//! Questions from a command's processes to the controller. Such a process runs this binary, which asks the daemon,
//! which asks whoever follows the execution. sudo's askpass does so, and a script that calls a tool.

use std::io::{self, Write};
use std::sync::Arc;

use posel_proto::callback::Question;
use posel_proto::callback_answer::Answer;
use posel_proto::{Askpass, Callback, CallbackAnswer, MAX_MESSAGE_BYTES};
use tokio::net::UnixStream;

use crate::execution::Execution;
use crate::system::own_binary;
use crate::system::processes::{self, Status};
use crate::system::socket::{self, Peer};
use crate::wire::{self, Wire};

/// The variable that says where the daemon takes questions.
pub const ADDRESS_VARIABLE: &str = "POSEL_CALLBACKS";
/// The variable that says how to run this binary.
pub const BINARY_VARIABLE: &str = "POSEL_WORKER";

/// A larger message would break the stream that carries it.
const MAX_CALL_BYTES: usize = MAX_MESSAGE_BYTES / 2;
const SUDO_NAMES: [&str; 4] = ["sudo", "sudoedit", "sudo-rs", "sudo.ws"];

/// Prints the password for sudo, or fails with the reason.
pub fn askpass(prompt: &str) -> io::Result<()> {
    ask(Question::Askpass(Askpass { prompt: prompt.to_owned(), refused: false }))
}

/// Reads a tool call from stdin and prints its result, or fails with the reason.
pub fn call_tool() -> io::Result<()> {
    ask(Question::ToolCall(io::read_to_string(io::stdin())?))
}

fn ask(question: Question) -> io::Result<()> {
    if question.encoded_len() > MAX_CALL_BYTES {
        return Err(io::Error::other(format!("a call may have at most {MAX_CALL_BYTES} bytes")));
    }
    let daemon = std::env::var(ADDRESS_VARIABLE)
        .ok()
        .and_then(|address| socket::connect_to_own(&address))
        .ok_or_else(|| io::Error::other("the worker cannot be reached to ask for a password or call a tool"))?;
    wire::send(&daemon, &Callback { id: 0, question: Some(question) })?;
    match wire::receive::<CallbackAnswer>(&daemon)?.answer {
        Some(Answer::Text(text)) => writeln!(io::stdout(), "{text}"),
        Some(Answer::Refusal(reason)) => Err(io::Error::other(reason)),
        None => Err(io::Error::other("no answer was given")),
    }
}

/// The daemon's side. `owner` finds the execution that a process belongs to.
pub async fn answer(connection: UnixStream, owner: impl FnOnce(u32) -> Option<Arc<Execution>>) {
    let Some(peer) = Peer::of(&connection).filter(Peer::is_own) else { return };
    let mut wire = Wire::new(connection);
    let Some(Callback { question: Some(question), .. }) = wire.receive().await else { return };
    let answer = async {
        match (question, owner(peer.pid)) {
            (Question::Askpass(Askpass { prompt, .. }), execution) => match sudo_behind(peer.pid).zip(execution) {
                Some((sudo, execution)) => execution.ask_password(sudo, prompt).await,
                None => Answer::Refusal("a password is given only to an askpass that sudo started".to_owned()),
            },
            // It waits for as long as the script may run, so that a resumed session finds the script where it was.
            (call @ Question::ToolCall(_), Some(execution)) => execution.ask(call).await,
            (Question::ToolCall(_), None) => Answer::Refusal("only a running script can call tools".to_owned()),
        }
    };
    let answer = tokio::select! {
        answer = answer => answer,
        _gone = wire.receive::<Callback>() => return,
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
