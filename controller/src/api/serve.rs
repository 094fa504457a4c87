//! `posel serve`: the service on the profile's socket and, if asked, on a port.

use std::{
    fs::{self, File, Permissions},
    io,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use futures::{FutureExt, future::OptionFuture};
use posel_config::ShortPath;
use posel_proto::WINDOW_BYTES;
use posel_telemetry::Gauge;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;

use super::{front::Front, listen::Listener};
use crate::{ClusterOptions, Controller, RequestError, cluster, cron};

#[derive(Default)]
pub struct ServeOptions {
    /// An address on which to listen too, with TLS.
    pub listen: Option<String>,
    pub cluster: Option<ClusterOptions>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("`posel serve` is already running for this profile")]
    AlreadyRunning,
    #[error("cannot listen on {}: {cause}", path.display())]
    Socket { path: PathBuf, cause: io::Error },
    #[error("cannot listen on {address}: {cause}")]
    Port { address: String, cause: io::Error },
    #[error("cannot set up the certificate authority: {0}")]
    Authority(RequestError),
    #[error("--etcd-user needs its password in {}", cluster::ETCD_PASSWORD_VARIABLE)]
    NoEtcdPassword,
    #[error(transparent)]
    Cluster(#[from] posel_cluster::ClusterError),
    #[error("the server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

impl Controller {
    /// Serves, and runs the scheduled jobs, until `shutdown`. Clients are not waited for: their sessions can be resumed.
    pub async fn serve(&self, options: ServeOptions, shutdown: impl Future<Output = ()>) -> Result<(), ServeError> {
        let path = self.profile.socket_path();
        let (listener, _lock) = bind(&path)?;
        let is_public = options.listen.is_some();
        let port = self.open_port(options).await.inspect_err(|_| drop(fs::remove_file(&path)))?;
        let front = Front::open().await;
        self.publish_gauges();
        let serve = async {
            tracing::info!("listening on unix:{}", path.display());
            let local = server().serve_with_incoming(front.of(self.embedded()), UnixListenerStream::new(listener));
            let Some(port) = port else { return Ok(local.await?) };
            tracing::info!("listening on https://{}", port.address);
            tokio::try_join!(local, port.serve(&front, is_public))?;
            Ok(())
        };
        let result = tokio::select! {
            result = serve => result,
            never = cron::keep_schedules(self) => match never {},
            never = crate::join::share_machines(self) => match never {},
            never = cluster::take_over_orphans(self) => match never {},
            ((), ()) = shutdown.then(|()| futures::future::join(front.close(), cluster::hand_over(self))) => Ok(()),
        };
        drop(fs::remove_file(&path));
        result
    }

    fn publish_gauges(&self) {
        let [sessions, workers] = [self.clone(), self.clone()];
        posel_telemetry::observe(Gauge::RunningSessions, move || sessions.live.lock().len());
        posel_telemetry::observe(Gauge::JoinedWorkers, move || workers.links.arrivals().count_online());
    }

    /// Also joins the cluster, for whose sake a port is opened even if none is asked for.
    async fn open_port(&self, ServeOptions { listen, cluster }: ServeOptions) -> Result<Option<Listener>, ServeError> {
        let Some(ClusterOptions { mut etcd, etcd_user, advertise }) = cluster else {
            return OptionFuture::from(listen.as_ref().map(|address| Listener::bind(self, address))).await.transpose();
        };
        etcd.user = etcd_user.map(|user| self.etcd_login(user)).transpose()?;
        let listen = match (listen, &advertise) {
            (Some(listen), _) => listen,
            (None, Some(advertised)) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, advertised.port())).to_string(),
            (None, None) => cluster::default_address((Ipv4Addr::UNSPECIFIED, 0).into(), &etcd).await.to_string(),
        };
        let port = Listener::bind(self, &listen).await?;
        let address = match advertise {
            Some(advertised) => advertised.to_string(),
            None => format!("https://{}", cluster::default_address(port.address, &etcd).await),
        };
        self.join_cluster(etcd, address, &port.authority).await?;
        Ok(Some(port))
    }
}

pub(super) fn server() -> Server {
    Server::builder()
        .initial_connection_window_size(WINDOW_BYTES)
        .initial_stream_window_size(WINDOW_BYTES / 4)
        .max_frame_size(1 << 20)
}

/// The lock tells a running server's socket from one that a killed server left.
fn bind(path: &Path) -> Result<(UnixListener, File), ServeError> {
    let failed = |cause| ServeError::Socket { path: path.to_owned(), cause };
    let lock = File::create(path.with_extension("lock")).map_err(failed)?;
    lock.try_lock().map_err(|_| ServeError::AlreadyRunning)?;
    drop(fs::remove_file(path));
    let listener = ShortPath::to(path).and_then(|short| UnixListener::bind(&short)).map_err(failed)?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(failed)?;
    Ok((listener, lock))
}
