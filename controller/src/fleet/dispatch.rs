//! One target's part in a call: connect, record, start, follow, report.
//!
//! ```text
//! connect ──fails──▶ unreachable
//!    │ `Dispatched` is durable: from here the work may have started, on this incarnation only
//! execute ──link cut──▶ reattach ──other incarnation, or no link──▶ unknown
//!    │ `TargetFinished` is durable
//! acknowledge
//! ```

use std::{sync::Arc, time::Duration};

use posel_backend::Link;
use posel_config::BackendKind;
use posel_inventory::Target;
use posel_proto::{
    self as proto, CallbackAnswer, Context, Ending, Exit, Ticket, Work, callback::Question, callback_answer,
    execute_request::Message, execution_event::Event as WorkerEvent,
};
use posel_store::Write;
use serde_json::Value;

use super::{Execution, Lost, Order, dial, is_disposable, relay::Relay};
use crate::{
    door::Call,
    guard,
    jobs::{self, Job},
    journal::{Actor, Event, JournalError, Outcome, Output, Report, ShellState, WorkerIdentity, reveal},
};

/// Where commands start in a container that Posel made.
const WORKSPACE: &str = "/workspace";
const REPLACED: &str = "this is a new container: the earlier one's processes and variables are lost, \
    and so are its files outside any volume";

pub struct Dispatch<'a> {
    pub call: &'a Call,
    pub target: &'a Arc<Target>,
    pub order: &'a Order<'a>,
}

/// A target that is ready for its work.
pub enum Connection {
    New(Link),
    /// An earlier controller recorded the dispatch, so only this worker can know what became of it.
    Recorded(WorkerIdentity),
}

/// The end of the work on one target, not yet journalled.
pub struct Finished {
    pub report: Report,
    pub rows: Vec<Write>,
    /// The boot of the machine that the work was sent to.
    pub boot_id: Option<String>,
    /// Set unless it goes on as a job.
    unacknowledged: Option<Execution>,
}

impl From<Report> for Finished {
    fn from(report: Report) -> Self {
        Self { report, rows: Vec::new(), boot_id: None, unacknowledged: None }
    }
}

impl Finished {
    /// Journals the report. Only then may the worker forget it.
    pub fn record(mut self, call: &Call) -> Report {
        let session = call.session.clone();
        for text in [&mut self.report.error, &mut self.report.note] {
            *text = session.masker().mask(text).into_owned();
        }
        let event = Event::TargetFinished { call: call.position, report: self.report.clone() };
        let position = session.journal.record_with(Actor::Posel, event, self.rows);
        if let Some(execution) = self.unacknowledged {
            call.session.controller.tasks.spawn(async move {
                if session.journal.durable(position).await.is_ok() {
                    execution.acknowledge().await;
                }
            });
        }
        self.report
    }

    /// For work that is not journalled: the report, and its output.
    pub fn discard(self, call: &Call) -> (Report, Vec<u8>) {
        if let Some(execution) = self.unacknowledged {
            call.session.controller.tasks.spawn(execution.acknowledge());
        }
        let stdout = match self.rows.into_iter().next() {
            Some(Write::Output(row)) => row.data,
            _ => self.report.stdout.inline().into(),
        };
        (self.report, stdout)
    }
}

impl Dispatch<'_> {
    /// The worker that an earlier controller sent this to.
    pub fn recorded_worker(&self) -> Option<WorkerIdentity> {
        let view = self.call.session.journal.view();
        view.calls
            .get(&self.call.position)?
            .dispatched
            .get(&self.target.name)
            .filter(|_| !self.order.repeatable)
            .cloned()
    }

    /// Connects and runs, for work that waits for no turn.
    pub async fn now(&self) -> Result<Finished, JournalError> {
        match self.connect().await {
            Ok(connection) => self.run(connection, None).await,
            Err(report) => Ok((*report).into()),
        }
    }

    pub async fn connect(&self) -> Result<Connection, Box<Report>> {
        if let Some(worker) = self.recorded_worker() {
            return Ok(Connection::Recorded(worker));
        }
        let (session, target) = (&self.call.session, self.target);
        let stopped = |outcome, error: &str| Box::new(Report::new(&target.name, outcome, error));
        if let Some(refusal) = &target.refusal {
            return Err(stopped(Outcome::Unreachable, refusal));
        }
        if target.settings.backend == BackendKind::Local && session.setup.machine != session.controller.machine {
            let machine = &session.setup.machine;
            return Err(stopped(
                Outcome::Unreachable,
                &format!("this session's `local` is {machine}, not this machine"),
            ));
        }
        if self.order.stdin && self.call.resumed && session.journal.view().input_seen {
            return Err(stopped(Outcome::Skipped, "its input was lost with the controller"));
        }
        let dial = dial(target, &session.id, true, self.call.operator.clone());
        tokio::select! {
            biased;
            () = session.cancel.cancelled() => Err(stopped(Outcome::Cancelled, "cancelled before it started")),
            link = session.controller.links.get(&dial) => {
                link.map(Connection::New).map_err(|error| stopped(Outcome::Unreachable, &error.to_string()))
            }
        }
    }

    /// `patience` replaces the time for which a cut link is dialled again.
    pub async fn run(&self, connection: Connection, patience: Option<Duration>) -> Result<Finished, JournalError> {
        let (session, name) = (&self.call.session, &self.target.name);
        let (worker, link) = match connection {
            Connection::Recorded(worker) => (worker, None),
            Connection::New(link) => {
                let (incarnation, boot_id) = (link.info().incarnation.clone(), link.info().boot_id.clone());
                (WorkerIdentity { incarnation, boot_id }, Some(link))
            }
        };
        let previous = session.journal.view().workers.get(name).cloned();
        let replaced = is_disposable(self.target) && previous.is_some_and(|previous| previous != worker);
        let context = match self.context(replaced) {
            Ok(context) => context,
            Err(error) if link.is_some() => return Ok(Report::new(name, Outcome::Failed, error).into()),
            Err(error) => return Ok(Report::new(name, Outcome::Unknown, error).into()),
        };
        let mut report = Report::new(name, Outcome::Unknown, "");
        if replaced {
            (report.note, report.state) = (REPLACED.to_owned(), Some(ShellState::default()));
        }
        let state_before = context.state.clone().map(ShellState::from);

        let mut execution = self.execution(&worker, context);
        execution.patience = patience.unwrap_or(execution.patience);
        let job = || Job::new(self.call, self.target, self.order, &worker);
        if link.is_some() && !self.order.repeatable {
            // A job is listed from the moment at which it may exist.
            let job = self.order.background.then(|| Write::Job(job().row()));
            let event = Event::Dispatched { call: self.call.position, target: name.clone(), worker: worker.clone() };
            session.journal.record_with(Actor::Posel, event, job);
        }
        execution.link = link;
        session.journal.sync().await?;

        let started = std::time::Instant::now();
        let mut relay = Relay::new(self.call, name, self.order.delivery);
        let followed = self.follow(&mut execution, &mut relay).await;
        let mut rows = relay.finish(&mut report).await;
        report.duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let mut job_pid = None;
        match followed {
            Ok(Followed::Running { pid }) => (report.outcome, job_pid) = (Outcome::Ok, Some(pid)),
            Ok(Followed::Ended(exit)) => {
                job_pid = exit.remaining_pids.first().copied();
                self.describe(*exit, state_before, &mut report, &mut rows);
            }
            Err(Lost::Fenced) => return Err(JournalError::TakenOver),
            Err(Lost::Forgotten) if session.cancel.is_cancelled() => {
                (report.outcome, report.error) = (Outcome::Cancelled, "cancelled before it started".to_owned());
            }
            Err(lost @ Lost::Refused(_)) => (report.outcome, report.error) = (Outcome::Failed, lost.to_string()),
            Err(lost) => report.error = format!("{lost}; it may or may not have run, and was not sent again"),
        }
        if self.order.background || (job_pid.is_some() && !self.order.repeatable) {
            let job = job().after_start(job_pid, &report);
            report.job = job_pid.map(|_| job.id.clone());
            rows.push(Write::Job(job.row()));
        }
        let unacknowledged = report.job.is_none().then_some(execution);
        Ok(Finished { report, rows, boot_id: Some(worker.boot_id), unacknowledged })
    }

    fn context(&self, replaced: bool) -> Result<Context, String> {
        let (session, target) = (&self.call.session, self.target);
        let stored = session.journal.view().states.get(&target.name).filter(|_| !replaced).cloned();
        let mut state = stored.unwrap_or_default();
        for text in [&mut state.directory].into_iter().chain(state.exported.values_mut()) {
            reveal(session.masker(), text).map_err(|error| format!("the shell's state cannot be restored: {error}"))?;
        }
        let local = target.settings.backend == BackendKind::Local;
        if state.directory.is_empty() {
            let made = if is_disposable(target) { WORKSPACE } else { "" };
            let start = if local { session.setup.directory.as_str() } else { made };
            state.directory = match target.settings.cwd.as_deref() {
                None | Some(".") => start.to_owned(),
                Some(cwd) if cwd.starts_with(['/', '~']) || start.is_empty() => cwd.to_owned(),
                Some(cwd) => format!("{start}/{cwd}"),
            };
        }
        Ok(Context {
            target: target.name.clone(),
            state: Some(proto::ShellState { directory: state.directory, exported: state.exported, unset: state.unset }),
            workdir: self.order.workdir.unwrap_or_default().to_owned(),
            base_environment: if local { session.environment.clone() } else { Vec::new() },
            secrets: guard::secrets_for(session, target, &(self.order.work)(target))?,
        })
    }

    fn execution(&self, worker: &WorkerIdentity, context: Context) -> Execution {
        let (session, order) = (&self.call.session, self.order);
        let epoch = session.journal.lease.epoch.cast_unsigned();
        let call = match order.repeatable {
            true => format!("{}.{epoch}.{}", self.call.position, session.next_number()),
            false => jobs::execution_name(self.call.position),
        };
        let ticket = Ticket { session: session.id.clone(), call, incarnation: worker.incarnation.clone(), epoch };
        let dial = dial(self.target, &session.id, false, self.call.operator.clone());
        let mut execution = Execution::new(&session.controller, dial, ticket);
        execution.work = Some(Work { context: Some(context), kind: Some((order.work)(self.target)), sudo: order.sudo });
        execution.input = order.stdin.then(|| session.input.clone());
        execution.cancel = session.cancel.clone();
        execution
    }

    async fn follow(&self, execution: &mut Execution, relay: &mut Relay<'_>) -> Result<Followed, Lost> {
        let session = &self.call.session;
        // A job that may ask for sudo's password is followed for a moment, since nobody could answer later.
        let mut patience = guard::prompt_window(self.order);
        let mut pid = None;
        loop {
            let event = match pid.filter(|_| self.order.background && !session.cancel.is_cancelled()) {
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
                        execution.send(Message::Consumed(execution.from));
                    }
                }
                WorkerEvent::Callback(callback) => {
                    let answer = match callback.question {
                        Some(Question::Askpass(ask)) => {
                            guard::sudo_password(self.call, self.target, self.order, &ask).await
                        }
                        None => Err("this controller does not know the question".to_owned()),
                    };
                    let answer = answer.map_or_else(callback_answer::Answer::Refusal, callback_answer::Answer::Text);
                    execution.send(Message::Answer(CallbackAnswer { id: callback.id, answer: Some(answer) }));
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

    fn describe(&self, exit: Exit, state_before: Option<ShellState>, report: &mut Report, rows: &mut Vec<Write>) {
        let survivors = match exit.remaining_pids.as_slice() {
            [] => String::new(),
            pids => format!("; these processes could not be killed: {pids:?}"),
        };
        (report.outcome, report.error) = match (exit.ending(), exit.code, exit.signal) {
            (Ending::TimedOut, ..) => (Outcome::TimedOut, format!("it ran out of time and was killed{survivors}")),
            (Ending::Cancelled, ..) => (Outcome::Cancelled, format!("it was cancelled and killed{survivors}")),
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

enum Followed {
    Running { pid: u32 },
    Ended(Box<Exit>),
}

impl From<proto::ShellState> for ShellState {
    fn from(state: proto::ShellState) -> Self {
        Self { directory: state.directory, exported: state.exported, unset: state.unset }
    }
}
