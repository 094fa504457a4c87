//! What comes back from the worker: output, questions, and the end that becomes a report.

use posel_inventory::Target;
use posel_proto::{
    self as proto, Callback, CallbackAnswer, Ending, Exit, callback::Question, callback_answer::Answer,
    execute_request::Message, execution_event::Event as WorkerEvent,
};
use posel_store::Write;
use serde_json::Value;

use super::Dispatch;
use crate::{
    door::Call,
    fleet::{Execution, Lost, Order, ScriptCall, relay::Relay},
    guard,
    journal::{Outcome, Output, Report, ShellState},
};

pub(super) enum Followed {
    Running { pid: u32 },
    Ended(Box<Exit>),
}

impl Dispatch<'_> {
    pub(super) async fn follow(&self, execution: &mut Execution, relay: &mut Relay<'_>) -> Result<Followed, Lost> {
        // A job that may ask for sudo's password is followed for a moment, in case its session ends with this call.
        let mut patience = guard::prompt_window(self.order);
        let mut pid = None;
        loop {
            let event = match pid.filter(|_| self.order.background && !self.call.cancel.is_cancelled()) {
                None => execution.next().await?,
                Some(pid) if patience.is_zero() => return Ok(Followed::Running { pid }),
                Some(pid) => match tokio::time::timeout(patience, execution.next()).await {
                    Ok(Ok(Some(WorkerEvent::Exit(_)))) | Err(_) => return Ok(Followed::Running { pid }),
                    Ok(event) => event?,
                },
            };
            match event.ok_or_else(|| Lost::Link("the worker ended the stream early".to_owned()))? {
                WorkerEvent::Started(started) => pid = Some(started.pid).filter(|pid| *pid != 0),
                WorkerEvent::Output(_) if self.order.background => patience /= 2,
                WorkerEvent::Output(chunk) => {
                    relay.push(chunk).await;
                    if self.order.delivery.is_lossless() {
                        execution.consume(relay.consumed(execution.from));
                    }
                }
                WorkerEvent::Callback(Callback { id: number, question: Some(Question::ToolCall(text)) })
                    if self.order.tool_calls.is_some() =>
                {
                    if let Some((calls, stream)) = self.order.tool_calls.as_ref().zip(execution.sender()) {
                        drop(calls.send(ScriptCall { target: self.target.name.clone(), number, text, stream }));
                    }
                }
                WorkerEvent::Callback(callback) => {
                    execution.send(answer(self.call, self.target, self.order, callback).await);
                }
                // It had started, so the worker has lost sight of it rather than failed to run it.
                WorkerEvent::Exit(exit) if exit.ending() == Ending::Error && pid.is_some() => {
                    return Err(Lost::Unsupervised(exit.error));
                }
                WorkerEvent::Exit(exit) => return Ok(Followed::Ended(Box::new(exit))),
                WorkerEvent::InputAccepted(_) | WorkerEvent::Drained(_) => {}
            }
        }
    }

    pub(super) fn describe(
        &self,
        exit: Exit,
        state_before: Option<ShellState>,
        report: &mut Report,
        rows: &mut Vec<Write>,
    ) {
        let survivors = match exit.remaining_pids.as_slice() {
            [] => String::new(),
            pids => format!("; these processes could not be killed: {pids:?}"),
        };
        (report.outcome, report.error) = match (exit.ending(), exit.code, exit.signal) {
            (Ending::TimedOut, ..) => (Outcome::TimedOut, format!("it ran out of time and was killed{survivors}")),
            (Ending::Cancelled, ..) => (Outcome::Cancelled, format!("it was killed{survivors}")),
            (Ending::Error, ..) => (Outcome::Failed, exit.error),
            (Ending::Exited, _, Some(signal)) => (Outcome::Failed, format!("killed by signal {signal}")),
            (Ending::Exited, Some(0) | None, None) => (Outcome::Ok, String::new()),
            (Ending::Exited, Some(_), None) => (Outcome::Failed, String::new()),
        };
        if matches!(report.outcome, Outcome::Ok | Outcome::Failed) {
            (report.exit_code, report.signal) = (exit.code, exit.signal);
        }
        report.duration_ms = exit.duration_ms;
        if let Some(state) = exit.state.map(ShellState::from).filter(|state| Some(state) != state_before.as_ref()) {
            report.state = Some(state);
        }
        if let Some(Value::Object(mut fields)) = exit.file.zip(self.order.present).map(|(file, present)| present(file))
        {
            if let Some(Value::String(error)) = fields.shift_remove("error") {
                (report.outcome, report.error) = (Outcome::Failed, error);
            }
            let (output, row) = Output::whole(Value::Object(fields).to_string());
            report.stdout = output;
            rows.extend(row.map(Write::Output));
        }
    }
}

/// Answers a question from one of the order's processes.
pub async fn answer(call: &Call, target: &Target, order: &Order<'_>, callback: Callback) -> Message {
    let answer = match callback.question {
        Some(Question::Askpass(ask)) => guard::sudo_password(call, target, order, &ask).await,
        Some(Question::ToolCall(_)) => Err("only a running script can call tools".to_owned()),
        None => Err("this controller does not know the question".to_owned()),
    };
    Message::Answer(CallbackAnswer { id: callback.id, answer: Some(answer.map_or_else(Answer::Refusal, Answer::Text)) })
}

impl From<proto::ShellState> for ShellState {
    fn from(state: proto::ShellState) -> Self {
        Self { directory: state.directory, exported: state.exported, unset: state.unset }
    }
}
