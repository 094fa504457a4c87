use std::sync::Arc;

use async_trait::async_trait;
use posel_config::TargetConfig;
use tokio::io::{AsyncRead, AsyncWrite};

/// A connection that speaks HTTP/2 to a worker from its first byte.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Makes the machine if need be, starts its worker if need be, and connects to that.
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError>;

    /// Asks the operator now what `connect` would ask, and leaves nothing on the target.
    async fn ask_ahead(&self, _dial: &Dial) -> Result<(), ConnectError> {
        Ok(())
    }

    /// Gives up the machine that `connect` made for an ad-hoc target.
    async fn release(&self, _dial: &Dial) {}

    /// The targets that have a container or sandbox now, at the engine or in the account that this one would use.
    async fn live(&self, _dial: &Dial) -> Result<Vec<String>, ConnectError> {
        Ok(Vec::new())
    }

    /// Whether a worker of another build should make way for ours. A machine that we made would end with it.
    fn upgrades_worker(&self, dial: &Dial) -> bool {
        !dial.settings.is_disposable()
    }
}

/// Everything that is needed to reach one target.
#[derive(Clone)]
pub struct Dial {
    pub name: String,
    pub settings: Arc<TargetConfig>,
    /// The session that an ad-hoc container or sandbox belongs to. Named ones are shared.
    pub owner: Option<String>,
    /// For a `local` that is not this machine: the host name of the cluster's controller whose machine it is.
    pub machine: Option<String>,
    /// Whether a container or sandbox that is not there may be made. Looking up a job must not make one.
    pub provision: bool,
    pub operator: Arc<dyn Operator>,
}

/// Whoever is waiting for the connection.
#[async_trait]
pub trait Operator: Send + Sync {
    /// Whether anybody is there to answer.
    fn attended(&self) -> bool;

    /// With nobody to ask, the answer is no.
    async fn confirm(&self, question: &str, detail: &str) -> bool;

    /// Asks for a password or passphrase.
    async fn secret(&self, question: &str) -> Option<String>;

    fn progress(&self, text: &str);
}

/// Why a target could not be reached. Nothing was sent to its worker. The caller adds the target's name.
///
/// Causes that many hosts can share are worded without their addresses, so that they fold into one result.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ConnectError {
    /// Worth trying again: the host is down, or the link broke.
    #[error("{0}")]
    Unavailable(String),
    /// Not worth trying again: a host key, a login or a setting was refused.
    #[error("{0}")]
    Refused(String),
    /// The container or sandbox does not exist, and was not to be made.
    #[error("{0}")]
    Gone(String),
}
