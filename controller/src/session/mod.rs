//! A session while this process runs it.

mod chat;
mod hosted;
mod input;
mod lifecycle;
mod observed;
mod prompts;
mod records;
mod request;
mod run;
mod scope;
mod takeover;
mod tether;
mod tree;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, AtomicUsize, Ordering},
};

use bytes::Bytes;
use posel_config::Config;
use posel_guard::Masker;
use posel_inventory::Inventory;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    chat::{Chats, Preview},
    input::{IN_FLIGHT_BYTES, Input},
    lifecycle::{Amendments, Client},
    prompts::Answered,
    records::new_id,
    run::Opened,
    tether::{Cursors, Grip},
    tree::Parent,
};
use crate::{
    Controller, guard,
    jobs::Watchers,
    journal::{Actor, Journal, JournalError, Live, Outlet, Output, Setup},
    snapshot::Snapshot,
    tools::Toolbox,
};

pub struct Session {
    pub id: String,
    pub controller: Controller,
    pub journal: Journal,
    /// With its secrets revealed, unlike the journal's copy.
    pub setup: Setup,
    pub snapshot: Arc<Snapshot>,
    pub inventory: Inventory,
    pub toolbox: Toolbox,
    /// The caller's NAME=value entries, with which commands on `local` start.
    pub environment: Vec<Bytes>,
    /// Kill what runs, and end.
    pub cancel: CancellationToken,
    /// Start nothing new, and end. Cancelling implies it.
    pub halt: CancellationToken,
    /// The client that started this run of the session. Lossless output goes to it alone.
    pub owner: OnceLock<Outlet>,
    pub tether: tether::Tether,
    pub input: Input,
    pub watchers: Watchers,
    pub guard: guard::SessionGuard,
    /// Set for a run in a chat.
    turn: Option<chat::Turn>,
    /// The calls of a hosted agent that are under way.
    hosted_calls: TaskTracker,
    prompts: prompts::Prompts,
    tree: tree::Tree,
    rollouts: AtomicUsize,
    next_number: AtomicU64,
}

impl Session {
    pub fn config(&self) -> &Config {
        self.snapshot.config()
    }

    pub fn masker(&self) -> &Arc<Masker> {
        &self.snapshot.masker
    }

    /// Masks from now on the secrets that the profile has gained since the session began.
    pub fn learn_secrets(&self) {
        if let Ok(current) = self.controller.snapshot() {
            self.masker().learn_from(&current.masker);
        }
    }

    pub fn user(&self) -> Actor {
        Actor::User(self.setup.user.clone())
    }

    /// Tells the operator what is going on.
    pub fn progress(&self, text: &str) {
        self.journal.show(Live::Progress(self.masker().mask(text).into_owned()));
    }

    /// A gentle stop lets a rollout's running batch finish. At any other time, or repeated, it cancels.
    pub fn stop(&self, gently: bool) {
        let gently = gently && !self.halt.is_cancelled() && self.rollouts.load(Ordering::Relaxed) > 0;
        if self.controller.is_clustered() {
            self.journal.record_stop(gently);
        }
        if gently {
            self.progress("no further batch will start; interrupt again to kill what is running");
            self.halt.cancel();
        } else {
            self.cancel.cancel();
        }
    }

    /// Marks a rollout as under way, for as long as the result is held.
    pub fn rolling_out(&self) -> impl Drop {
        struct UnderWay<'a>(&'a AtomicUsize);
        impl Drop for UnderWay<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.rollouts.fetch_add(1, Ordering::Relaxed);
        UnderWay(&self.rollouts)
    }

    /// A number that this run of the session gives out once.
    pub fn next_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// Reads back output that this session has recorded.
    pub async fn read(&self, output: &Output) -> Result<Vec<u8>, JournalError> {
        if !output.is_inline() {
            self.journal.sync().await?;
        }
        Ok(output.read(&self.controller.store, &self.id).await?)
    }
}
