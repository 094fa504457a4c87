//! One question for all the sub-agents of a `for_each` that make the same call.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use posel_inventory::Target;

use super::consent::selector;
use crate::{
    journal::Decision,
    session::{Answered, Session},
};

pub struct Siblings {
    /// All their targets, as the question shows them.
    pub(super) targets: String,
    answers: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Shared>>>>>,
}

struct Shared {
    answered: Answered,
    /// It is good for one call by each of these sessions.
    used_by: HashSet<String>,
}

impl Siblings {
    pub fn on(targets: &[Arc<Target>]) -> Self {
        Self { targets: selector(targets), answers: Mutex::default() }
    }

    /// The answer that a sibling got about `call`, or is waiting for; else the answer to `ask`.
    pub(super) async fn share(&self, session: &Session, call: String, ask: impl Future<Output = Answered>) -> Answered {
        let slot = self.answers.lock().entry(call).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(Shared { answered, used_by }) = &mut *slot
            && used_by.insert(session.id.clone())
        {
            return answered.clone();
        }
        let answered = ask.await;
        // One that was stopped has no answer for the others.
        if !session.halt.is_cancelled() {
            let mut shared = answered.clone();
            // The asker stores the rule for all.
            if shared.answer.decision == Decision::Always {
                shared.answer.decision = Decision::Session;
            }
            *slot = Some(Shared { answered: shared, used_by: [session.id.clone()].into() });
        }
        answered
    }
}
