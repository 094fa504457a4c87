use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    ClusterError, EtcdSettings, Member,
    etcd::Etcd,
    roll::{self, Roll},
};

/// For how long a silent controller stays a member. etcd adds up to half a second.
pub const LEASE: Duration = Duration::from_secs(3);

/// This controller's place in the cluster, and its knowledge of the others.
///
/// While etcd cannot be reached, it answers with what was last known.
pub struct Membership {
    shared: Arc<Shared>,
    etcd: Etcd,
}

pub(crate) struct Shared {
    pub id: String,
    pub state: Mutex<State>,
    /// The members have changed.
    pub changed: Notify,
    /// There is something to publish.
    pub amended: Notify,
}

pub(crate) struct State {
    pub me: Member,
    pub roll: Roll,
    /// The workers that are connected here, and how many announcements each has.
    pub workers: HashMap<String, usize>,
    /// The workers whose keys may be out of date, and whether the member's is.
    pub unpublished: BTreeSet<String>,
    pub me_unpublished: bool,
    /// When the lease was last renewed.
    pub renewed: Instant,
    /// Until then, an absent member may only be recovering from the outage that this one has had.
    pub doubt_until: Instant,
}

/// A worker is listed as connected here for as long as one of these is held.
pub struct Announcement {
    shared: Arc<Shared>,
    name: String,
}

impl Membership {
    /// Controllers with the same `name` are one cluster. It fails if etcd cannot be used now; later trouble is
    /// recovered from.
    pub async fn join(settings: EtcdSettings, name: &str, me: Member) -> Result<Self, ClusterError> {
        let (id, now) = (me.id.clone(), Instant::now());
        let (roll, workers, unpublished, changed, amended) = Default::default();
        let state = State { me, roll, workers, unpublished, me_unpublished: true, renewed: now, doubt_until: now };
        let shared = Arc::new(Shared { id, state: Mutex::new(state), changed, amended });
        Ok(Self { etcd: Etcd::join(settings, format!("/posel/{name}/"), shared.clone()).await?, shared })
    }

    pub fn me(&self) -> Member {
        self.shared.state.lock().me.clone()
    }

    pub fn member(&self, id: &str) -> Option<Member> {
        self.shared.state.lock().roll.member(id).cloned()
    }

    /// The other members, oldest first.
    pub fn peers(&self) -> Vec<Member> {
        self.shared.state.lock().roll.members().filter(|member| member.id != self.shared.id).cloned().collect()
    }

    /// Whether this is the oldest member that is fit. Around a change, two may think so.
    pub fn leads(&self) -> bool {
        let state = self.shared.state.lock();
        let leader = state.roll.members().find(|member| member.is_fit());
        state.me.is_fit() && leader.is_some_and(|leader| leader.id == self.shared.id)
    }

    /// Whether the lease is known to hold.
    pub fn is_in_touch(&self) -> bool {
        self.shared.state.lock().renewed.elapsed() < LEASE
    }

    /// None while this controller is in no position to say that another is not.
    pub fn is_alive(&self, id: &str) -> Option<bool> {
        let state = self.shared.state.lock();
        let is_listed = id == self.shared.id || state.roll.member(id).is_some();
        let is_sure = Member::is_nobody(id) || (state.renewed.elapsed() < LEASE && state.doubt_until <= Instant::now());
        (is_listed || is_sure).then_some(is_listed)
    }

    /// Asks etcd itself too, since a member that has only just joined may not be in the copy yet.
    pub async fn is_dead(&self, id: &str) -> bool {
        Member::is_nobody(id) || (self.is_alive(id) == Some(false) && self.etcd.lacks(&roll::member_key(id)).await)
    }

    /// Waits until the other members are as wanted, and gives them.
    pub async fn until_peers(&self, wanted: impl Fn(&[Member]) -> bool) -> Vec<Member> {
        loop {
            let changed = self.shared.changed.notified();
            let peers = self.peers();
            if wanted(&peers) {
                return peers;
            }
            changed.await;
        }
    }

    /// Waits until another member is not listed.
    pub async fn departed(&self, id: &str) {
        self.until_peers(|peers| peers.iter().all(|peer| peer.id != id)).await;
    }

    pub fn announce_worker(&self, name: &str) -> Announcement {
        let mut state = self.shared.state.lock();
        let count = state.workers.entry(name.to_owned()).or_default();
        *count += 1;
        if *count == 1 {
            state.unpublished.insert(name.to_owned());
            self.shared.amended.notify_one();
        }
        Announcement { shared: self.shared.clone(), name: name.to_owned() }
    }

    /// The other members to which a worker is connected, the latest first.
    pub fn worker_holders(&self, name: &str) -> Vec<Member> {
        self.shared.state.lock().roll.holders(name).filter(|member| member.id != self.shared.id).cloned().collect()
    }

    /// Gives up the lead, and tells the others not to count on this member.
    pub fn begin_leaving(&self) {
        self.amend(|me| me.leaving = true);
    }

    pub fn set_without_database(&self, is_without: bool) {
        self.amend(|me| me.without_database = is_without);
    }

    fn amend(&self, change: impl FnOnce(&mut Member)) {
        let mut state = self.shared.state.lock();
        let before = state.me.clone();
        change(&mut state.me);
        if state.me != before {
            state.me_unpublished = true;
            self.shared.amended.notify_one();
        }
    }

    /// Ends the lease, so that the others need not wait for it to run out.
    pub async fn leave(&self) {
        self.etcd.leave().await;
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        let Some(count) = state.workers.get_mut(&self.name) else { return };
        *count -= 1;
        if *count == 0 {
            state.workers.remove(&self.name);
            state.unpublished.insert(std::mem::take(&mut self.name));
            self.shared.amended.notify_one();
        }
    }
}
