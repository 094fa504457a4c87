//! One sub-agent, from the queue to its end in its parent's journal.
//!
//! Its id follows from the call and its place in it, so a resumed call finds its journal: one that has ended is only
//! read, and one that has not is taken over and goes on.

use std::{collections::HashMap, sync::Arc};

use posel_store::{JobFilter, SessionRow};

use super::brief::Brief;
use crate::{
    RequestError,
    door::Call,
    fleet,
    guard::Siblings,
    jobs,
    journal::{
        Actor, ChildEnd, ChildFacts, Ending, Event, Item, JournalError, Lineage, Live, Outcome, Relayed, Status, View,
    },
    session::{Opened, Parent},
};

pub struct Child<'a> {
    pub call: &'a Call,
    pub index: usize,
    pub brief: Brief<'a>,
    pub siblings: Option<Arc<Siblings>>,
}

impl Child<'_> {
    /// Takes it as far as it has not come yet.
    pub async fn finish(self) -> Result<(), JournalError> {
        let (parent, call) = (&self.call.session, self.call.position);
        if parent.journal.view().calls.get(&call).is_some_and(|call| call.children.contains_key(&self.index)) {
            return Ok(());
        }
        let slots = parent.child_slots();
        let _slot = self.call.cancel.run_until_cancelled(slots.acquire()).await;

        let above = parent.setup.subagent.as_ref().map(|subagent| subagent.lineage.name.clone() + Lineage::SEPARATOR);
        let child = Lineage {
            session: SessionRow::child_id(&parent.id, call, self.index),
            name: above.unwrap_or_default() + &self.brief.name,
            depth: parent.depth() + 1,
        };
        let view = match self.call.resumed {
            true => View::load(&parent.controller.store, &child.session).await?,
            false => View::default(),
        };
        let mut end = self.reach_end(child, view).await?;
        if end.ending.status == Status::Cancelled && self.call.cancel.is_cancelled() {
            end.ending.error = "its parent was stopped".to_owned();
        }
        self.settle_jobs(&mut end).await.map_err(|error| JournalError::Store(error.to_string()))?;
        parent.journal.record(Actor::Posel, Event::ChildEnded(Box::new(end)));
        Ok(())
    }

    async fn reach_end(&self, child: Lineage, view: View) -> Result<ChildEnd, JournalError> {
        let parent = &self.call.session;
        let cancelled = self.call.cancel.is_cancelled().then(Ending::cancelled);
        // One that has begun is opened whatever else, since it may have commands to kill.
        let unstarted = (view.position() == 0).then(|| cancelled.or_else(|| parent.out_of_tree_tokens())).flatten();
        if let Some(ending) = view.ending.clone().or(unstarted) {
            return Ok(self.end(child, &view, ending));
        }
        let title = parent.snapshot.title(self.brief.goal());
        parent.journal.record(Actor::Posel, Event::ChildStarted { child: child.clone(), title: title.clone() });
        // A parent that was taken over learns it here, before it can take a child from the new holder.
        parent.journal.sync().await?;

        let before = self.end(child.clone(), &view, Ending::cancelled());
        let failed = |error: String| ChildEnd { ending: Ending::because(Status::Failed, error), ..before };
        let (mut setup, amendments) = match self.brief.setup(parent, child.clone()) {
            Ok(narrowed) => narrowed,
            Err(error) => return Ok(failed(error)),
        };
        setup.title = title;
        let link =
            Parent { session: parent.clone(), operator: self.call.operator.clone(), siblings: self.siblings.clone() };
        match parent.controller.open_subagent(link, &child.session, setup, amendments, view).await {
            Ok(opened) => self.follow(child, opened).await,
            Err(error) => Ok(failed(error.to_string())),
        }
    }

    /// Runs it, and shows its parent's clients what it does.
    async fn follow(&self, child: Lineage, opened: Opened) -> Result<ChildEnd, JournalError> {
        let (parent, session) = (&self.call.session, opened.session.clone());
        let _adopted = parent.adopt(&session);
        let (mut items, source) = (opened.run(), Arc::new(child.clone()));
        let relay = |item| parent.journal.relay(Arc::new(Relayed { source: source.clone(), item }));
        let followed = async {
            loop {
                let item = tokio::select! {
                    biased;
                    Some(item) = items.next() => item,
                    error = session.journal.broken() => return Err(error),
                };
                match &item {
                    Item::Entry(entry) => {
                        session.journal.durable(entry.position).await?;
                        match &entry.event {
                            Event::Ended(ending) => return Ok(ending.clone()),
                            Event::Started(_) => {}
                            _ => relay(item),
                        }
                    }
                    Item::Live(Live::Progress(_)) => relay(item),
                    // The words and output of a hundred sub-agents are for whoever attaches to one.
                    Item::Live(_) => {}
                    Item::Relayed(deeper) => parent.journal.relay(deeper.clone()),
                }
            }
        };
        let ending = match followed.await {
            Ok(ending) => Ending { answer: parent.masker().display(&ending.answer).into_owned(), ..ending },
            // Another process has taken this one alone, which it may do only to cancel it.
            Err(JournalError::TakenOver) if parent.controller.store.holds(&parent.journal.lease).await? => {
                Ending::cancelled()
            }
            Err(error) => return Err(error),
        };
        // A tree's own containers are released with its root, which must know of them.
        let used: Vec<_> = session.journal.view().targets.values().cloned().collect();
        parent.record_targets(&session.revealed(used.into_iter().filter(|target| fleet::is_disposable(target))));
        Ok(self.end(child, &session.journal.view(), ending))
    }

    fn end(&self, child: Lineage, view: &View, ending: Ending) -> ChildEnd {
        let reports = view.calls.values().flat_map(|call| &call.reports);
        let last_outcomes: HashMap<_, _> = reports.map(|(target, report)| (target, report.outcome)).collect();
        let facts = ChildFacts {
            model: view.setup.model_name.clone(),
            replies: view.entries.iter().filter(|entry| matches!(entry.event, Event::Reply(_))).count(),
            duration_ms: u64::try_from(view.running_time().as_millis()).unwrap_or(u64::MAX),
            verified: ending.status == Status::Completed && !view.setup.verify.is_empty(),
            lost_contact: last_outcomes.values().any(|last| matches!(last, Outcome::Unreachable | Outcome::Unknown)),
            running_jobs: 0,
        };
        ChildEnd { call: self.call.position, index: self.index, child, ending, usage: view.usage, facts }
    }

    /// One that was stopped leaves nothing running. The jobs of the others pass to the parent.
    async fn settle_jobs(&self, end: &mut ChildEnd) -> Result<(), RequestError> {
        let controller = &self.call.session.controller;
        let mut jobs = jobs::list(controller, JobFilter::Session(&end.child.session)).await?;
        if matches!(end.ending.status, Status::Cancelled | Status::TimedOut) {
            jobs.retain(jobs::Job::may_be_running);
            jobs = jobs::kill(controller, jobs).await?;
        }
        end.facts.running_jobs = jobs.iter().filter(|job| job.may_be_running()).count();
        Ok(())
    }
}
