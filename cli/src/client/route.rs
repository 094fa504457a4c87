//! The way to whichever of several controllers answers.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use posel_pki::{Address, Addresses, ClientConfig};
use posel_proto::IdentifyRequest;
use posel_proto::controller_client::ControllerClient;
use tokio::sync::Mutex;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codegen::http::{self, HeaderValue};
use tonic::transport::Channel;
use tonic::{Request, Status};
use tower::ServiceExt;

use super::endpoint;
use crate::error::{is_passing, root_cause};

/// Starts the message of a call that was certainly not sent.
pub const UNREACHED: &str = "cannot reach the controller at";

/// The pause between pings, and the wait for an answer. They are short only where there is another controller to go to.
const PINGS_WITH_CHOICE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(3));
const PINGS: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(20));
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// On a request, has it go to the next controller that answers, as will all that follow.
#[derive(Clone)]
struct Reroute;

pub fn rerouted<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.extensions_mut().insert(Reroute);
    request
}

pub struct Route {
    addresses: Addresses,
    tls: Arc<ClientConfig>,
    bearer: HeaderValue,
    /// With its address's number.
    current: Mutex<Option<(usize, Connection)>>,
}

struct Connection {
    channel: Channel,
    closed: CancellationToken,
}

impl Route {
    pub fn new(addresses: Addresses, tls: ClientConfig, bearer: HeaderValue) -> Self {
        Self { addresses, tls: Arc::new(tls), bearer, current: Mutex::default() }
    }

    pub async fn send(self: Arc<Self>, mut request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        let channel =
            self.channel(request.extensions().get::<Reroute>().is_some()).await.map_err(Status::unavailable)?;
        request.headers_mut().insert(http::header::AUTHORIZATION, self.bearer.clone());
        channel.oneshot(request).await.map_err(|error| Status::from_error(error.into()))
    }

    /// Stays with one controller for as long as that works.
    pub async fn channel(&self, move_on: bool) -> Result<Channel, String> {
        let mut current = self.current.lock().await;
        let first = match &*current {
            Some((_, connection)) if !move_on && !connection.closed.is_cancelled() => {
                return Ok(connection.channel.clone());
            }
            Some((number, _)) => number + 1,
            None => 0,
        };
        let connect =
            async |address: &Address| self.connect(address).await.map_err(|cause| format!("{address}: {cause}"));
        let found = self.addresses.race(first, connect).await;
        let found = found.map_err(|causes| format!("{UNREACHED} {}", causes.join("; nor at ")))?;
        Ok(current.insert(found).1.channel.clone())
    }

    async fn connect(&self, address: &Address) -> Result<Connection, String> {
        let stream = address.connect(self.tls.clone()).await.map_err(|error| match Address::is_stranger(&error) {
            true => "its certificate is not from the authority that this token is for".to_owned(),
            false => root_cause(&error),
        })?;
        // HTTP/2 drops its stream, and the guard with it, when the connection ends for any reason.
        let closed = CancellationToken::new();
        let guard = closed.clone().drop_guard();
        let mut stream = Some(InspectReader::new(stream, move |_: &[u8]| _ = &guard));
        let once = move |_| std::future::ready(stream.take().map(TokioIo::new).ok_or("the connection was closed"));

        let has_choice = self.addresses.all().len() > 1;
        let (interval, timeout) = if has_choice { PINGS_WITH_CHOICE } else { PINGS };
        let endpoint = endpoint().http2_keep_alive_interval(interval).keep_alive_timeout(timeout);
        let channel =
            endpoint.connect_with_connector(tower::service_fn(once)).await.map_err(|error| root_cause(&error))?;
        if has_choice {
            self.probe(channel.clone()).await?;
        }
        Ok(Connection { channel, closed })
    }

    /// A controller that has lost its database still accepts connections. A refusal is left to the real call.
    async fn probe(&self, channel: Channel) -> Result<(), String> {
        let mut request = Request::new(IdentifyRequest {});
        request.metadata_mut().as_mut().insert(http::header::AUTHORIZATION, self.bearer.clone());
        match tokio::time::timeout(PROBE_TIMEOUT, ControllerClient::new(channel).identify(request)).await {
            Ok(Err(status)) if is_passing(&status) => Err(status.message().to_owned()),
            Ok(_) => Ok(()),
            Err(_) => Err("it does not answer".to_owned()),
        }
    }
}
