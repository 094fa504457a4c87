//! What a session shares with its sub-agents: the operator, allowances, queue, token budget and machines.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use posel_backend::Operator;
use posel_model::Usage;
use tokio::sync::Semaphore;

use super::Session;
use crate::{
    fleet::Holds,
    guard::Siblings,
    journal::{Ending, JournalError, Status},
};

/// The session whose call a sub-agent works for.
#[derive(Clone)]
pub struct Parent {
    pub session: Arc<Session>,
    /// The call's, so that its children's questions about connections are asked together.
    pub operator: Arc<dyn Operator>,
    /// Set for the children of a `for_each`.
    pub siblings: Option<Arc<Siblings>>,
}

#[derive(Default)]
pub struct Tree {
    pub(super) parent: Option<Parent>,
    running: Mutex<HashMap<String, Weak<Session>>>,
    /// The root's, by depth. Whoever holds a slot waits only for deeper ones, so a tree cannot deadlock.
    slots: Mutex<HashMap<usize, Arc<Semaphore>>>,
    holds: Holds,
}

impl Tree {
    pub(super) fn under(parent: Option<Parent>) -> Self {
        Self { parent, ..Self::default() }
    }
}

impl Session {
    /// The session that the operator started, which may be this one.
    pub fn root(&self) -> &Self {
        self.tree.parent.as_ref().map_or(self, |parent| parent.session.root())
    }

    pub fn holds(&self) -> &Holds {
        &self.root().tree.holds
    }

    pub fn siblings(&self) -> Option<&Siblings> {
        self.tree.parent.as_ref()?.siblings.as_deref()
    }

    pub fn is_subagent(&self) -> bool {
        self.setup.subagent.is_some()
    }

    /// Zero for a root.
    pub fn depth(&self) -> usize {
        self.setup.subagent.as_ref().map_or(0, |subagent| subagent.lineage.depth)
    }

    /// The queue in which this session's children wait.
    pub fn child_slots(&self) -> Arc<Semaphore> {
        let size = self.config().delegation.max_concurrent_children.min(Semaphore::MAX_PERMITS);
        let mut slots = self.root().tree.slots.lock();
        slots.entry(self.depth()).or_insert_with(|| Arc::new(Semaphore::new(size))).clone()
    }

    /// Counts a child as running for as long as the result is held. A parent that stops takes its children along.
    pub fn adopt<'a>(&'a self, child: &'a Arc<Self>) -> impl Drop {
        struct Adopted<'a>(&'a Tree, &'a Session);
        impl Drop for Adopted<'_> {
            fn drop(&mut self) {
                self.0.running.lock().remove(&self.1.id);
                self.1.journal.fail(JournalError::Stopping);
            }
        }
        self.tree.running.lock().insert(child.id.clone(), Arc::downgrade(child));
        Adopted(&self.tree, child)
    }

    /// The ending of a sub-agent, if the tree has no tokens left for it.
    pub fn out_of_tree_tokens(&self) -> Option<Ending> {
        let (root, budget) = (self.root(), self.config().delegation.max_tree_tokens);
        let of_ended = tokens(root.journal.view().delegated);
        let why = || format!("the sub-agents' budget of {budget} tokens is used up (delegation.max_tree_tokens)");
        (budget > 0 && of_ended.saturating_add(root.tokens_of_running()) >= budget)
            .then(|| Ending::because(Status::OutOfBudget, why()))
    }

    pub fn running_children(&self) -> Vec<Arc<Self>> {
        self.tree.running.lock().values().filter_map(Weak::upgrade).collect()
    }

    fn tokens_of_running(&self) -> u64 {
        let used = self.running_children().into_iter().flat_map(|child| {
            let own = tokens(child.journal.view().usage);
            [own, child.tokens_of_running()]
        });
        used.fold(0, u64::saturating_add)
    }

    /// Cancels a sub-agent's run when its time is up. Time during which no controller ran it does not count.
    pub(super) async fn in_time(
        &self,
        run: impl Future<Output = Result<Ending, JournalError>>,
    ) -> Result<Ending, JournalError> {
        let mut run = std::pin::pin!(run);
        let Some(seconds) = self.setup.subagent.as_ref().and_then(|subagent| subagent.timeout_seconds) else {
            return run.await;
        };
        let left = Duration::from_secs(seconds).saturating_sub(self.journal.view().running_time());
        match tokio::time::timeout(left, &mut run).await {
            Ok(ending) => ending,
            Err(_) if self.cancel.is_cancelled() => run.await,
            Err(_) => {
                self.cancel.cancel();
                let timed_out = Ending::because(Status::TimedOut, format!("it was stopped after {seconds} s"));
                run.await.map(|ending| if ending.status == Status::Cancelled { timed_out } else { ending })
            }
        }
    }
}

fn tokens(usage: Usage) -> u64 {
    usage.input_tokens.saturating_add(usage.output_tokens)
}
