//! One run of a session, from its opening to its end.

use std::{collections::hash_map::Entry, sync::Arc};

use futures::FutureExt;

use super::Session;
use crate::{
    agent::{self, Agent},
    door::{self, Request},
    fleet,
    journal::{Actor, CallOrigin, Ending, Event, JournalError, Kind, Status, Subscription},
    recall,
};

/// A session that has been checked and is ready to run. Until it does, nothing of it is stored.
pub struct Opened {
    pub session: Arc<Session>,
    /// Where this run's events begin.
    pub after: u64,
    pub(super) interactive: bool,
    pub(super) agent: Option<Agent>,
    /// About an agent's tools.
    pub(super) warnings: Vec<String>,
}

impl Opened {
    /// Runs the session in the background, and returns what its first client sees of it.
    pub fn run(self) -> Subscription {
        let Self { session, agent, warnings, .. } = self;
        let (outlet, subscription) = session.journal.subscribe(self.after, self.interactive);
        session.owner.get_or_init(|| outlet);
        let controller = session.controller.clone();
        if let Some(previous) = controller.live.lock().insert(session.id.clone(), session.clone()) {
            previous.journal.fail(JournalError::TakenOver);
        }
        for warning in warnings.iter().chain(session.inventory.notices()).filter(|_| !session.is_subagent()) {
            session.progress(warning);
        }
        controller.tasks.spawn(async move {
            // One task, with the session polled first: all that it records before it waits shares a commit.
            let result = tokio::select! {
                biased;
                result = session.drive_observed(agent) => result,
                () = session.journal.write(&session.controller.store) => Err(session.journal.broken().await),
                error = session.journal.broken() => Err(error),
            };
            session.journal.fail(result.err().unwrap_or(JournalError::Stopping));
            if let Entry::Occupied(live) = session.controller.live.lock().entry(session.id.clone())
                && Arc::ptr_eq(live.get(), &session)
            {
                live.remove();
            }
            // Not `result`: a client that has seen the end may close the controller before `drive` returns.
            let ended = session.journal.view().ending.is_some();
            let is_over = ended && session.journal.sync().await.is_ok() && !session.goes_on().await;
            session.watchers.stop();
            if !session.is_followed() {
                session.controller.browsers.close(&session).await;
            }
            if is_over && !session.is_subagent() {
                fleet::acknowledge_again(&session).await;
                fleet::release_ad_hoc(&session).await;
                recall::after_session(&session).await;
            }
        });
        subscription
    }
}

impl Session {
    pub(super) async fn drive(self: &Arc<Self>, agent: Option<Agent>) -> Result<(), JournalError> {
        let work = async {
            match (self.setup.kind, agent) {
                (Kind::Agent, Some(agent)) => self.in_time(agent.run(self)).await,
                (Kind::Agent, None) => agent::wind_down(self).await,
                (Kind::Hosted, _) => self.host().await,
                _ => self.carry_out_request().boxed().await,
            }
        };
        let ending = tokio::select! {
            biased;
            never = fleet::hold_machines(self) => match never {},
            ending = work => ending?,
            never = self.withdraw_inherited_in_time() => match never {},
        };
        self.withdraw_inherited();
        self.journal.record(Actor::Posel, Event::Ended(ending));
        self.journal.sync().await
    }

    async fn carry_out_request(self: &Arc<Self>) -> Result<Ending, JournalError> {
        let (tool, arguments) = self.journal.view().request.clone().unwrap_or_default();
        let request = Request { origin: CallOrigin::Operator, tool, arguments, truncated: false };
        let end = door::pass(self, request, self.config().tool_output.max_bytes).await?;
        Ok(match end.failed {
            false => Ending::completed(String::new()),
            true if self.halt.is_cancelled() => Ending::cancelled(),
            true => Ending::because(Status::Failed, door::error_of(&end.result)),
        })
    }
}
