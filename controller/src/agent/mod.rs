//! The agent loop. It knows a model, the journal and the door, and keeps no state that the journal lacks.

mod briefing;
mod calls;
mod compaction;
mod context;
mod ending;
mod streaming;
mod summary;

use std::sync::Arc;

use posel_model::{Message, Model, ModelError, Reply};

pub use self::{
    briefing::{bearings, briefing, tell_of_changes},
    calls::wind_down,
};
use self::{context::Context, streaming::Streaming};
use crate::{
    RequestError,
    jobs::Watchers,
    journal::{Actor, Ending, Event, JournalError, Setup, Status},
    session::Session,
    snapshot::Snapshot,
};

/// How often the history is compacted for one request that the server finds too long.
const OVERFLOW_TRIES: u32 = 3;
const OUT_OF_TURNS: &str = "[Posel] You have no turns left. Say briefly what is done, and what is not.";

pub struct Agent {
    model: Arc<Model>,
    /// In tokens. It shrinks if the server turns out to take less.
    window: u64,
    /// The operator has asked for a summary, and for nothing else.
    only_compacts: bool,
}

impl Agent {
    pub fn new(snapshot: &Snapshot, setup: &Setup, only_compacts: bool) -> Result<Self, RequestError> {
        let model = snapshot.model(setup)?;
        Ok(Self { window: model.context_length(), model, only_compacts })
    }

    pub fn model_name(&self) -> &str {
        self.model.name()
    }

    pub fn described(&self) -> posel_telemetry::Model<'_> {
        self.model.described()
    }

    pub async fn run(mut self, session: &Arc<Session>) -> Result<Ending, JournalError> {
        self.model.notices.iter().for_each(|notice| session.progress(notice));
        let watches: Vec<_> = session.journal.view().watches.values().cloned().collect();
        watches.into_iter().for_each(|watch| Watchers::start(session, watch));
        let max_turns = session.setup.max_turns.unwrap_or(session.config().agent.max_turns);
        let mut context = Context::new(session);
        let mut failures = calls::Failures::default();
        loop {
            let results = calls::finish(session, self.window).await?;
            if session.halt.is_cancelled() {
                return Ok(Ending::cancelled());
            }
            if self.only_compacts {
                let done = session.halt.run_until_cancelled(compaction::compact_all(
                    session,
                    context,
                    &self.model,
                    self.window,
                ));
                return Ok(done.await.map_or_else(Ending::cancelled, |()| Ending::completed(String::new())));
            }
            if let Some(why) = failures.repeated(session, &results) {
                return Ok(Ending::because(Status::Failed, why));
            }
            deliver_notices(session);
            if !session.journal.view().unread {
                match ending::conclude(session).await? {
                    Some(ending) => return Ok(ending),
                    None => continue,
                }
            }
            if let Some(ending) = session.is_subagent().then(|| session.out_of_tree_tokens()).flatten() {
                return Ok(ending);
            }
            if session.journal.view().turns >= max_turns {
                let account = session.halt.run_until_cancelled(self.account(session, context)).await;
                let ending =
                    Ending::because(Status::OutOfBudget, format!("the budget of {max_turns} turns is used up"));
                return Ok(Ending { answer: account.flatten().unwrap_or_default(), ..ending });
            }
            match session.halt.run_until_cancelled(self.ask(session, &mut context)).await {
                Some(Ok(reply)) => ending::record_reply(session, reply),
                Some(Err(error)) => return Ok(Ending::because(Status::Failed, error)),
                None => return Ok(Ending::cancelled()),
            }
        }
    }

    /// Gets the model's next reply, compacting the history where it would not fit.
    async fn ask(&mut self, session: &Session, context: &mut Context) -> Result<Reply, ModelError> {
        context.catch_up(session);
        if compaction::is_due(session, context, self.window) {
            compaction::compact(session, context, &self.model, self.window).await;
        }
        let mut overflows = 0;
        loop {
            let mut streaming = Streaming::new(session);
            let reply = self.model.complete(&mut context.conversation, |progress| streaming.show(progress)).await;
            streaming.finish();
            match reply {
                Err(ModelError::ContextOverflow { limit, .. })
                    if overflows < OVERFLOW_TRIES && session.config().compression.enabled =>
                {
                    overflows += 1;
                    let refused = context.conversation.estimated_tokens();
                    self.window = limit.unwrap_or(u64::MAX).min(self.window).min(refused - refused / 4);
                    if !compaction::compact(session, context, &self.model, self.window).await {
                        return reply;
                    }
                }
                reply => return reply,
            }
        }
    }

    /// Asks how far the work has come. It is not journalled as a reply, so a resume carries on with the work.
    async fn account(&self, session: &Session, mut context: Context) -> Option<String> {
        context.catch_up(session);
        context.conversation.push(Message::User { text: OUT_OF_TURNS.to_owned() });
        context.conversation.forbid_tools_once();
        let reply = self.model.complete(&mut context.conversation, |_| {}).await.ok()?;
        session.journal.record(Actor::Model, Event::Spent(reply.usage));
        Some(session.masker().mask(&reply.text).into_owned())
    }
}

fn deliver_notices(session: &Session) {
    for notice in session.watchers.take() {
        session.journal.record(Actor::Posel, Event::Notice(notice));
    }
}
