//! The requests that open a session's stream.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use posel_proto::{AttachRequest, CallToolRequest, Caller, Event, ExecRequest, RunRequest};
use tonic::{Request, Status, Streaming};

use crate::client::{Client, UNREACHED, persist};
use crate::error::{Error, is_passing};

/// Short, since a controller may also be unavailable for a reason that does not pass.
const START_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub enum Opening {
    Run(RunRequest),
    Exec(Box<ExecRequest>),
    Tool(CallToolRequest),
    Attach(AttachRequest),
}

/// A stream, and its `start`.
pub type Opened = (Event, Streaming<Event>);

impl Opening {
    /// Also gives the request with which the same stream is taken up again, but for its session and place.
    pub async fn open(mut self, client: &Client) -> tonic::Result<(Opened, AttachRequest)> {
        let again = match &mut self {
            Self::Attach(request) => request.clone(),
            Self::Run(RunRequest { caller, .. }) | Self::Tool(CallToolRequest { caller, .. }) => as_owner(caller),
            Self::Exec(request) => as_owner(&mut request.caller),
        };
        let patience = if again.request.is_empty() { Duration::ZERO } else { START_PATIENCE };
        let (is_start, was_sent) = (!again.request.is_empty(), Arc::new(AtomicBool::new(false)));
        let attempt = |request| {
            let (sending, was_sent) = (Self::send(client.clone(), request), was_sent.clone());
            let note = move |status: &Status| {
                was_sent.fetch_or(!status.message().starts_with(UNREACHED), Ordering::Relaxed);
            };
            async move { sending.await.inspect_err(note) }
        };
        match persist(patience, self, attempt).await {
            Err(status) if is_start && is_passing(&status) && was_sent.load(Ordering::Relaxed) => Err(
                Status::unavailable(format!("{}; it may have begun: see `posel sessions list`", Error::from(status))),
            ),
            opened => Ok((opened?, again)),
        }
    }

    pub async fn send(mut client: Client, request: Request<Self>) -> tonic::Result<Opened> {
        let (metadata, extensions, opening) = request.into_parts();
        let response = match opening {
            Self::Run(run) => client.run(Request::from_parts(metadata, extensions, run)).await,
            Self::Exec(exec) => client.exec(Request::from_parts(metadata, extensions, *exec)).await,
            Self::Tool(call) => client.call_tool(Request::from_parts(metadata, extensions, call)).await,
            Self::Attach(attach) => client.attach(Request::from_parts(metadata, extensions, attach)).await,
        };
        let mut events = response?.into_inner();
        Ok((events.message().await?.ok_or_else(|| Status::unavailable("the controller sent no session"))?, events))
    }
}

/// One caller may start many sessions, and each needs a key of its own.
fn as_owner(caller: &mut Option<Caller>) -> AttachRequest {
    let caller = caller.get_or_insert_default();
    if !caller.request.is_empty() {
        caller.request = new_key();
    }
    AttachRequest {
        follow: true,
        interactive: caller.interactive,
        request: caller.request.clone(),
        ..Default::default()
    }
}

pub fn new_key() -> String {
    // The standard hasher is keyed by the system's randomness.
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

impl From<ExecRequest> for Opening {
    fn from(request: ExecRequest) -> Self {
        Self::Exec(Box::new(request))
    }
}
