//! Finding the sessions that have not ended and that nobody runs, and resuming them.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    future::pending,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use posel_cluster::Member;
use posel_store::SessionRow;
use tokio::{task::JoinHandle, time::Instant};

use super::{Cluster, standing};
use crate::{Controller, RequestError, session::Opened};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long each member leaves an orphan to the one before it in line.
const TURN: Duration = Duration::from_secs(2);
/// A scheduled run is first left to cron's leader, which also keeps its time limit.
const CRON_HEAD_START: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(10);
/// A session that breaks off this often under a live controller is at fault itself, and is cancelled.
const MOST_RESTARTS: u32 = 5;

/// What is remembered of an orphan for as long as its session runs.
#[derive(Default)]
struct Case {
    /// Since when it has been seen without an owner.
    since: Option<Instant>,
    attempt: Option<JoinHandle<()>>,
    restarts: u32,
}

pub async fn take_over_orphans(controller: &Controller) -> Infallible {
    let Some(cluster) = controller.cluster() else { return pending().await };
    let mut cases = HashMap::new();
    loop {
        let peers = cluster.peers();
        if !cluster.me().leaving
            && let Err(error) = sweep(controller, cluster, &mut cases).await
        {
            tracing::warn!(%error, "cannot look for sessions to take over");
        }
        drop(tokio::time::timeout(SWEEP_INTERVAL, cluster.until_peers(|now| now != peers)).await);
    }
}

async fn sweep(
    controller: &Controller,
    cluster: &Cluster,
    cases: &mut HashMap<String, Case>,
) -> Result<(), RequestError> {
    let mut rows = standing::running_sessions(controller, cluster).await?;
    // A sub-agent goes with its parent. What was interrupted before the cluster's time waits for a person.
    rows.retain(|row| row.kind != SessionRow::SUBAGENT && Member::machine_of(&row.holder).is_some());
    let running: HashSet<_> = rows.iter().map(|row| &row.id).collect();
    cases.retain(|id, _| running.contains(id));
    let mut dead = HashSet::new();
    for holder in rows.iter().map(|row| &row.holder).collect::<HashSet<_>>() {
        if cluster.is_dead(holder).await {
            dead.insert(holder.clone());
        }
    }

    let (me, peers) = (cluster.me(), cluster.peers());
    for row in rows {
        let broke_off = row.holder == me.id && controller.live_session(&row.id).is_none();
        let is_stranded = peers.iter().any(|peer| peer.id == row.holder && peer.without_database);
        let case = cases.entry(row.id.clone()).or_default();
        let is_busy = case.attempt.as_ref().is_some_and(|attempt| !attempt.is_finished());
        if is_busy || !(broke_off || is_stranded || dead.contains(&row.holder)) {
            case.since = None;
            continue;
        }
        // One of our own may only be between being taken and being run.
        let wait = if broke_off { TURN } else { TURN * place_in_line(&row, &me, &peers) };
        let head_start = if row.kind == SessionRow::SCHEDULED { CRON_HEAD_START } else { Duration::ZERO };
        let doubt = if is_stranded { standing::CONTRAST } else { Duration::ZERO };
        if case.since.get_or_insert_with(Instant::now).elapsed() >= wait + head_start + doubt {
            case.restarts += u32::from(broke_off);
            case.attempt = Some(tokio::spawn(take_over(controller.clone(), row, case.restarts > MOST_RESTARTS)));
        }
    }
    Ok(())
}

/// Every member finds the same order, which spreads the orphans. Those on the last holder's machine come first,
/// since its containers and its `local` are there.
fn place_in_line(row: &SessionRow, me: &Member, peers: &[Member]) -> u32 {
    let rank = |member: &Member| {
        let is_elsewhere = Member::machine_of(&row.holder) != Some(member.machine());
        (is_elsewhere, BuildHasherDefault::<DefaultHasher>::default().hash_one((&row.id, &member.id)))
    };
    peers.iter().map(|peer| u32::from(peer.is_fit() && rank(peer) < rank(me))).sum()
}

async fn take_over(controller: Controller, row: SessionRow, to_cancel: bool) {
    let Some(cluster) = controller.cluster() else { return };
    let taken = {
        let _taking = cluster.taking.read().await;
        controller.take_over_session(&row, to_cancel).await.map(|opened| opened.map(Opened::run).is_some())
    };
    match taken {
        Ok(true) => {
            posel_telemetry::count(posel_telemetry::Counter::Takeover);
            if to_cancel {
                tracing::error!(session = %row.id, "cancelled a session that kept breaking off");
            } else {
                tracing::info!(session = %row.id, from = %row.holder, "took over");
            }
        }
        Ok(false) => {}
        Err(error) => {
            tracing::warn!(session = %row.id, %error, "cannot take over");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
