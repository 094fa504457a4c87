//! One session with a server: the handshake, and requests with deadlines.

mod handshake;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use posel_config::McpTransport;
use rmcp::{
    RoleClient, ServiceError,
    model::{CancelledNotificationParam, ClientRequest, ProtocolVersion},
    service::{ClientLifecycleMode, Peer, PeerRequestOptions},
    transport::DynamicTransportError,
};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::handshake::{Handler, attend, handshake};
use crate::{CallError, ConnectError, catalogue::Listing, http, process::Process, server::Profiled};

pub const MAX_MESSAGE_MIB: usize = 16;
const MAX_LISTED: usize = 20_000;
const MAX_PAGES: usize = 2000;
const MAX_LISTED_MIB: usize = 64;
/// For what a server answers without doing any work.
const BRIEF: Duration = Duration::from_secs(2);

/// Who a server says that it is.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    pub name: String,
    pub version: String,
    pub protocol: String,
}

/// Dropping it ends the session, and a stdio server's processes.
pub struct Connection {
    server: Arc<Profiled>,
    peer: Peer<RoleClient>,
    process: Option<Process>,
    /// How many changes to its tools the server has announced, and how many of those have been looked at.
    pub changes: watch::Receiver<u64>,
    pub changes_listed: Mutex<u64>,
    pub ended: CancellationToken,
    failed: AtomicBool,
    /// A request was given up, and the server may be stuck in it.
    doubtful: AtomicBool,
    _end: DropGuard,
}

impl Connection {
    /// Begins with `initialize`, which every older server knows. Only one that rejects it is asked the newer way.
    pub async fn open(server: &Arc<Profiled>) -> Result<Self, ConnectError> {
        match Self::open_as(server, ClientLifecycleMode::Initialize).await {
            Err(rejection @ CallError::Rejected { .. }) => {
                let newer = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                Self::open_as(server, newer).await.map_err(|_| rejection)
            }
            other => other,
        }
        .map_err(|error| error.during("connecting"))
    }

    async fn open_as(server: &Arc<Profiled>, lifecycle: ClientLifecycleMode) -> Result<Self, CallError> {
        let (ended, (counter, changes)) = (server.pool.closing.child_token(), watch::channel(0));
        let (end, mut process) = (ended.clone().drop_guard(), None);
        let handshake = handshake(server, Handler(counter), lifecycle, &ended, &mut process);
        let seconds = server.settings.connect_timeout;
        let late = |_| Err(CallError::Unknown(format!("no answer within its `connect_timeout` of {seconds} s")));
        let service = match timeout(server.connect_timeout(), handshake).await.unwrap_or_else(late) {
            Ok(service) => service,
            Err(error) => return Err(explained(error, process.as_ref(), server).await),
        };
        let peer = service.peer().clone();
        server.pool.tasks.spawn(attend(service, ended.clone()));
        let (changes_listed, failed, doubtful) = Default::default();
        Ok(Self { server: server.clone(), peer, process, changes, changes_listed, ended, failed, doubtful, _end: end })
    }

    pub fn identity(&self) -> Identity {
        let Some(info) = self.peer.peer_info() else { return Identity::default() };
        let (name, version) = info.server_info.clone().map(|server| (server.name, server.version)).unwrap_or_default();
        Identity { name, version, protocol: info.protocol_version.to_string() }
    }

    pub fn is_open(&self) -> bool {
        !self.failed.load(Ordering::Relaxed) && !self.peer.is_transport_closed()
    }

    pub async fn is_usable(&self) -> bool {
        if !self.is_open() {
            return false;
        }
        let never = CancellationToken::new();
        !self.doubtful.swap(false, Ordering::Relaxed)
            || matches!(self.request("ping", json!({}), BRIEF, &never).await, Ok(_) | Err(CallError::Rejected { .. }))
    }

    pub async fn listing(&self) -> Result<Listing, CallError> {
        let offers = self.peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let tools = match self.pages("tools/list", "tools", &CancellationToken::new()).await {
            Err(CallError::Rejected { .. }) if offers.tools.is_none() => Vec::new(),
            tools => tools?,
        };
        Ok(Listing { tools, has_resources: offers.resources.is_some() })
    }

    /// The items under `field` on every page of a list.
    pub async fn pages(&self, method: &str, field: &str, cancel: &CancellationToken) -> Result<Vec<Value>, CallError> {
        let deadline = tokio::time::Instant::now() + self.server.connect_timeout();
        let (mut items, mut bytes, mut parameters) = (Vec::new(), 0, json!({}));
        for _ in 0..MAX_PAGES {
            let patience = deadline.saturating_duration_since(tokio::time::Instant::now());
            let mut page = self.request(method, parameters, patience, cancel).await?;
            bytes += page.to_string().len();
            let Some(Value::Array(listed)) = page.get_mut(field) else {
                return Err(CallError::Unknown(format!("its answer has no `{field}`")));
            };
            items.append(listed);
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                _ if items.len() > MAX_LISTED || bytes > MAX_LISTED_MIB << 20 => break,
                Some(cursor) => parameters = json!({ "cursor": cursor }),
                None => return Ok(items),
            }
        }
        Err(CallError::Unknown(format!(
            "its list passes the limit of {MAX_LISTED} items, {MAX_PAGES} pages or {MAX_LISTED_MIB} MiB"
        )))
    }

    /// Sends a request once. Its result stays JSON, so that one odd item in it does not spoil the rest.
    pub async fn request(
        &self,
        method: &str,
        parameters: Value,
        patience: Duration,
        cancel: &CancellationToken,
    ) -> Result<Value, CallError> {
        let request: ClientRequest = serde_json::from_value(json!({ "method": method, "params": parameters }))
            .map_err(|error| CallError::NotSent(error.to_string()))?;
        let queued = self.peer.send_cancellable_request(request, PeerRequestOptions::with_timeout(patience));
        let Ok(Ok(handle)) = timeout(patience, queued).await else {
            self.failed.store(true, Ordering::Relaxed);
            return Err(CallError::NotSent("the connection has ended".to_owned()));
        };
        let id = handle.id.clone();
        let error = match cancel.run_until_cancelled(handle.await_response()).await {
            Some(Ok(result)) => return Ok(json!(result)),
            Some(Err(error)) => error,
            None => {
                drop(timeout(BRIEF, self.peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None))).await);
                ServiceError::Cancelled { reason: None }
            }
        };
        Err(self.failure(error).await)
    }

    async fn failure(&self, error: ServiceError) -> CallError {
        let unknown = |why: &str| CallError::Unknown(why.to_owned());
        let (mark, error) = match error {
            ServiceError::McpError(error) if self.process.is_none() && error.message.contains(http::NO_SESSION) => {
                (&self.failed, CallError::NotSent(error.message.into_owned()))
            }
            ServiceError::McpError(error) => return rejected(error),
            ServiceError::ResponseTooLarge { .. } => {
                return unknown(&format!("its reply is larger than the limit of {MAX_MESSAGE_MIB} MiB"));
            }
            ServiceError::Cancelled { .. } => {
                self.doubtful.store(true, Ordering::Relaxed);
                return unknown("it was cancelled");
            }
            ServiceError::Timeout { timeout } => {
                (&self.doubtful, unknown(&format!("it timed out after {:.0} s", timeout.as_secs_f64())))
            }
            ServiceError::TransportSend(error) => (&self.failed, unsent(&self.server.name, &error)),
            ServiceError::TransportClosed => (&self.failed, unknown("the connection ended before it replied")),
            other => (&self.failed, unknown(&other.to_string())),
        };
        mark.store(true, Ordering::Relaxed);
        explained(error, self.process.as_ref(), &self.server).await
    }
}

fn rejected(error: rmcp::ErrorData) -> CallError {
    CallError::Rejected { code: error.code.0, message: error.message.into_owned() }
}

fn unsent(server: &str, error: &DynamicTransportError) -> CallError {
    match (error.error.downcast_ref::<http::Error>(), error.error.downcast_ref::<io::Error>()) {
        (Some(error), _) => http::fate(server, error),
        (_, Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            CallError::NotSent("it closed the connection".to_owned())
        }
        _ => CallError::Unknown(error.error.to_string()),
    }
}

/// Adds what may be behind a failure.
async fn explained(mut error: CallError, process: Option<&Process>, server: &Profiled) -> CallError {
    if let CallError::NotSent(why) | CallError::Unknown(why) = &mut error {
        if let Some(process) = process {
            *why += &process.last_words(&server.masker).await;
        } else if server.settings.transport == Some(McpTransport::Sse) {
            *why += "; Posel speaks streamable HTTP, not the older SSE transport, so its URL may have to end in /mcp";
        }
    }
    error
}
