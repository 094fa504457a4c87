//! Kept connections to workers.

mod acknowledgements;
mod connection;
mod pool;

use std::sync::Arc;

pub(crate) use connection::{Connection, root_cause};
use parking_lot::Mutex;
pub use pool::Links;
use posel_proto::WorkerInfo;
use posel_proto::worker_client::WorkerClient;
use tokio::time::Instant;
use tonic::transport::Channel;

/// A connection to one incarnation of a worker, kept open for as long as a clone of this is held.
///
/// It never reconnects by itself: when it breaks, calls fail, and [`Links::get`] gives a new one.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    connection: Connection,
    last_used: Mutex<Instant>,
    acknowledgements: acknowledgements::Acknowledgements,
}

impl Link {
    pub fn client(&self) -> WorkerClient<Channel> {
        self.0.connection.client.clone()
    }

    pub fn info(&self) -> &WorkerInfo {
        &self.0.connection.info
    }

    /// Whether it has broken or been discarded.
    pub fn is_closed(&self) -> bool {
        self.0.connection.closed.is_cancelled()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}
