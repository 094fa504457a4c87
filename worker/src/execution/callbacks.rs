//! Questions from an execution's processes to the controller.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use posel_proto::callback::Question;
use posel_proto::callback_answer::Answer;
use posel_proto::{Askpass, Callback, CallbackAnswer, CallbackHold};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Execution;

/// How long sudo's question waits with nobody attached, which is enough for a cut link to be made again.
const UNATTENDED_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Callbacks {
    open: BTreeMap<u64, (Question, oneshot::Sender<Answer>)>,
    last_id: u64,
    listeners: usize,
    /// Each sudo that has been given an answer, and its prompt: a second factor has another.
    answered: HashSet<(u32, String)>,
    /// The last answer, for killing what sudo started.
    password: Option<String>,
    /// The questions that stop the clock, since when it stands, and for how long it stood before.
    held: HashSet<u64>,
    held_since: Option<Instant>,
    held_for: Duration,
}

impl Callbacks {
    /// The first unanswered question after an id.
    pub fn after(&self, id: u64) -> Option<Callback> {
        let (id, (question, _)) = self.open.range(id + 1..).find(|(_, (_, asker))| !asker.is_closed())?;
        Some(Callback { id: *id, question: Some(question.clone()) })
    }

    fn change_holds(&mut self, change: impl FnOnce(&mut HashSet<u64>)) {
        change(&mut self.held);
        self.held_for += self.held_since.map(|since| since.elapsed()).unwrap_or_default();
        self.held_since = (!self.held.is_empty()).then(Instant::now);
    }
}

/// Held by a follower that would pass questions on.
pub struct Listener(Arc<Execution>);

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.progress.send_modify(|progress| {
            progress.callbacks.listeners -= 1;
            if progress.callbacks.listeners == 0 {
                progress.callbacks.change_holds(HashSet::clear);
            }
        });
    }
}

impl Execution {
    pub fn listen(self: &Arc<Self>) -> Listener {
        self.progress.send_modify(|progress| progress.callbacks.listeners += 1);
        Listener(self.clone())
    }

    pub fn hold(&self, CallbackHold { id, held }: CallbackHold) {
        self.progress.send_modify(|progress| {
            let callbacks = &mut progress.callbacks;
            let held = held && callbacks.listeners > 0 && callbacks.open.contains_key(&id);
            callbacks.change_holds(|ids| _ = if held { ids.insert(id) } else { ids.remove(&id) });
        });
    }

    /// Waits for `timeout`, not counting the time during which a question is held.
    pub async fn time_is_up(&self, timeout: Duration) {
        let started = Instant::now();
        let left = || timeout.saturating_add(self.progress().callbacks.held_for).saturating_sub(started.elapsed());
        while !left().is_zero() {
            tokio::time::sleep(left()).await;
            self.until(|progress| progress.callbacks.held.is_empty()).await;
        }
    }

    pub fn answer(&self, CallbackAnswer { id, answer }: CallbackAnswer) {
        self.progress.send_modify(|progress| {
            progress.callbacks.change_holds(|ids| _ = ids.remove(&id));
            if let Some(((_, asker), answer)) = progress.callbacks.open.remove(&id).zip(answer) {
                let _ = asker.send(answer);
            }
        });
    }

    pub async fn ask_password(&self, sudo: u32, prompt: String) -> Answer {
        let asker = (sudo, prompt.clone());
        let refused = self.progress().callbacks.answered.contains(&asker);
        let answer = if self.progress().killing {
            // Nobody is made to type a password so that a timeout can take effect.
            let password = self.progress().callbacks.password.clone().filter(|_| !refused);
            password.map_or_else(|| Answer::Refusal("the command is being stopped".to_owned()), Answer::Text)
        } else {
            tokio::select! {
                answer = self.ask(Question::Askpass(Askpass { prompt, refused })) => answer,
                () = self.unattended() => Answer::Refusal("nobody is attached to this command to answer".to_owned()),
            }
        };
        self.progress.send_modify(|progress| {
            progress.callbacks.answered.insert(asker);
            match &answer {
                Answer::Text(password) => progress.callbacks.password = Some(password.clone()),
                Answer::Refusal(_) if refused => progress.callbacks.password = None,
                Answer::Refusal(_) => {}
            }
        });
        answer
    }

    pub async fn ask(&self, question: Question) -> Answer {
        let (asker, answer) = oneshot::channel();
        self.progress.send_modify(|progress| {
            let callbacks = &mut progress.callbacks;
            callbacks.open.retain(|_, (_, asker)| !asker.is_closed());
            callbacks.last_id += 1;
            callbacks.open.insert(callbacks.last_id, (question, asker));
        });
        answer.await.unwrap_or_else(|_| Answer::Refusal("no answer was given".to_owned()))
    }

    async fn unattended(&self) {
        loop {
            self.until(|progress| progress.callbacks.listeners == 0).await;
            let attended = self.until(|progress| progress.callbacks.listeners > 0);
            if tokio::time::timeout(UNATTENDED_PATIENCE, attended).await.is_err() {
                return;
            }
        }
    }
}
