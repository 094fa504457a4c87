//! One unbroken connection to one member of etcd.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use etcd_client::{
    Client, EventType, GetOptions, KeyValue, LeaseKeepAliveStream, LeaseKeeper, PutOptions, Txn, TxnOp, WatchOptions,
};

use super::{Link, PATIENCE, connect::connect, within};
use crate::{
    ClusterError,
    membership::LEASE,
    roll::{self, Roll},
};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// Short enough to turn to another member of etcd before the lease runs out.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(1);
/// A gap between renewals in which others may have lost their leases.
const OUTAGE: Duration = Duration::from_secs(2);
/// etcd takes 128 unless it is told otherwise.
const KEYS_PER_TRANSACTION: usize = 100;

type Renewals = (LeaseKeeper, LeaseKeepAliveStream);

pub struct Contact {
    link: Arc<Link>,
    client: Client,
    lease: i64,
    renewals: Renewals,
    /// That of the listing.
    revision: i64,
}

impl Contact {
    /// On return this member is listed, and the roll is up to date.
    pub async fn begin(link: Arc<Link>) -> Result<Self, ClusterError> {
        let mut client = connect(&link.settings, &link.prefix).await?;
        let is_first = link.lease.lock().is_none();
        let (lease, renewals) = within(PATIENCE, hold_lease(&link, &mut client)).await?;
        within(PATIENCE, client.txn(Txn::new().and_then([put_member(&link, lease)]))).await?;

        let mut keys = client.kv_client().max_decoding_message_size(usize::MAX);
        let listing = within(PATIENCE, keys.get(&*link.prefix, Some(GetOptions::new().with_prefix()))).await?;
        let mut roll = Roll::default();
        listing.kvs().iter().for_each(|entry| roll.put(name(&link, entry), entry.value(), entry.create_revision()));
        {
            let state = &mut *link.shared.state.lock();
            state.unpublished = roll.workers_of(&link.shared.id).chain(state.workers.keys()).cloned().collect();
            state.roll = roll;
            if is_first {
                state.renewed = Instant::now();
            }
        }
        *link.client.lock() = Some(client.clone());
        link.shared.changed.notify_waiters();
        let revision = listing.header().map_or(0, |header| header.revision());
        Ok(Self { link, client, lease, renewals, revision })
    }

    pub async fn keep(self) -> Result<Infallible, ClusterError> {
        let Self { link, client, lease, renewals, revision } = self;
        tokio::select! {
            broken = renew(&link, renewals) => broken,
            broken = follow(&link, client.clone(), revision) => broken,
            broken = publish(&link, client, lease) => broken,
        }
    }
}

/// The lease that this member had, or a new one if that has run out.
async fn hold_lease(link: &Link, client: &mut Client) -> Result<(i64, Renewals), etcd_client::Error> {
    let held = *link.lease.lock();
    if let Some(lease) = held {
        match client.lease_keep_alive(lease).await {
            Err(etcd_client::Error::LeaseKeepAliveError(_)) => {
                tracing::warn!("the lease ran out, so others may have taken this controller's sessions");
            }
            renewals => return Ok((lease, renewals?)),
        }
    }
    let lease = client.lease_grant(LEASE.as_secs().cast_signed(), None).await?.id();
    *link.lease.lock() = Some(lease);
    Ok((lease, client.lease_keep_alive(lease).await?))
}

async fn renew(link: &Link, (mut keeper, mut answers): Renewals) -> Result<Infallible, ClusterError> {
    loop {
        let asked = Instant::now();
        let renewal = async {
            keeper.keep_alive().await?;
            answers.message().await
        };
        if within(RENEWAL_PATIENCE, renewal).await?.is_none_or(|answer| answer.ttl() <= 0) {
            return Err(ClusterError::Etcd("the lease was not renewed".to_owned()));
        }
        {
            let mut state = link.shared.state.lock();
            if state.renewed.elapsed() > OUTAGE {
                state.doubt_until = Instant::now() + LEASE;
            }
            state.renewed = asked;
        }
        tokio::time::sleep(RENEWAL_INTERVAL).await;
    }
}

async fn follow(link: &Link, client: Client, revision: i64) -> Result<Infallible, ClusterError> {
    let options = WatchOptions::new().with_prefix().with_start_revision(revision + 1);
    let mut watcher = client.watch_client().max_decoding_message_size(usize::MAX);
    let mut changes = within(PATIENCE, watcher.watch(&*link.prefix, Some(options))).await?;
    loop {
        // A watch that has fallen behind a compaction is cancelled too.
        let change = changes.message().await?.filter(|change| !change.canceled());
        let change = change.ok_or_else(|| ClusterError::Etcd("the watch was ended".to_owned()))?;
        let (roll, mut members_changed) = (&mut link.shared.state.lock().roll, false);
        for (kind, entry) in change.events().iter().filter_map(|event| Some((event.event_type(), event.kv()?))) {
            members_changed |= roll::is_member_key(name(link, entry));
            match kind {
                EventType::Put => roll.put(name(link, entry), entry.value(), entry.create_revision()),
                EventType::Delete => roll.delete(name(link, entry)),
            }
        }
        // Every tunnel and relayed stream waits on this, so a fleet that moves must not wake them once per worker.
        if members_changed {
            link.shared.changed.notify_waiters();
        }
    }
}

/// What fails here is put right by the next contact.
async fn publish(link: &Link, mut client: Client, lease: i64) -> Result<Infallible, ClusterError> {
    loop {
        let changes = unpublished(link, lease);
        if changes.is_empty() {
            link.shared.amended.notified().await;
        } else {
            within(PATIENCE, client.txn(Txn::new().and_then(changes))).await?;
        }
    }
}

fn unpublished(link: &Link, lease: i64) -> Vec<TxnOp> {
    let mut state = link.shared.state.lock();
    if state.me_unpublished {
        drop(state);
        return vec![put_member(link, lease)];
    }
    let next = || {
        let worker = state.unpublished.pop_first()?;
        let key = link.key(&roll::worker_key(&worker, &link.shared.id));
        Some(if state.workers.contains_key(&worker) {
            put(key, String::new(), lease)
        } else {
            TxnOp::delete(key, None)
        })
    };
    std::iter::from_fn(next).take(KEYS_PER_TRANSACTION).collect()
}

fn put_member(link: &Link, lease: i64) -> TxnOp {
    let mut state = link.shared.state.lock();
    state.me_unpublished = false;
    put(link.key(&roll::member_key(&link.shared.id)), serde_json::json!(state.me).to_string(), lease)
}

fn put(key: String, value: String, lease: i64) -> TxnOp {
    TxnOp::put(key, value, Some(PutOptions::new().with_lease(lease)))
}

fn name<'a>(link: &Link, entry: &'a KeyValue) -> &'a str {
    entry.key_str().ok().and_then(|key| key.strip_prefix(&link.prefix)).unwrap_or_default()
}
