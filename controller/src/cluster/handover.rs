//! Leaving in good order: each session is given up at a moment at which that costs it nothing.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use posel_cluster::Member;
use posel_store::SessionRow;
use tokio::time::{Instant, timeout};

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
        let sessions: Vec<_> = controller.live.lock().values().cloned().collect();
        let is_late = Instant::now() >= deadline;
        let tied = sessions.iter().filter(|session| !is_late && is_tied(session));
        let tied: HashSet<_> = tied.map(|session| SessionRow::root_id(&session.id)).collect();
        let free = sessions.iter().filter(|session| !session.is_subagent() && !tied.contains(&*session.id));
        // What is not released is taken over once the lease has ended.
        if timeout(RELEASE_PATIENCE, join_all(free.map(release))).await.is_err() || tied.is_empty() {
            break;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    cluster.leave().await;
}

/// Whether it is in a call that no worker holds, or whose result only this process can pass on.
fn is_tied(session: &Session) -> bool {
    let view = session.journal.view();
    let mut open = view.calls.values().filter(|call| call.end.is_none()).map(|call| &call.start);
    open.any(|call| session.setup.kind == Kind::Hosted || (call.targets.is_empty() && call.tool != DelegateTask::NAME))
}

async fn release(session: &Arc<Session>) {
    let (controller, id) = (&session.controller, &session.id);
    drop(session.journal.sync().await);
    session.journal.fail(JournalError::Stopping);
    let nobody = Member::nobody_on(&controller.machine);
    if let Ok(Some(_)) = controller.store.take_session_from(id, &controller.holder(), &nobody).await {
        tracing::info!(session = %id, "handed over");
    }
}
