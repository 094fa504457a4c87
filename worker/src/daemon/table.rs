//! The rules that make work run at most once: which ids are held, which are spent, and each session's epoch.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::Duration;

use posel_proto::Ticket;
use tonic::Status;

use crate::execution::Execution;

const MAX_HELD: usize = 16_384;
/// At least this many of the latest tombstones, and of the latest sessions' epochs, are remembered.
const REMEMBERED: usize = 28_000;
const RESULT_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Why a request started nothing.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the worker has restarted since this call was prepared")]
    OtherIncarnation,
    #[error("the session has been taken over by another controller")]
    StaleEpoch,
    #[error("this call has already been acknowledged or cancelled")]
    Tombstone,
    #[error("the worker does not know this call")]
    Unknown,
    #[error("a ticket with epoch zero starts no work")]
    NoEpoch,
    #[error("the worker already holds {MAX_HELD} jobs and results")]
    Full,
    #[error("the worker is retiring")]
    Retiring,
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::OtherIncarnation => Self::failed_precondition,
            Refusal::StaleEpoch => Self::aborted,
            Refusal::Tombstone => Self::already_exists,
            Refusal::Unknown => Self::not_found,
            Refusal::NoEpoch => Self::invalid_argument,
            Refusal::Full => Self::resource_exhausted,
            Refusal::Retiring => Self::unavailable,
        };
        status(refusal.to_string())
    }
}

/// Session and call.
pub type Id = (String, String);

pub fn id_of(ticket: &Ticket) -> Id {
    (ticket.session.clone(), ticket.call.clone())
}

pub struct Table {
    incarnation: String,
    held: HashMap<Id, Held>,
    tombstones: Recent<()>,
    epochs: Recent<u64>,
}

struct Held {
    execution: Arc<Execution>,
    acknowledged: bool,
}

impl Table {
    pub fn new(incarnation: String) -> Self {
        Self { incarnation, held: HashMap::new(), tombstones: Recent::default(), epochs: Recent::default() }
    }

    /// Checks a ticket, and raises its session's epoch.
    pub fn admit(&mut self, ticket: &Ticket) -> Result<(), Refusal> {
        if ticket.incarnation != self.incarnation {
            return Err(Refusal::OtherIncarnation);
        }
        if ticket.epoch == 0 {
            return Ok(());
        }
        if self.epochs.get(&ticket.session).is_some_and(|seen| ticket.epoch < seen) {
            return Err(Refusal::StaleEpoch);
        }
        self.epochs.insert(&ticket.session, ticket.epoch);
        Ok(())
    }

    pub fn get(&self, id: &Id) -> Result<Arc<Execution>, Refusal> {
        match self.held.get(id) {
            Some(held) => Ok(held.execution.clone()),
            None if self.tombstones.get(id).is_some() => Err(Refusal::Tombstone),
            None => Err(Refusal::Unknown),
        }
    }

    pub fn insert(&mut self, id: Id, execution: Arc<Execution>) -> Result<(), Refusal> {
        if self.held.len() >= MAX_HELD {
            return Err(Refusal::Full);
        }
        self.held.insert(id, Held { execution, acknowledged: false });
        Ok(())
    }

    /// A batch spans sessions, so one refusal does not hold up the others.
    pub fn acknowledge(&mut self, tickets: &[Ticket]) -> Result<(), Refusal> {
        let mut outcome = Ok(());
        for ticket in tickets {
            match self.admit(ticket) {
                Ok(()) => self.release(&id_of(ticket)),
                Err(refusal) => outcome = Err(refusal),
            }
        }
        outcome
    }

    /// Makes an id a tombstone, at once or when nothing of it is left running.
    pub fn release(&mut self, id: &Id) {
        match self.held.get_mut(id) {
            Some(held) => {
                held.acknowledged = true;
                self.settle(id);
            }
            None => self.tombstones.insert(id, ()),
        }
    }

    /// Drops an execution if it is both acknowledged and drained.
    pub fn settle(&mut self, id: &Id) {
        if self.held.get(id).is_some_and(|held| held.acknowledged && held.execution.progress().is_drained()) {
            self.held.remove(id);
            self.tombstones.insert(id, ());
        }
    }

    /// Releases results that nobody has come for.
    pub fn expire(&mut self) {
        let is_old =
            |held: &Held| held.execution.progress().drained_at.is_some_and(|at| at.elapsed() > RESULT_LIFETIME);
        let old: Vec<Id> = self.held.iter().filter(|(_, held)| is_old(held)).map(|(id, _)| id.clone()).collect();
        old.iter().for_each(|id| self.release(id));
    }

    pub fn executions(&self) -> impl Iterator<Item = &Arc<Execution>> {
        self.held.values().map(|held| &held.execution)
    }
}

/// A map that forgets its older half when it is full. It keeps keyed hashes, so a key's length costs nothing.
#[derive(Default)]
struct Recent<V> {
    hasher: RandomState,
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V: Copy> Recent<V> {
    fn get(&self, key: impl Hash) -> Option<V> {
        let key = self.hasher.hash_one(key);
        self.young.get(&key).or_else(|| self.old.get(&key)).copied()
    }

    fn insert(&mut self, key: impl Hash, value: V) {
        if self.young.len() >= REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(self.hasher.hash_one(key), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_keys_are_remembered_in_bounded_space() {
        let mut recent = Recent::default();
        let last = 3 * REMEMBERED + 1;
        (0..last).for_each(|key| recent.insert(key, key));
        assert!((last - REMEMBERED..last).all(|key| recent.get(key) == Some(key)));
        assert!(recent.young.len() + recent.old.len() <= 2 * REMEMBERED);
    }
}
