//! Turns what many hosts want to ask at about the same time into one question.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

use crate::Operator;

/// A question is asked once no host has joined it for this long.
const QUIET: Duration = Duration::from_millis(200);
/// How much longer it waits while other hosts are still being reached. They may be dead.
const PATIENCE: Duration = Duration::from_secs(2);

/// Counts the connections that have not yet got far enough to know whether they have a question.
#[derive(Default)]
pub(super) struct Expected(Arc<()>);

impl Expected {
    /// Counts one more, until the result is dropped.
    pub fn one_more(&self) -> Self {
        Self(self.0.clone())
    }

    fn any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// The operator's address, and a topic.
type Audience = (usize, String);

/// Questions that hosts can still join.
pub(super) struct Gathering<A>(Mutex<HashMap<Audience, Weak<Question<A>>>>);

struct Question<A> {
    subjects: Mutex<BTreeSet<String>>,
    answer: OnceCell<A>,
}

impl<A> Default for Gathering<A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<A: Clone> Gathering<A> {
    /// Returns the answer to a question that named `subject`. One of those who join it calls `ask` with them all.
    pub async fn join<F: Future<Output = A>>(
        &self,
        operator: &Arc<dyn Operator>,
        topic: &str,
        subject: String,
        expected: &Expected,
        ask: impl FnOnce(Vec<String>) -> F,
    ) -> A {
        let audience = (Arc::as_ptr(operator).addr(), topic.to_owned());
        let question = {
            let mut open = self.0.lock();
            let question = open.get(&audience).and_then(Weak::upgrade).unwrap_or_else(|| {
                let question = Arc::new(Question { subjects: Mutex::default(), answer: OnceCell::new() });
                open.insert(audience, Arc::downgrade(&question));
                question
            });
            question.subjects.lock().insert(subject);
            question
        };
        let asking = || async {
            question.wait_for_quiet(expected).await;
            self.0.lock().retain(|_, open| open.strong_count() > 0 && open.as_ptr() != Arc::as_ptr(&question));
            let subjects = question.subjects.lock().iter().cloned().collect();
            ask(subjects).await
        };
        question.answer.get_or_init(asking).await.clone()
    }
}

impl<A> Question<A> {
    async fn wait_for_quiet(&self, expected: &Expected) {
        let mut last_arrival = Instant::now();
        loop {
            let before = self.subjects.lock().len();
            sleep(QUIET).await;
            if self.subjects.lock().len() > before {
                last_arrival = Instant::now();
            } else if !expected.any() || last_arrival.elapsed() > PATIENCE {
                return;
            }
        }
    }
}
