//! Getting a reply in spite of failures: retries on one endpoint, then the next endpoint.

use std::time::Duration;

use posel_telemetry::{ModelReply, Operation};
use tokio::time::Instant;

use crate::conversation::Conversation;
use crate::endpoint::Endpoint;
use crate::exchange::exchange;
use crate::failure::{Failure, Remedy};
use crate::message::{Finish, Reply, Usage};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// The longest `Retry-After` that is waited out, without and with another endpoint to ask.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const LONGEST_WAIT_BEFORE_FALLBACK: Duration = Duration::from_secs(20);
/// How long an endpoint that failed is asked last, so that not every step pays for its retries.
const REST: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// The request failed and will be sent again, here or to a fallback. What was streamed so far is void.
    Retrying {
        notice: &'a str,
    },
}

pub(crate) type OnProgress<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The conversation does not fit. `limit` is the window in tokens, if the server named it.
    #[error("{message}")]
    ContextOverflow { limit: Option<u64>, message: String },
    /// Every endpoint failed.
    #[error("{0}")]
    Failed(String),
}

/// The configured model and its fallbacks. Sessions may share one.
pub struct Model {
    pub(crate) primary: Endpoint,
    pub(crate) fallbacks: Vec<Endpoint>,
    pub(crate) retries: u32,
    /// What the operator should know, such as that a fallback is left out.
    pub notices: Vec<String>,
}

impl Model {
    pub fn name(&self) -> &str {
        &self.primary.dialect.model
    }

    pub fn described(&self) -> posel_telemetry::Model<'_> {
        self.primary.described()
    }

    /// In tokens.
    pub fn context_length(&self) -> u64 {
        self.primary.context_length
    }

    /// Gets the next reply, which the caller then pushes. Dropping the future cancels the request.
    pub async fn complete(
        &self,
        conversation: &mut Conversation,
        mut on: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Reply, ModelError> {
        let outcome = self.ask_in_turn(conversation, &mut on).await;
        let tools_forbidden = std::mem::take(&mut conversation.tools_forbidden);
        let mut reply = outcome?;
        // Not every server obeys `tool_choice`.
        if tools_forbidden {
            reply.calls.clear();
        }
        conversation.make_ids_unique(&mut reply.calls);
        Ok(reply)
    }

    async fn ask_in_turn(&self, conversation: &mut Conversation, on: OnProgress<'_>) -> Result<Reply, ModelError> {
        let mut order: Vec<_> = std::iter::once(&self.primary).chain(&self.fallbacks).enumerate().collect();
        let now = Instant::now();
        order.sort_by_key(|(place, _)| conversation.resting.get(place).is_some_and(|until| *until > now));
        let mut order = order.into_iter().peekable();
        let mut errors = Vec::new();
        while let Some((place, endpoint)) = order.next() {
            let patience = if order.peek().is_some() { LONGEST_WAIT_BEFORE_FALLBACK } else { LONGEST_WAIT };
            let operation = Operation::model(endpoint.described(), &endpoint.url);
            let outcome = self.ask(endpoint, conversation, patience, on).await;
            record(operation, &outcome);
            let failure = match outcome {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let message = endpoint.explain(&failure);
            if let Remedy::Shorten(limit) = failure.remedy {
                return Err(ModelError::ContextOverflow { limit, message });
            }
            conversation.resting.insert(place, Instant::now() + REST);
            if let Some((_, next)) = order.peek() {
                on(Progress::Retrying { notice: &format!("{message}; falling back to {}", next.dialect.model) });
            }
            errors.push(message);
        }
        Err(ModelError::Failed(errors.join("\n")))
    }

    async fn ask(
        &self,
        endpoint: &Endpoint,
        conversation: &mut Conversation,
        patience: Duration,
        on: OnProgress<'_>,
    ) -> Result<Reply, Failure> {
        let (mut retry, mut wasted) = (0, Usage::default());
        loop {
            let dialect = endpoint.current_dialect();
            let mut failure = match exchange(endpoint, conversation.body(&dialect), on).await {
                Ok(reply) if reply.finish == Finish::Stop && reply.text.trim().is_empty() && reply.calls.is_empty() => {
                    wasted += reply.usage;
                    Failure::passing("sent an empty reply")
                }
                Ok(mut reply) => {
                    conversation.counted(reply.usage.input_tokens);
                    reply.usage += wasted;
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let quirks = failure.quirks(dialect.quirks);
            if quirks != dialect.quirks {
                *endpoint.quirks.lock() = quirks;
                continue;
            }
            if failure.refuses_reasoning() && conversation.forget_reasoning() {
                continue;
            }
            let delay = match failure.remedy {
                Remedy::Retry(Some(asked)) if asked > patience => {
                    failure.cause += &format!(" and asks for a wait of {} s", asked.as_secs());
                    return Err(failure);
                }
                Remedy::Retry(asked) if retry < self.retries => delay(retry, asked),
                _ => return Err(failure),
            };
            retry += 1;
            let (why, seconds) = (endpoint.explain(&failure), delay.as_secs_f64());
            on(Progress::Retrying { notice: &format!("{why}; retry {retry} of {} in {seconds:.1} s", self.retries) });
            tokio::time::sleep(delay).await;
        }
    }
}

fn record(operation: Operation, outcome: &Result<Reply, Failure>) {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(failure) => return operation.not_replied(failure.status.map(|status| status.as_u16())),
    };
    let finish_reason = match reply.finish {
        Finish::Stop if reply.calls.is_empty() => "stop",
        Finish::Stop => "tool_call",
        Finish::Length => "length",
        Finish::Refused => "content_filter",
    };
    let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens } = reply.usage;
    let model = &reply.model;
    operation.replied(&ModelReply {
        model,
        finish_reason,
        input_tokens,
        output_tokens,
        cache_read_tokens,
        cache_write_tokens,
    });
}

/// Jitter keeps agents that failed together from coming back together. It only ever lengthens a wait.
fn delay(retry: u32, asked: Option<Duration>) -> Duration {
    let backoff = FIRST_DELAY.saturating_mul(2u32.saturating_pow(retry)).min(LONGEST_DELAY);
    let least = asked.unwrap_or(backoff);
    least + least.min(backoff).mul_f64(fastrand::f64() / 2.0)
}
