//! Where a session runs, so that any controller can serve any client.

use std::{sync::Arc, time::Duration};

use posel_cluster::Member;
use posel_store::SessionRow;
use tokio::time::Instant;

use super::{Principal, peers::Peer};
use crate::{Controller, RequestError, session::Session};

/// Time for a lease to run out, and for more than one member's turn at the takeover.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);

pub enum Place {
    Here(Arc<Session>),
    There(Box<Peer>),
    /// It is between two controllers of the cluster.
    Moving(SessionRow),
    /// It has ended, or is run by a process that cannot be called, or by none.
    Nowhere(SessionRow),
}

pub async fn find(controller: &Controller, principal: &Principal, id: &str) -> Result<Place, RequestError> {
    if let Some(session) = controller.live_session(id).filter(|session| principal.sees(&session.setup.user)) {
        return Ok(Place::Here(session));
    }
    let row = principal.session(controller, id).await?;
    if let Some(session) = controller.live_session(&row.id) {
        return Ok(Place::Here(session));
    }
    let is_a_members = row.status == SessionRow::RUNNING && Member::machine_of(&row.holder).is_some();
    let Some(cluster) = controller.cluster().filter(|_| is_a_members) else { return Ok(Place::Nowhere(row)) };
    // A call is passed on once at most, so it cannot go round in a circle.
    let holder = cluster.member(&row.holder).filter(|_| !principal.forwarded && row.holder != controller.holder());
    Ok(match holder {
        Some(member) => Place::There(Box::new(Peer::new(controller, cluster, member, principal))),
        None => Place::Moving(row),
    })
}

/// The other controllers, unless the call has come from one.
pub fn others(controller: &Controller, principal: &Principal) -> Vec<Peer> {
    let Some(cluster) = controller.cluster().filter(|_| !principal.forwarded) else { return Vec::new() };
    cluster.peers().into_iter().map(|member| Peer::new(controller, cluster, member, principal)).collect()
}

/// Fails while a session of the cluster is between two controllers.
pub async fn none_is_moving(controller: &Controller, principal: &Principal) -> Result<(), RequestError> {
    let Some(cluster) = controller.cluster().filter(|_| !principal.forwarded) else { return Ok(()) };
    let is_moving = |row: &SessionRow| {
        let is_ownerless = Member::machine_of(&row.holder).is_some() && cluster.is_alive(&row.holder) != Some(true);
        is_ownerless && row.kind != SessionRow::SUBAGENT
    };
    controller.store.running_sessions().await?.into_iter().find(is_moving).map_or(Ok(()), |row| Err(moving(&row.id)))
}

pub fn moving(id: &str) -> RequestError {
    RequestError::Unavailable(format!("session {id} is waiting for a controller to take it over"))
}

/// Tries a call that is safe to repeat until a failover would be over.
pub async fn across_failover<T, F>(
    controller: &Controller,
    principal: &Principal,
    call: impl Fn() -> F,
) -> Result<T, RequestError>
where
    F: Future<Output = Result<T, RequestError>>,
{
    let (deadline, may_wait) = (Instant::now() + PATIENCE, controller.is_clustered() && !principal.forwarded);
    loop {
        match call().await {
            Err(RequestError::Unavailable(_)) if may_wait && Instant::now() < deadline => {
                tokio::time::sleep(PAUSE).await;
            }
            result => return result,
        }
    }
}
