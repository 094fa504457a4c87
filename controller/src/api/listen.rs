//! `posel serve --listen`: one TLS port for gRPC clients, other controllers and the streams of joined machines.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use posel_pki::{Authority, Holder, Protocol};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{body::Body, codegen::http, server::NamedService};
use tower::ServiceExt;

use super::{ServeError, access, front::Front, peers, serve::server, workers};
use crate::{Controller, fleet, join::Roster};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// Accepting fails while this process has no descriptor to spare.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const EXPECTED_MACHINES: usize = 10_000;

type Connections = mpsc::UnboundedSender<io::Result<TlsStream<TcpStream>>>;

/// The gRPC servers behind the port.
#[derive(Clone)]
struct Servers {
    /// None on a port that is open only for the cluster's sake.
    clients: Option<Connections>,
    peers: Connections,
}

pub(super) struct Listener {
    pub address: SocketAddr,
    controller: Controller,
    socket: TcpListener,
    tls: TlsAcceptor,
    pub authority: Arc<Authority>,
}

impl Listener {
    pub async fn bind(controller: &Controller, wanted: &str) -> Result<Self, ServeError> {
        let failed = |cause| ServeError::Port { address: wanted.into(), cause };
        let socket = TcpListener::bind(wanted).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        let authority = Roster(controller).authority().await.map_err(ServeError::Authority)?;
        let named = wanted.rsplit_once(':').map_or(wanted, |(host, _)| host);
        let hosts = [named, &address.ip().to_string(), &controller.machine, "localhost", "127.0.0.1", "::1"];
        let tls = posel_pki::server_config(&authority, &hosts.map(String::from))
            .map_err(|error| ServeError::Authority(error.into()))?;
        // Only a convenience for clients that know nothing of pins.
        drop(std::fs::write(controller.profile.dir().join("ca.pem"), authority.certificate_pem()));

        fleet::allow_connections(EXPECTED_MACHINES);
        controller.links.arrivals().expect();
        let (controller, tls, authority) = (controller.clone(), Arc::new(tls).into(), Arc::new(authority));
        Ok(Self { address, controller, socket, tls, authority })
    }

    pub async fn serve(self, front: &Front, is_public: bool) -> Result<(), tonic::transport::Error> {
        let enrolment = workers::enrolment(&self.controller, self.authority.clone());
        let controller = self.controller.clone();
        let route = tower::service_fn(move |request: http::Request<Body>| {
            let (enrolment, controller) = (enrolment.clone(), controller.clone());
            async move {
                match request.uri().path().split('/').nth(1) {
                    Some(workers::Enrolment::NAME) => enrolment.oneshot(request).await,
                    _ => Ok(access::serve_remote(controller, request).await),
                }
            }
        });
        let (clients, incoming) = mpsc::unbounded_channel();
        let (peers, incoming_peers) = mpsc::unbounded_channel();
        let controller = self.controller.clone();
        let route_peer = tower::service_fn(move |request| peers::serve(controller.clone(), request));
        let grpc = || server().http2_keepalive_interval(Some(PING_INTERVAL));
        // A peer's connection carries many clients, and one that is held back must not hold up the rest.
        let peer_grpc = grpc().initial_connection_window_size(i32::MAX.cast_unsigned());
        let servers = Servers { clients: is_public.then(|| clients.clone()), peers };
        tokio::select! {
            result = peer_grpc.serve_with_incoming(front.of(route_peer), UnboundedReceiverStream::new(incoming_peers)) => result,
            result = grpc().serve_with_incoming(front.of(route), UnboundedReceiverStream::new(incoming)) => result,
            never = self.accept(servers) => match never {},
        }
    }

    async fn accept(&self, servers: Servers) -> Infallible {
        let mut connections = JoinSet::new();
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    connections.spawn(sort(self.controller.clone(), self.tls.clone(), stream, servers.clone()));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }
}

/// Gives a connection to a gRPC server or to the roster. One that fails is only dropped: anybody can make those.
async fn sort(controller: Controller, tls: TlsAcceptor, stream: TcpStream, servers: Servers) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?;
    let (_, session) = stream.get_ref();
    if session.alpn_protocol() == Some(Protocol::PEER) {
        let is_peer = controller.is_clustered() && posel_pki::is_controller(session.peer_certificates()?.first()?);
        return servers.peers.send(Ok(is_peer.then_some(stream)?)).ok();
    }
    let clients = servers.clients?;
    if session.alpn_protocol() != Some(Protocol::LINK) {
        return clients.send(Ok(stream)).ok();
    }
    let holder = Holder::of(session.peer_certificates()?.first()?).ok()?;
    Roster(&controller).receive(&holder, stream).await;
    Some(())
}
