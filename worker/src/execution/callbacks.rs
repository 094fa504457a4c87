//! Questions from an execution's processes to the controller.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use posel_proto::callback::Question;
use posel_proto::callback_answer::Answer;
use posel_proto::{Askpass, Callback, CallbackAnswer};
use tokio::sync::oneshot;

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
}

impl Callbacks {
    /// The first unanswered question after an id.
    pub fn after(&self, id: u64) -> Option<Callback> {
        let (id, (question, _)) = self.open.range(id + 1..).find(|(_, (_, asker))| !asker.is_closed())?;
        Some(Callback { id: *id, question: Some(question.clone()) })
    }
}

/// Held by a follower that would pass questions on.
pub struct Listener(Arc<Execution>);

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.progress.send_modify(|progress| progress.callbacks.listeners -= 1);
    }
}

impl Execution {
    pub fn listen(self: &Arc<Self>) -> Listener {
        self.progress.send_modify(|progress| progress.callbacks.listeners += 1);
        Listener(self.clone())
    }

    pub fn answer(&self, CallbackAnswer { id, answer }: CallbackAnswer) {
        self.progress.send_modify(|progress| {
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
