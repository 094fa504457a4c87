//! `posel serve`: the service on the profile's socket and, if asked, on a port.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use posel_config::ShortPath;
use posel_proto::WINDOW_BYTES;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;

use super::listen::Listener;
use crate::{Controller, RequestError, cron};

#[derive(Debug, Default)]
pub struct ServeOptions {
    /// An address on which to listen too, with TLS.
    pub listen: Option<String>,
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
    #[error("the server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

impl Controller {
    /// Serves, and runs the scheduled jobs, until `shutdown`. Clients are not waited for: their sessions can be resumed.
    pub async fn serve(
        &self,
        options: ServeOptions,
        report: impl Fn(&str),
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let path = self.profile.socket_path();
        let (listener, _lock) = bind(&path)?;
        let serve = async {
            let port = match &options.listen {
                Some(address) => Some(Listener::bind(self, address).await?),
                None => None,
            };
            report(&format!("listening on unix:{}", path.display()));
            let local = server().serve_with_incoming(self.embedded(), UnixListenerStream::new(listener));
            let Some(port) = port else { return Ok(local.await?) };
            report(&format!("listening on https://{}", port.address));
            tokio::try_join!(local, port.serve())?;
            Ok(())
        };
        let result = tokio::select! {
            result = serve => result,
            never = cron::keep_schedules(self, &report) => match never {},
            () = shutdown => Ok(()),
        };
        drop(fs::remove_file(&path));
        result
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
