//! What keeps the controllers of a cluster agreed on their machines.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures::future::join_all;
use posel_cluster::Member;
use posel_proto::{CutOffRequest, ListParkedRequest, ListParkedResponse, peer_client::PeerClient};
use tokio::time::{sleep, timeout};

use super::tunnel::Peers;
use crate::{Controller, cluster::Cluster};

const ROUND: Duration = Duration::from_secs(1);
/// The most time for which a revoked machine stays connected to a controller that did not hear of it.
const REVOCATION_ROUND: Duration = Duration::from_secs(5);
const PEER_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn share_machines(controller: &Controller) -> Infallible {
    let Some(cluster) = controller.cluster() else { return std::future::pending().await };
    controller.links.arrivals().share(Arc::new(Peers(controller.clone())));
    let among_peers = async {
        let mut was_stranded = false;
        loop {
            sleep(ROUND).await;
            // Twice, so that a moment of overload does not send a fleet away.
            let is_stranded = is_stranded(cluster).await;
            controller.links.arrivals().set_closed(is_stranded && was_stranded);
            was_stranded = is_stranded;
            dismiss_doubles(controller, cluster).await;
        }
    };
    let with_store = async {
        loop {
            sleep(REVOCATION_ROUND).await;
            cut_off_revoked(controller).await;
        }
    };
    tokio::select! {
        never = among_peers => never,
        never = with_store => never,
    }
}

pub(super) async fn tell_of_revocation(cluster: &Cluster, name: &str) {
    let tell = |member: Member| async move {
        let mut peer = PeerClient::new(cluster.channel(&member));
        drop(timeout(PEER_TIMEOUT, peer.cut_off(CutOffRequest { name: name.to_owned() })).await);
    };
    join_all(cluster.peers().into_iter().map(tell)).await;
}

/// Whether the others go on without this controller, and so cannot find its machines. Not so if etcd is down for all.
async fn is_stranded(cluster: &Cluster) -> bool {
    if cluster.is_in_touch() {
        return false;
    }
    let peers = cluster.peers();
    let answers = join_all(peers.iter().map(|member| ask(cluster, member, Vec::new()))).await;
    let in_touch: Vec<_> = answers.into_iter().flatten().map(|answer| answer.in_touch).collect();
    in_touch.contains(&true) || (in_touch.is_empty() && !peers.is_empty())
}

/// Of two processes that have joined with one key at two controllers, the later stays.
async fn dismiss_doubles(controller: &Controller, cluster: &Cluster) {
    let arrivals = controller.links.arrivals();
    let mut shared = HashMap::<String, Vec<String>>::new();
    for (name, _) in arrivals.present() {
        for holder in cluster.worker_holders(&name) {
            shared.entry(holder.id).or_default().push(name.clone());
        }
    }
    let compare = |(holder, names): (String, Vec<String>)| async move {
        let theirs = ask(cluster, &cluster.member(&holder)?, names).await?.instances;
        theirs.iter().for_each(|(name, instance)| arrivals.make_way(name, instance));
        Some(())
    };
    join_all(shared.into_iter().map(compare)).await;
}

async fn ask(cluster: &Cluster, member: &Member, names: Vec<String>) -> Option<ListParkedResponse> {
    let mut peer = PeerClient::new(cluster.channel(member));
    Some(timeout(PEER_TIMEOUT, peer.list_parked(ListParkedRequest { names })).await.ok()?.ok()?.into_inner())
}

async fn cut_off_revoked(controller: &Controller) {
    // Before the store is read, so that a machine which joins meanwhile is not taken for a stranger.
    let present = controller.links.arrivals().present();
    if present.is_empty() {
        return;
    }
    let Ok(rows) = controller.store.workers().await else { return };
    let keys: HashMap<_, _> =
        rows.iter().filter(|row| row.revoked_ms == 0).map(|row| (&row.name, &row.fingerprint)).collect();
    for (name, key) in present.iter().filter(|(name, key)| keys.get(name) != Some(&key)) {
        controller.links.arrivals().revoke_key(name, key);
    }
}
