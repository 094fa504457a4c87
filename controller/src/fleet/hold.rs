//! Keeps the containers and sandboxes that an agent has used until its run ends, however long it thinks.
//!
//! A worker counts its idle time from its last request, so it is sent one now and then. Nothing has to be undone:
//! when the run ends, or its controller dies or freezes, the requests stop and the idle time begins.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use posel_backend::{ConnectError, Link};
use posel_inventory::Target;
use posel_proto::DescribeRequest;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::{Unattended, is_disposable};
use crate::{journal::Kind, session::Session};

const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// For how many of its lifetimes a sandbox is paid for while a detached run waits for an approval.
const LIFETIMES_OF_WAITING: u32 = 10;

/// A root's, for its whole tree.
#[derive(Default)]
pub struct Holds(OnceLock<UnboundedSender<(Arc<Target>, Option<Link>)>>);

/// The link shows others that the machine is in use, so that new settings do not replace it.
pub(super) fn hold(session: &Session, target: &Arc<Target>, link: Option<&Link>) {
    if let Some(uses) = session.holds().0.get().filter(|_| is_disposable(target)) {
        drop(uses.send((target.clone(), link.cloned())));
    }
}

/// To be polled before a run's work, and dropped with it.
pub async fn hold_machines(session: &Arc<Session>) -> Infallible {
    if session.setup.kind != Kind::Agent {
        return pending().await;
    }
    let (sender, mut uses) = unbounded_channel();
    // A sub-agent finds its root's there.
    session.holds().0.get_or_init(move || sender);
    for target in used_earlier(session) {
        hold(session, &target, None);
    }
    let mut renewals = HashMap::new();
    while let Some((target, link)) = uses.recv().await {
        let name = target.name.clone();
        renewals.insert(name, AbortOnDropHandle::new(tokio::spawn(renew(session.clone(), target, link))));
    }
    pending().await
}

fn used_earlier(session: &Session) -> Vec<Arc<Target>> {
    let recorded: Vec<_> = {
        let view = session.journal.view();
        let used = view.workers.keys().filter_map(|name| view.targets.get(name));
        used.filter(|target| is_disposable(target)).cloned().collect()
    };
    session.revealed(recorded)
}

/// Returns when the machine has gone.
async fn renew(root: Arc<Session>, target: Arc<Target>, mut held: Option<Link>) {
    let lifetime = Duration::from_secs(target.settings.lifetime_seconds.max(1));
    let interval = (lifetime / 4).min(LONGEST_INTERVAL);
    let may_bill_unattended = root.setup.detached && target.settings.backend.is_cloud();
    let dial = root.dial(&target, false, Arc::new(Unattended));
    let mut waited = Duration::ZERO;
    loop {
        tokio::time::sleep(interval).await;
        let is_waiting = may_bill_unattended && !root.open_approvals().is_empty();
        waited = if is_waiting { waited + interval } else { Duration::ZERO };
        if waited > lifetime.saturating_mul(LIFETIMES_OF_WAITING) {
            held = None;
            continue;
        }
        match root.controller.links.get(&dial).await {
            Ok(link) => {
                // If the link has broken, the next round gets another.
                drop(link.client().describe(DescribeRequest {}).await);
                held = held.and(Some(link));
            }
            Err(ConnectError::Gone(_)) => return,
            Err(_) => {}
        }
    }
}
