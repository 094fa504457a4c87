//! The connection to a Docker engine, and its errors as people should read them.

use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;

use crate::ConnectError;
use crate::link::root_cause;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) const NOT_FOUND: u16 = 404;
pub(super) const CONFLICT: u16 = 409;

/// Finds the engine as the `docker` command does: `DOCKER_HOST`, then the current context, then the usual socket.
pub(super) async fn connect() -> Result<Docker, ConnectError> {
    let host = bollard::context::resolve_host(DEFAULT_HOST).map_err(failed("find the Docker engine"))?;
    let action = format!("reach the Docker engine at {host}");
    // An engine behind TLS needs one. It is no error that somebody has installed it already.
    #[expect(deprecated, reason = "ring is the one provider that builds with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let greeting = Docker::connect_with_host(&host).map_err(failed(&action))?.negotiate_version();
    let answer = tokio::time::timeout(CONNECT_TIMEOUT, greeting).await;
    answer.unwrap_or(Err(Error::RequestTimeoutError)).map_err(failed(&action))
}

pub async fn docker_version() -> Result<String, ConnectError> {
    let about = connect().await?.version().await.map_err(failed("ask the Docker engine for its version"))?;
    Ok(about.version.unwrap_or_default())
}

/// What the engine answers is a refusal; anything else is a fault on the way to it.
pub(super) fn failed(action: &str) -> impl Fn(Error) -> ConnectError {
    move |error| match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            ConnectError::Refused(format!("cannot {action}: {}", message.trim()))
        }
        other => ConnectError::Unavailable(format!("cannot {action}: {}", root_cause(&other))),
    }
}

/// Turns the engine's answer `status`, which the caller expects, into `None`.
pub(super) fn unless<T>(status: u16, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::DockerResponseServerError { status_code, .. }) if status_code == status => Ok(None),
        other => other.map(Some),
    }
}
