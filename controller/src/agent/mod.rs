//! The agent loop. It knows a model, the journal and the door, and keeps no state that the journal lacks.

mod briefing;
mod calls;
mod compaction;
mod context;
mod streaming;

use std::{sync::Arc, time::Duration};

use posel_model::{Finish, Model, ModelError, Reply};

pub use self::{briefing::briefing, calls::wind_down};
use self::{context::Context, streaming::Streaming};
use crate::{
    RequestError,
    door::{self, Request},
    jobs::Watchers,
    journal::{Actor, CallOrigin, Ending, Event, JournalError, Notice, NoticeCause, Setup, Status},
    session::Session,
    snapshot::Snapshot,
    tools::{Builtin, Verify},
};

/// How often the history is compacted for one request that the server finds too long.
const OVERFLOW_TRIES: u32 = 3;

pub struct Agent {
    model: Model,
    /// In tokens. It shrinks if the server turns out to take less.
    window: u64,
}

impl Agent {
    pub fn new(snapshot: &Snapshot, setup: &Setup) -> Result<Self, RequestError> {
        let model =
            Model::from_config(snapshot.config(), setup.model.as_deref(), |name| snapshot.loaded.variables.get(name))
                .map_err(|error| RequestError::Configuration(error.to_string()))?;
        Ok(Self { window: model.context_length(), model })
    }

    pub fn model_name(&self) -> &str {
        self.model.name()
    }

    pub async fn run(mut self, session: &Arc<Session>) -> Result<Ending, JournalError> {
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
            if let Some(tool) = failures.repeated(session, &results) {
                return Ok(Ending::because(
                    Status::Failed,
                    format!("the same `{tool}` call kept failing in the same way"),
                ));
            }
            deliver_notices(session);
            if !session.journal.view().unread {
                match conclude(session).await? {
                    Some(ending) => return Ok(ending),
                    None => continue,
                }
            }
            if session.journal.view().turns >= max_turns {
                return Ok(Ending::because(Status::OutOfBudget, format!("the budget of {max_turns} turns is used up")));
            }
            match session.halt.run_until_cancelled(self.ask(session, &mut context)).await {
                Some(Ok(reply)) => record_reply(session, reply),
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
                    compaction::compact(session, context, &self.model, self.window).await;
                }
                reply => return reply,
            }
        }
    }
}

fn record_reply(session: &Session, reply: Reply) {
    let cut_off = reply.finish == Finish::Length && reply.calls.is_empty();
    session.journal.record(Actor::Model, Event::Reply(reply));
    if cut_off {
        let text = "Your reply hit the output limit. Give your answer again, shorter.".to_owned();
        session.journal.record(Actor::Posel, Event::Notice(Notice { text, cause: NoticeCause::ReplyCutOff }));
    }
}

fn deliver_notices(session: &Session) {
    for notice in session.watchers.take() {
        session.journal.record(Actor::Posel, Event::Notice(notice));
    }
}

/// The model has answered. The run ends, unless there turns out to be more to tell it.
async fn conclude(session: &Arc<Session>) -> Result<Option<Ending>, JournalError> {
    let last =
        session.journal.view().last_reply().map(|(position, reply)| (position, reply.text.clone(), reply.finish));
    let Some((reply, answer, finish)) = last else {
        return Ok(Some(Ending::because(Status::Failed, "there is no task")));
    };
    let answer = session.masker().display(&answer).into_owned();
    if finish == Finish::Refused {
        return Ok(Some(Ending { answer, ..Ending::because(Status::Failed, "the model declined to answer") }));
    }
    if await_jobs(session).await {
        return Ok(None);
    }
    if session.setup.verify.is_empty() {
        return Ok(Some(Ending::completed(answer)));
    }

    let arguments = serde_json::json!(Verify { commands: session.setup.verify.clone() }).to_string();
    let arguments = session.masker().conceal(&arguments).into_owned();
    let origin = CallOrigin::Check { reply, epoch: session.journal.lease.epoch };
    let request = Request { origin, tool: Verify::NAME.to_owned(), arguments, truncated: false };
    let checked = door::pass(session, request, session.config().tool_output.max_bytes / 4).await?;
    if !checked.failed {
        return Ok(Some(Ending::completed(answer)));
    }
    if session.halt.is_cancelled() {
        return Ok(Some(Ending::cancelled()));
    }
    if session.journal.view().failed_checks + 1 >= session.config().agent.verify_attempts {
        let error = Some(door::error_of(&checked.result)).filter(|error| !error.is_empty());
        let error = error.unwrap_or_else(|| "the checks did not pass on every target".to_owned());
        return Ok(Some(Ending { answer, ..Ending::because(Status::Unverified, error) }));
    }
    let text =
        format!("The task is not done: the operator's checks failed. Find the cause and fix it.\n{}", checked.result);
    session.journal.record(Actor::Posel, Event::Notice(Notice { text, cause: NoticeCause::CheckFailed }));
    Ok(None)
}

/// An agent that asked to hear of a job's end is not finished before it has, within the terminal's timeout.
/// Says whether the loop must go round again.
async fn await_jobs(session: &Session) -> bool {
    let awaited = || session.journal.view().watches.values().find(|watch| watch.on_exit).map(|watch| watch.job.clone());
    let Some(job) = awaited() else { return false };
    let patience = Duration::from_secs(session.config().terminal.timeout);
    session.progress(&format!("waiting up to {} s for job {job}", patience.as_secs()));
    let news = async {
        while !session.journal.view().unread && awaited().is_some() {
            session.watchers.arrived().await;
            deliver_notices(session);
        }
    };
    tokio::time::timeout(patience, session.halt.run_until_cancelled(news)).await.is_ok()
}
