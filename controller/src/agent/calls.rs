//! Carrying out the calls of a reply: together where they cannot conflict, otherwise in order.

use std::{collections::HashMap, sync::Arc};

use futures::future::try_join_all;

use crate::{
    door::{self, Request},
    journal::{CallEnd, CallOrigin, Ending, JournalError},
    session::Session,
    tools::{Handle, Plan},
};

/// A reply's results take at most this much of the window, at about four bytes a token.
const BYTES_PER_WINDOW_TOKEN: f64 = 4.0 * 0.3;
const LEAST_RESULT_BYTES: usize = 1000;

/// How many bytes each of `calls` results may have.
pub fn result_limit(session: &Session, window: u64, calls: usize) -> usize {
    let share = (window as f64 * BYTES_PER_WINDOW_TOKEN) as usize / calls.max(2);
    share.min(session.config().tool_output.max_bytes).max(LEAST_RESULT_BYTES)
}

/// Takes the last reply's unfinished calls to their ends, and returns each one's arguments and result.
pub async fn finish(session: &Arc<Session>, window: u64) -> Result<Vec<(String, CallEnd)>, JournalError> {
    let (open, limit) = {
        let view = session.journal.view();
        let Some((reply, message)) = view.last_reply() else { return Ok(Vec::new()) };
        let origins = (0..).map(|index| CallOrigin::Model { reply, index });
        let unfinished = |origin: CallOrigin| view.call_from(origin).is_none_or(|(_, call)| call.end.is_none());
        let open = origins.zip(&message.calls).filter(|(origin, _)| unfinished(*origin)).map(|(origin, call)| {
            Request { origin, tool: call.name.clone(), arguments: call.arguments.clone(), truncated: call.truncated }
        });
        (open.collect::<Vec<_>>(), result_limit(session, window, message.calls.len()))
    };

    let mut results = Vec::with_capacity(open.len());
    for stretch in stretches(session, open).await {
        let pass = async |request: Request| {
            Ok::<_, JournalError>((request.arguments.clone(), door::pass(session, request, limit).await?))
        };
        results.extend(try_join_all(stretch.into_iter().map(pass)).await?);
    }
    Ok(results)
}

/// Splits calls, in their order, wherever one conflicts with another since the last split.
async fn stretches(session: &Arc<Session>, requests: Vec<Request>) -> Vec<Vec<Request>> {
    if requests.len() < 2 {
        return vec![requests];
    }
    let (mut stretches, mut stretch, mut plans) = (Vec::new(), Vec::new(), Vec::<Plan>::new());
    for request in requests {
        // One that is not valid now may be so after the others have run.
        let plan = door::plan(session, &request).await.unwrap_or_else(|_| Plan::alone());
        if plans.iter().any(|earlier| earlier.conflicts_with(&plan)) {
            stretches.push(std::mem::take(&mut stretch));
            plans.clear();
        }
        stretch.push(request);
        plans.push(plan);
    }
    stretches.push(stretch);
    stretches
}

/// Ends a cancelled session's calls, without a model.
pub async fn wind_down(session: &Arc<Session>) -> Result<Ending, JournalError> {
    finish(session, u64::MAX).await?;
    Ok(Ending::cancelled())
}

/// Counts calls that failed alike, since the last one that worked.
#[derive(Default)]
pub struct Failures(HashMap<(String, String, String), u32>);

impl Failures {
    /// Why the run must stop, if a call has reached the limit.
    pub fn repeated(&mut self, session: &Session, results: &[(String, CallEnd)]) -> Option<String> {
        if results.iter().any(|(_, end)| !end.failed) {
            self.0.clear();
            return None;
        }
        let limit = session.config().agent.max_repeated_failures;
        let mut repeated = None;
        for (arguments, end) in results {
            let result = end.result.replace(&Handle { session: session.id.clone(), call: end.call }.to_string(), "");
            let count = self.0.entry((end.tool.clone(), arguments.clone(), result)).or_default();
            *count += 1;
            let why = || format!("the same `{}` call failed {limit} times in the same way", end.tool);
            repeated = repeated.or((*count == limit).then(why));
        }
        repeated
    }
}
