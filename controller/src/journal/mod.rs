//! A session's journal: an append-only list of events, of which everything else is a view.
//!
//! [`Journal::record`] does not wait. One task commits whatever has been recorded meanwhile, so a reply,
//! its call and the call's dispatch share a transaction. Whoever is about to act on an event waits for
//! [`Journal::sync`] first, and clients are shown an event only once it is durable.

mod allowance;
mod event;
mod feed;
mod grant;
mod output;
mod references;
mod report;
mod setup;
mod subagent;
mod todo;
mod view;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use posel_guard::Masker;
use posel_store::{Lease, SessionRow, Store, StoreError, Write};
use tokio::sync::{Notify, watch};

use self::feed::Feed;
pub use self::{
    allowance::{Allowance, Allowances},
    event::*,
    feed::{Item, Live, LiveOutput, Outlet, Relayed, Subscription},
    grant::{Grant, Role},
    output::Output,
    references::{conceal, conceal_target, reveal, reveal_target},
    report::{Outcome, Report, ShellState},
    setup::{Kind, Scheduled, Setup},
    subagent::{ChildEnd, ChildFacts, Lineage, Subagent},
    todo::{Todo, TodoStatus},
    view::{CallRecord, View},
};

/// How often a journal with nothing to write asks whether its session has been taken over.
const LEASE_CHECK: Duration = Duration::from_secs(1);

/// The session cannot go on in this process. What it had stored is intact.
#[derive(Debug, Clone, thiserror::Error)]
pub enum JournalError {
    #[error("the session was taken over by another controller, or deleted")]
    TakenOver,
    #[error("the controller is stopping")]
    Stopping,
    #[error("{0}")]
    Store(String),
    #[error("event {position} of the session cannot be read: {cause}")]
    Unreadable { position: u64, cause: String },
}

impl From<StoreError> for JournalError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Fenced => Self::TakenOver,
            error => Self::Store(error.to_string()),
        }
    }
}

pub struct Journal {
    pub lease: Lease,
    masker: Arc<Masker>,
    state: Mutex<State>,
    recorded: Notify,
    progress: watch::Sender<Progress>,
}

struct State {
    view: View,
    pending: Vec<Write>,
    feed: Feed,
}

#[derive(Default)]
struct Progress {
    durable: u64,
    broken: Option<JournalError>,
}

impl Journal {
    pub fn new(lease: Lease, view: View, masker: Arc<Masker>) -> Self {
        let progress = watch::Sender::new(Progress { durable: view.position(), broken: None });
        let state = Mutex::new(State { view, pending: Vec::new(), feed: Feed::default() });
        Self { lease, masker, state, recorded: Notify::new(), progress }
    }

    /// Appends an event, and returns its position.
    pub fn record(&self, actor: Actor, event: Event) -> u64 {
        self.record_with(actor, event, [])
    }

    /// Appends an event, in one transaction with rows that belong to it.
    pub fn record_with(&self, actor: Actor, mut event: Event, rows: impl IntoIterator<Item = Write>) -> u64 {
        event.conceal(&self.masker);
        self.push(&mut self.state.lock(), actor, event, rows)
    }

    /// Notes that the run was told to stop, unless it has ended.
    pub fn record_stop(&self, gently: bool) {
        let mut state = self.state.lock();
        if state.view.ending.is_none() && state.view.stopping.is_none_or(|noted| noted && !gently) {
            self.push(&mut state, Actor::Posel, Event::Stopping { gently }, []);
        }
    }

    fn push(&self, state: &mut State, actor: Actor, event: Event, rows: impl IntoIterator<Item = Write>) -> u64 {
        let position = state.view.position() + 1;
        let entry = Arc::new(Entry { position, time_ms: now_ms(), actor, event });
        state.pending.extend(rows);
        match &entry.event {
            Event::Started(_) if position > 1 => state.pending.push(Write::Status(SessionRow::RUNNING)),
            Event::Ended(ending) => state.pending.push(Write::Status(ending.status.as_str())),
            _ => {}
        }
        match serde_json::to_string(&entry) {
            Ok(body) => state.pending.push(Write::Event { position, body }),
            Err(error) => self.fail(JournalError::Store(format!("an event cannot be stored: {error}"))),
        }
        let audited = crate::audit::of_entry(&self.lease.session, &state.view, &entry, &self.masker);
        state.pending.extend(audited);
        state.view.apply(entry.clone());
        state.feed.publish(&Item::Entry(entry));
        self.recorded.notify_one();
        position
    }

    /// Do not hold it across an await.
    pub fn view(&self) -> MappedMutexGuard<'_, View> {
        MutexGuard::map(self.state.lock(), |state| &mut state.view)
    }

    /// Waits until all that has been recorded is durable.
    pub async fn sync(&self) -> Result<(), JournalError> {
        let position = self.view().position();
        self.durable(position).await
    }

    pub async fn durable(&self, position: u64) -> Result<(), JournalError> {
        let mut progress = self.progress.subscribe();
        let reached = progress.wait_for(|progress| progress.durable >= position || progress.broken.is_some()).await;
        match reached.as_deref() {
            Ok(Progress { durable, .. }) if *durable >= position => Ok(()),
            Ok(Progress { broken: Some(error), .. }) => Err(error.clone()),
            _ => Err(JournalError::Stopping),
        }
    }

    /// Waits until the journal takes no more events, and says why.
    pub async fn broken(&self) -> JournalError {
        self.durable(u64::MAX).await.err().unwrap_or(JournalError::Stopping)
    }

    /// Says why it takes no more events, if it does not.
    pub fn check(&self) -> Result<(), JournalError> {
        self.progress.borrow().broken.clone().map_or(Ok(()), Err)
    }

    pub fn fail(&self, error: JournalError) {
        self.progress.send_modify(|progress| progress.broken = progress.broken.take().or(Some(error)));
    }

    /// Commits what is recorded, until that fails. It runs beside the session for as long as that does.
    pub async fn write(&self, store: &Store) {
        loop {
            let recorded = tokio::time::timeout(LEASE_CHECK, self.recorded.notified()).await.is_ok();
            let (writes, position) = {
                let mut state = self.state.lock();
                (std::mem::take(&mut state.pending), state.view.position())
            };
            if self.progress.borrow().broken.is_some() {
                return;
            }
            if !writes.is_empty() {
                let began = Instant::now();
                match store.append(&self.lease, now_ms(), writes).await {
                    // This process may have been paused since the commit, and must not act on it if it was replaced.
                    Ok(()) if began.elapsed() > LEASE_CHECK && self.is_lost(store).await => {
                        return self.fail(JournalError::TakenOver);
                    }
                    Ok(()) => self.progress.send_modify(|progress| progress.durable = position),
                    Err(error) => return self.fail(error.into()),
                }
            } else if !recorded && self.is_lost(store).await {
                return self.fail(JournalError::TakenOver);
            }
        }
    }

    async fn is_lost(&self, store: &Store) -> bool {
        matches!(store.holds(&self.lease).await, Ok(false))
    }

    /// The entries after `position`, and then whatever happens.
    pub fn subscribe(&self, position: u64, interactive: bool) -> (Outlet, Subscription) {
        let mut state = self.state.lock();
        let (outlet, subscription) = state.feed.subscribe(interactive);
        for entry in state.view.after(position) {
            outlet.offer(Item::Entry(entry.clone()));
        }
        (outlet, subscription)
    }

    /// Shows something to the clients that keep up.
    pub fn show(&self, live: Live) {
        self.state.lock().feed.publish(&Item::Live(live));
    }

    /// Shows what a sub-agent did.
    pub fn relay(&self, relayed: Arc<Relayed>) {
        self.state.lock().feed.publish(&Item::Relayed(relayed));
    }

    /// A client that can answer prompts.
    pub fn attendant(&self) -> Option<Outlet> {
        self.state.lock().feed.attendant()
    }
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// In RFC 3339, to the second.
pub fn time_text(time_ms: i64) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(time_ms).unwrap_or_default())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
