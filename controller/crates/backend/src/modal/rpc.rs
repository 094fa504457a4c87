//! What calls to Modal's two services share: connections, retries, and errors as people should read them.

use std::error::Error;
use std::time::Duration;

use prost::Message;
use tokio::time::{Instant, sleep, timeout};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Extensions, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::messages::{RpcRetryPolicy, RpcStatus};
use crate::ConnectError;
use crate::bootstrap::printable;
use crate::link::root_cause;

pub(super) const USER_AGENT: &str = concat!("posel/", env!("CARGO_PKG_VERSION"));

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const WINDOW_BYTES: u32 = 8 << 20;
/// Modal's own client accepts as much.
const MAX_MESSAGE_BYTES: usize = 100 << 20;
const RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// How long one call is tried again, or goes on waiting when Modal asks it to.
const PATIENCE: Duration = Duration::from_secs(60);

/// Connects when it is first used, and again after a break.
pub(super) fn channel(url: &str) -> Result<Channel, ConnectError> {
    let invalid = |cause: &dyn Error| ConnectError::Refused(format!("cannot use Modal at {url}: {cause}"));
    let endpoint = Endpoint::from_shared(url.to_owned()).and_then(|endpoint| endpoint.user_agent(USER_AGENT));
    let endpoint = endpoint.map_err(|error| invalid(root_cause(&error)))?;
    let endpoint = match endpoint.uri().scheme_str() {
        Some("http") => endpoint,
        Some("https") => {
            let tls = ClientTlsConfig::new().with_native_roots().timeout(CONNECT_TIMEOUT);
            endpoint.tls_config(tls).map_err(|error| invalid(root_cause(&error)))?
        }
        _ => return Err(ConnectError::Refused(format!("Modal's address, {url}, must begin with https://"))),
    };
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .connect_lazy())
}

/// One attempt at a call. On the wire a single answer is a stream of one, so this serves both kinds.
pub(super) async fn open<Q, A>(
    channel: Channel,
    path: String,
    headers: MetadataMap,
    request: Q,
) -> Result<Streaming<A>, Status>
where
    Q: Message + 'static,
    A: Message + Default + 'static,
{
    let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let path = PathAndQuery::try_from(path).map_err(|error| Status::invalid_argument(error.to_string()))?;
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let request = Request::from_parts(headers, Extensions::new(), request);
    Ok(grpc.server_streaming(request, path, ProstCodec::default()).await?.into_inner())
}

/// The one answer of a call, and then its status.
pub(super) async fn answer<A>(opening: impl Future<Output = Result<Streaming<A>, Status>>) -> Result<A, Status> {
    let answered = timeout(CALL_TIMEOUT, async {
        let mut answers = opening.await?;
        let answer = answers.message().await?;
        answers.trailers().await?;
        answer.ok_or_else(|| Status::unavailable("the answer was cut short"))
    });
    answered.await.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer came in time")))
}

/// The attempts at one call.
pub(super) struct Retry {
    pub attempt: u32,
    faults: u32,
    began: Instant,
}

impl Retry {
    pub fn new() -> Self {
        Self { attempt: 0, faults: 0, began: Instant::now() }
    }

    /// Waits until the call may be made again, or gives the status back.
    pub async fn after(&mut self, status: Status) -> Result<(), Status> {
        let pause = match throttled_for(&status) {
            Some(pause) if pause <= PATIENCE.saturating_sub(self.began.elapsed()) => pause,
            None if is_transient(&status) && self.faults < RETRIES && self.began.elapsed() < PATIENCE => {
                self.faults += 1;
                FIRST_PAUSE * (1 << (self.faults - 1))
            }
            _ => return Err(status),
        };
        // The members of a pool must not all come back at once.
        sleep(pause.mul_f32(1.0 + fastrand::f32() / 4.0)).await;
        self.attempt += 1;
        Ok(())
    }
}

/// Whether the call may or may not have had its effect. A status with a source was made here, from a broken connection.
pub(super) fn is_transient(status: &Status) -> bool {
    let codes = [Code::Unavailable, Code::DeadlineExceeded, Code::Cancelled, Code::Internal, Code::Unknown];
    codes.contains(&status.code()) || status.source().is_some()
}

fn throttled_for(status: &Status) -> Option<Duration> {
    let details = RpcStatus::decode(status.details()).ok()?.details;
    let policy = details.into_iter().find(|detail| detail.type_url.ends_with("modal.client.RPCRetryPolicy"))?;
    let seconds = RpcRetryPolicy::decode(policy.value).ok()?.retry_after_secs;
    Some(Duration::try_from_secs_f32(seconds).ok()?.max(FIRST_PAUSE))
}

pub(super) fn failed(action: &str) -> impl Fn(Status) -> ConnectError {
    move |status| {
        let cause = status.source().map_or(printable(status.message()), |source| root_cause(source).to_string());
        let told = |what: &str| format!("cannot {action}: {what}: {cause}");
        match status.code() {
            _ if throttled_for(&status).is_some() => ConnectError::Unavailable(told("Modal is throttling requests")),
            _ if is_transient(&status) => ConnectError::Unavailable(told("Modal is unavailable")),
            Code::Unauthenticated => ConnectError::Refused(told("Modal does not accept the credentials")),
            Code::ResourceExhausted => ConnectError::Refused(told("a Modal quota is used up")),
            _ => ConnectError::Refused(told("Modal refuses")),
        }
    }
}

/// A header's value that no log shows.
pub(super) fn header(name: &str, value: &str) -> Result<AsciiMetadataValue, Status> {
    let invalid = |_| Status::invalid_argument(format!("the value for {name} has a control character"));
    let mut value = AsciiMetadataValue::try_from(value).map_err(invalid)?;
    value.set_sensitive(true);
    Ok(value)
}

/// A random UUID, without dashes.
pub(super) fn unique_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
