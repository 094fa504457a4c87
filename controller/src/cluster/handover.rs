//! Leaving in good order: each session is given up at a moment at which that costs it nothing.

use std::time::Duration;

use futures::future::join_all;
use posel_cluster::Member;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Controller,
    journal::{JournalError, Kind},
    session::Session,
    tools::{Builtin, DelegateTask},
};

/// How long calls that cannot move may take to finish. With the rest, it fits in the 10 s that Docker allows.
const DRAIN: Duration = Duration::from_secs(7);
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub async fn hand_over(controller: &Controller) {
    let Some(cluster) = controller.cluster() else { return };
    cluster.begin_leaving();
    let deadline = Instant::now() + DRAIN;
    loop {
        let roots: Vec<_> = controller.live.lock().values().filter(|session| !session.is_subagent()).cloned().collect();
        let releases = join_all(roots.iter().map(|root| release(root, deadline)));
        // What is not released is taken over once the lease has ended.
        if roots.is_empty()
            || timeout_at(deadline + RELEASE_PATIENCE, releases).await.is_err()
            || Instant::now() >= deadline
        {
            break;
        }
        sleep(POLL_INTERVAL).await;
    }
    cluster.leave().await;
}

/// Gives a session up, unless it is tied here and there is still time.
async fn release(root: &Session, deadline: Instant) {
    let (controller, id) = (&root.controller, &root.id);
    drop(root.journal.sync().await);
    if Instant::now() < deadline && tree_is_tied(root) {
        return;
    }
    root.journal.fail(JournalError::Stopping);
    let nobody = Member::nobody_on(&controller.machine);
    if let Ok(Some(_)) = controller.store.take_session_from(id, &controller.holder(), &nobody).await {
        tracing::info!(session = %id, "handed over");
    }
}

fn tree_is_tied(session: &Session) -> bool {
    is_tied(session) || session.running_children().iter().any(|child| tree_is_tied(child))
}

/// Whether it is in a call that no worker holds, or whose result only this process can pass on.
fn is_tied(session: &Session) -> bool {
    let view = session.journal.view();
    let mut open = view.calls.values().filter(|call| call.end.is_none()).map(|call| &call.start);
    open.any(|call| session.setup.kind == Kind::Hosted || (call.targets.is_empty() && call.tool != DelegateTask::NAME))
}
