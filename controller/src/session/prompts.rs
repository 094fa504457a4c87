//! Questions from a session to its operator.

use std::{
    collections::{BTreeMap, HashSet},
    future::pending,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use posel_backend::Operator;
use tokio::sync::oneshot;

use super::Session;
use crate::{
    RequestError,
    journal::{Actor, Answer, Decision, Entry, Event, Prompt, PromptKind},
};

/// The open questions, by journal position.
#[derive(Default)]
pub struct Prompts(Mutex<BTreeMap<u64, oneshot::Sender<Answered>>>);

#[derive(Clone)]
pub struct Answered {
    pub by: Actor,
    pub answer: Answer,
}

impl Answered {
    fn no(reason: &str) -> Self {
        Self { by: Actor::Posel, answer: Answer { decision: Decision::No, text: reason.to_owned() } }
    }

    pub fn is_yes(&self) -> bool {
        self.answer.decision != Decision::No
    }
}

/// A question in the root's journal. Dropping it records its answer, or that it was withdrawn.
struct Open<'a> {
    root: &'a Session,
    position: u64,
    kept: Answered,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.root.prompts.0.lock().remove(&self.position);
        let event = Event::Answer { prompt: self.position, answer: self.kept.answer.clone() };
        self.root.journal.record(self.kept.by.clone(), event);
    }
}

impl Session {
    /// Asks, and waits. With nobody to ask the answer is no, except that a detached session's approvals wait.
    /// A sub-agent asks its root's operator.
    pub async fn ask(&self, mut prompt: Prompt) -> Answered {
        let (root, kind) = (self.root(), prompt.kind);
        let waits = root.setup.detached && kind == PromptKind::Approval;
        if !waits && root.journal.attendant().is_none() {
            return Answered::no("nobody is there to ask");
        }
        if let Some(subagent) = &self.setup.subagent {
            prompt.text = format!("sub-agent {}: {}", subagent.lineage.name, prompt.text);
        }
        let (sender, answer) = oneshot::channel();
        let mut open = {
            let mut waiting = root.prompts.0.lock();
            let position = root.journal.record(Actor::Posel, Event::Prompt(prompt));
            waiting.insert(position, sender);
            Open { root, position, kept: Answered::no("the question was withdrawn") }
        };
        let answered = tokio::select! {
            Ok(answered) = answer => answered,
            () = self.halt.cancelled() => Answered::no("the session was cancelled"),
            reason = root.given_up(kind), if !waits => Answered::no(reason),
        };
        open.kept = Answered { by: answered.by.clone(), answer: answered.answer.clone() };
        if kind == PromptKind::Secret {
            open.kept.answer.text.clear();
        }
        answered
    }

    async fn given_up(&self, kind: PromptKind) -> &'static str {
        let deserted = async {
            while let Some(attendant) = self.journal.attendant() {
                attendant.gone().await;
            }
        };
        let timeout = async {
            let config = self.config();
            match if kind == PromptKind::Question { config.agent.clarify_timeout } else { config.approvals.timeout } {
                0 => pending().await,
                seconds => tokio::time::sleep(Duration::from_secs(seconds)).await,
            }
        };
        tokio::select! {
            () = deserted => "the operator left without answering",
            () = timeout => "nobody answered in time",
        }
    }

    /// The entries of the approvals that wait for an answer.
    pub fn open_approvals(&self) -> Vec<Arc<Entry>> {
        let open: Vec<_> = self.prompts.0.lock().keys().copied().collect();
        let view = self.journal.view();
        let entries = open.into_iter().filter_map(|position| view.after(position - 1).first());
        entries
            .filter(|entry| matches!(entry.event, Event::Prompt(Prompt { kind: PromptKind::Approval, .. })))
            .cloned()
            .collect()
    }

    pub fn answer(&self, prompt: u64, answered: Answered) -> Result<(), RequestError> {
        let sent = self.prompts.0.lock().remove(&prompt).and_then(|waiting| waiting.send(answered).ok());
        sent.ok_or_else(|| RequestError::NotFound(format!("session {} has no open question {prompt}", self.id)))
    }

    /// The session as back ends see it. Questions that come through one of these are asked together.
    pub fn operator(self: &Arc<Self>) -> Arc<dyn Operator> {
        match &self.tree.parent {
            Some(parent) => parent.operator.clone(),
            None => Arc::new(SessionOperator { session: Arc::downgrade(self), told: Mutex::default() }),
        }
    }
}

struct SessionOperator {
    /// Weak, because a kept link outlives the session that first dialled it.
    session: std::sync::Weak<Session>,
    /// What many targets report alike is shown once.
    told: Mutex<HashSet<String>>,
}

impl SessionOperator {
    async fn ask(&self, kind: PromptKind, text: &str, detail: &str) -> Option<String> {
        let (text, detail) = (text.to_owned(), detail.to_owned());
        let prompt = Prompt { kind, text, detail, targets: String::new(), choices: Vec::new() };
        let answered = self.session.upgrade()?.ask(prompt).await;
        answered.is_yes().then_some(answered.answer.text)
    }
}

#[async_trait]
impl Operator for SessionOperator {
    fn attended(&self) -> bool {
        self.session.upgrade().is_some_and(|session| session.journal.attendant().is_some())
    }

    async fn confirm(&self, question: &str, detail: &str) -> bool {
        self.ask(PromptKind::Confirm, question, detail).await.is_some()
    }

    async fn secret(&self, question: &str) -> Option<String> {
        self.ask(PromptKind::Secret, question, "").await
    }

    fn progress(&self, text: &str) {
        if let Some(session) = self.session.upgrade().filter(|_| self.told.lock().insert(text.to_owned())) {
            session.progress(text);
        }
    }
}
