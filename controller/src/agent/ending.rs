//! What happens once the model has stopped calling tools.

use std::{sync::Arc, time::Duration};

use posel_model::{Finish, Reply};

use super::deliver_notices;
use crate::{
    door::{self, Request},
    journal::{Actor, CallOrigin, Ending, Event, JournalError, Notice, NoticeCause, Status, View},
    session::Session,
    tools::{Builtin, Verify},
};

/// How many replies an answer may take when each runs into the output limit.
const ANSWER_PARTS: usize = 4;

pub fn record_reply(session: &Session, reply: Reply) {
    let cut_off = reply.finish == Finish::Length && reply.calls.is_empty();
    session.journal.record(Actor::Model, Event::Reply(reply));
    if cut_off && answer_parts(&session.journal.view()).len() < ANSWER_PARTS {
        let text =
            "Your reply hit the output limit. Go on from exactly where it stopped, repeating nothing.".to_owned();
        session.journal.record(Actor::Posel, Event::Notice(Notice { text, cause: NoticeCause::ReplyCutOff }));
    }
}

/// The text of the last reply, after those of the replies that it continues.
fn answer_parts(view: &View) -> Vec<&str> {
    let (mut parts, mut continued) = (Vec::new(), true);
    for entry in view.entries.iter().rev() {
        match &entry.event {
            Event::Reply(reply) if continued => {
                parts.push(reply.text.as_str());
                continued = false;
            }
            Event::Notice(Notice { cause: NoticeCause::ReplyCutOff, .. }) => continued = true,
            Event::User { .. } if parts.is_empty() => {}
            Event::Reply(_) | Event::User { .. } => break,
            _ => {}
        }
    }
    parts.reverse();
    parts
}

/// The model has answered. The run ends, unless there turns out to be more to tell it.
pub async fn conclude(session: &Arc<Session>) -> Result<Option<Ending>, JournalError> {
    let last = session.journal.view().last_reply().map(|(position, reply)| (position, reply.finish));
    let Some((reply, finish)) = last else { return Ok(Some(Ending::because(Status::Failed, "there is no task"))) };
    let answer = answer_parts(&session.journal.view()).concat();
    let answer = session.masker().display(&answer).into_owned();
    let shortfall = match finish {
        Finish::Stop => None,
        Finish::Length => Some("the model's answer kept running into its output limit: raise `model.max_tokens`"),
        Finish::Refused => Some("the model declined to answer"),
    };
    if let Some(why) = shortfall {
        return Ok(Some(Ending { answer, ..Ending::because(Status::Failed, why) }));
    }
    // In a chat the operator is waiting to speak, and the notice will reach the next turn.
    if !session.is_in_chat() && await_jobs(session).await {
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
