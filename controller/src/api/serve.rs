//! `posel serve`: the service on the profile's socket.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use posel_proto::WINDOW_BYTES;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;

use crate::Controller;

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
    #[error("the server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

impl Controller {
    /// Serves until `shutdown`. Clients are not waited for: their sessions can be resumed.
    pub async fn serve(
        &self,
        _options: ServeOptions,
        on_ready: impl FnOnce(&str),
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let path = self.profile.socket_path();
        let (listener, _lock) = bind(&path)?;
        on_ready(&format!("unix:{}", path.display()));
        let server = Server::builder()
            .initial_connection_window_size(WINDOW_BYTES)
            .initial_stream_window_size(WINDOW_BYTES / 4)
            .max_frame_size(1 << 20)
            .serve_with_incoming(self.embedded(), UnixListenerStream::new(listener));
        let result = tokio::select! {
            result = server => result.map_err(ServeError::from),
            () = shutdown => Ok(()),
        };
        drop(fs::remove_file(&path));
        result
    }
}

/// The lock tells a running server's socket from one that a killed server left.
fn bind(path: &Path) -> Result<(UnixListener, File), ServeError> {
    let failed = |cause| ServeError::Socket { path: path.to_owned(), cause };
    let lock = File::create(path.with_extension("lock")).map_err(failed)?;
    lock.try_lock().map_err(|_| ServeError::AlreadyRunning)?;
    drop(fs::remove_file(path));
    let listener = UnixListener::bind(path).map_err(failed)?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(failed)?;
    Ok((listener, lock))
}
