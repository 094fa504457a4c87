//! Logging in for calls that are not sessions, and so cannot ask for a password or about a host key.

use posel_proto::exec_request::Program;
use posel_proto::{Caller, Event, ExecRequest};

use super::{Session, signals};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::render::View;

/// Puts these targets' questions to the operator, and says whether to try them again. The controller keeps the answers.
pub async fn log_in(client: &Client, caller: Caller, targets: Vec<&str>) -> Result<bool> {
    if targets.is_empty() || !caller.interactive {
        return Ok(false);
    }
    let program = Some(Program::Command("true".to_owned()));
    let request = ExecRequest { caller: Some(caller), on: targets.join(","), program, ..ExecRequest::default() };
    // If this caller may not run it, the first refusals stand.
    let Ok(session) = Session::start(client, request.into()).await else { return Ok(false) };
    match session.follow(&mut Unseen, true).await?.signal {
        Some(_) => Err(Error::failed("interrupted")),
        None => signals::exit_on_next().map(|()| true),
    }
}

struct Unseen;

impl View for Unseen {
    fn show(&mut self, _event: &Event) -> Result<()> {
        Ok(())
    }
}
