//! A controller that has lost the database keeps its lease, so it must say itself that it is of no use.

use std::{convert::Infallible, time::Duration};

use posel_cluster::Member;
use posel_store::{SessionRow, StoreError};
use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::{Controller, journal::JournalError};

const SILENCE: Duration = Duration::from_secs(5);
/// For how long one member must have the database while another has not. After an outage, all find it in this time.
pub(super) const CONTRAST: Duration = Duration::from_secs(4);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Reading them shows whether the database can be reached.
pub(super) async fn running_sessions(
    controller: &Controller,
    cluster: &Cluster,
) -> Result<Vec<SessionRow>, StoreError> {
    tokio::select! {
        biased;
        rows = controller.store.running_sessions() => rows.inspect(|_| cluster.set_without_database(false)),
        never = stand_down(controller, cluster) => match never {},
    }
}

/// If the others can go on with its sessions, they are given up, which sends their clients to the others too.
async fn stand_down(controller: &Controller, cluster: &Cluster) -> Infallible {
    sleep(SILENCE).await;
    tracing::warn!("the database does not answer");
    cluster.set_without_database(true);
    let mut since = Instant::now();
    loop {
        sleep(POLL_INTERVAL).await;
        if !cluster.is_in_touch() || !cluster.peers().iter().any(Member::is_fit) {
            since = Instant::now();
        } else if since.elapsed() >= CONTRAST {
            let lost = JournalError::Store("this controller cannot reach the database".to_owned());
            controller.live.lock().values().for_each(|session| session.journal.fail(lost.clone()));
        }
    }
}
