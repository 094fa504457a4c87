//! Trying a call again while controllers fail over.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::Request;

use super::route::rerouted;
use crate::error::is_passing;

/// Time for a takeover, also while etcd or the database is restarting.
pub const FAILOVER: Duration = Duration::from_secs(60);
pub const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Sends a message that is safe to repeat, each time to the next controller, until it is answered or refused.
pub async fn persist<M: Clone, T, F>(patience: Duration, message: M, call: impl Fn(Request<M>) -> F) -> tonic::Result<T>
where
    F: Future<Output = tonic::Result<T>>,
{
    let (mut request, mut pause, mut deadline) = (Request::new(message.clone()), PAUSE, None);
    loop {
        match call(request).await {
            Err(status)
                if is_passing(&status) && *deadline.get_or_insert(Instant::now() + patience) > Instant::now() => {}
            outcome => return outcome,
        }
        sleep(pause).await;
        (request, pause) = (rerouted(message.clone()), LONGEST_PAUSE.min(pause * 2));
    }
}
