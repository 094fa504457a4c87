//! Questions from a session to its operator.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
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
    journal::{Actor, Answer, Decision, Entry, Event, Prompt, PromptKind, reveal},
};

/// Time for a run that was taken over to come to the questions that were open.
const INHERITANCE: Duration = Duration::from_secs(15);

/// By journal position.
#[derive(Default)]
pub struct Prompts {
    open: Mutex<BTreeMap<u64, oneshot::Sender<Delivery>>>,
    /// Those of them that another controller put, and that this run has not come to yet.
    inherited: Mutex<BTreeMap<u64, oneshot::Receiver<Delivery>>>,
}

/// An answer, and whom to tell once it is recorded.
type Delivery = (Answered, oneshot::Sender<()>);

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
    receipt: Option<oneshot::Sender<()>>,
}

impl<'a> Open<'a> {
    fn new(root: &'a Session, position: u64) -> Self {
        Self { root, position, kept: Answered::no("the question was withdrawn"), receipt: None }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.root.prompts.open.lock().remove(&self.position);
        let event = Event::Answer { prompt: self.position, answer: self.kept.answer.clone() };
        self.root.journal.record(self.kept.by.clone(), event);
        self.receipt.take().map(|receipt| receipt.send(()));
    }
}

impl Session {
    /// Asks, and waits. With nobody to ask the answer is no, except that a detached session's approvals wait.
    /// A sub-agent asks its root's operator.
    pub async fn ask(&self, mut prompt: Prompt) -> Answered {
        let (root, kind) = (self.root(), prompt.kind);
        let waits = root.setup.detached && kind == PromptKind::Approval;
        if !waits && !root.is_attended() {
            return Answered::no("nobody is there to ask");
        }
        if let Some(subagent) = &self.setup.subagent {
            prompt.text = format!("sub-agent {}: {}", subagent.lineage.name, prompt.text);
        }
        let (position, answer) = root.claim_inherited(&prompt).unwrap_or_else(|| {
            let ((sender, answer), mut waiting) = (oneshot::channel(), root.prompts.open.lock());
            let position = root.journal.record(Actor::Posel, Event::Prompt(prompt));
            waiting.insert(position, sender);
            (position, answer)
        });
        let mut open = Open::new(root, position);
        let answered = tokio::select! {
            Ok((answered, receipt)) = answer => {
                open.receipt = Some(receipt);
                answered
            }
            () = self.halt.cancelled() => Answered::no("the session was cancelled"),
            reason = root.given_up(kind), if !waits => Answered::no(reason),
        };
        open.kept = Answered { by: answered.by.clone(), answer: answered.answer.clone() };
        if kind == PromptKind::Secret {
            open.kept.answer.text.clear();
        }
        answered
    }

    /// Whether somebody is there to answer, or is on the way back.
    pub fn is_attended(&self) -> bool {
        self.journal.attendant().is_some() || self.tether.awaits_operator()
    }

    async fn given_up(&self, kind: PromptKind) -> &'static str {
        let deserted = async {
            self.tether.operator_given_up().await;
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
        let open: Vec<_> = self.prompts.open.lock().keys().copied().collect();
        let view = self.journal.view();
        let entries = open.into_iter().filter_map(|position| view.after(position - 1).first());
        entries
            .filter(|entry| matches!(entry.event, Event::Prompt(Prompt { kind: PromptKind::Approval, .. })))
            .cloned()
            .collect()
    }

    /// Returns once the answer is durable.
    pub async fn answer(&self, prompt: u64, answered: Answered) -> Result<(), RequestError> {
        let (receipt, recorded) = oneshot::channel();
        drop(self.prompts.open.lock().remove(&prompt).map(|waiting| waiting.send((answered, receipt))));
        tokio::select! {
            biased;
            recorded = recorded => if recorded.is_ok() {
                return Ok(self.journal.sync().await?);
            },
            _ = self.journal.broken() => {}
        }
        if self.journal.view().ending.is_none() {
            self.journal.check()?;
        }
        Err(self.no_such_question(prompt))
    }

    pub fn no_such_question(&self, prompt: u64) -> RequestError {
        RequestError::NotFound(format!("session {} has no open question {prompt}", self.id))
    }

    /// Keeps the questions of an interrupted run open under their numbers, which people may have in hand.
    pub(super) fn inherit_prompts(&self) {
        let unanswered = self.journal.view().unanswered.clone();
        for position in unanswered {
            let (sender, answer) = oneshot::channel();
            self.prompts.open.lock().insert(position, sender);
            self.prompts.inherited.lock().insert(position, answer);
        }
    }

    /// Only the very same question will do, since its answer may have been given already.
    fn claim_inherited(&self, asked: &Prompt) -> Option<(u64, oneshot::Receiver<Delivery>)> {
        let is_same = |position: &u64| {
            let entry = self.journal.view().after(position - 1).first().cloned();
            let Some(Entry { event: Event::Prompt(put), .. }) = entry.as_deref() else { return false };
            let mut put = put.clone();
            let texts = [&mut put.text, &mut put.detail].into_iter().chain(&mut put.choices);
            texts.into_iter().all(|text| reveal(self.masker(), text).is_ok()) && put == *asked
        };
        let mut inherited = self.prompts.inherited.lock();
        let position = inherited.keys().copied().find(is_same)?;
        inherited.remove_entry(&position)
    }

    pub(super) fn withdraw_inherited(&self) {
        let inherited = std::mem::take(&mut *self.prompts.inherited.lock());
        inherited.into_keys().for_each(|position| drop(Open::new(self, position)));
    }

    pub(super) async fn withdraw_inherited_in_time(&self) -> Infallible {
        if !self.prompts.inherited.lock().is_empty() {
            tokio::time::sleep(INHERITANCE).await;
            self.withdraw_inherited();
        }
        pending().await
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
        self.session.upgrade().is_some_and(|session| session.is_attended())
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
