//! One target's part in a call: connect, record, start, follow, report.
//!
//! ```text
//! connect ──fails──▶ unreachable
//!    │ `Dispatched` is durable: from here the work may have started, on this incarnation only
//! execute ──link cut──▶ reattach ──other incarnation, or no link──▶ unknown
//!    │ `TargetFinished` is durable
//! acknowledge
//! ```

mod finished;
mod follow;
mod observed;
mod request;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use posel_backend::Link;
use posel_config::BackendKind;
use posel_inventory::Target;
use posel_store::{VisitRow, Write};

pub use self::finished::Finished;
use self::follow::Followed;
pub use self::follow::answer;
pub use self::request::directory;
use super::{Lost, Order, dial, hold::hold, is_disposable, relay::Relay};
use crate::{
    door::Call,
    jobs::Job,
    journal::{Actor, Event, JournalError, Outcome, Report, ShellState, WorkerIdentity},
};

const REPLACED: &str = "this is a new container: the earlier one's processes and variables are lost, \
    and so are its files outside any volume";
const REPLACED_SANDBOX: &str = "this is a new sandbox: the earlier one has ended, and its files, processes and \
    variables are lost";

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
        let observed = self.observe(posel_telemetry::Purpose::Check);
        let finished = match self.connect().boxed().await {
            Ok(connection) => self.run(connection, None).boxed().await?,
            Err(report) => (*report).into(),
        };
        observed.end(&finished.report);
        Ok(finished)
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
        let is_elsewhere =
            target.settings.backend == BackendKind::Local && session.setup.machine != session.controller.machine;
        if is_elsewhere && !session.controller.is_clustered() {
            let machine = &session.setup.machine;
            return Err(stopped(
                Outcome::Unreachable,
                &format!("this session's `local` is {machine}, not this machine"),
            ));
        }
        let was_fed = self.order.stdin && self.call.resumed && session.journal.view().input_seen;
        if was_fed && self.call.cancel.run_until_cancelled(session.input.is_whole()).await == Some(false) {
            return Err(stopped(Outcome::Skipped, "its input was lost with the controller"));
        }
        if target.settings.backend.is_cloud() {
            // The target's record, from which its sandbox's name follows, is durable before anything is billed.
            session.journal.sync().await.map_err(|error| stopped(Outcome::Unreachable, &error.to_string()))?;
        }
        let dial = session.dial(target, true, self.call.operator.clone());
        tokio::select! {
            biased;
            () = self.call.cancel.cancelled() => Err(stopped(Outcome::Cancelled, "cancelled before it started")),
            link = session.controller.links.get(&dial).boxed() => {
                link.map(Connection::New).map_err(|error| stopped(Outcome::Unreachable, &error.to_string()))
            }
        }
    }

    /// For a machine that Posel makes: the worker that this session, or else its user, last had there.
    async fn last_incarnation(&self) -> Result<Option<String>, JournalError> {
        let (session, name) = (&self.call.session, &self.target.name);
        let own = session.journal.view().workers.get(name).map(|worker| worker.incarnation.clone());
        if own.is_none() && self.is_shared_disposable() {
            return Ok(session.controller.store.last_visit(&session.setup.user, name).await?);
        }
        Ok(own.filter(|_| is_disposable(self.target)))
    }

    fn visit(&self, worker: &WorkerIdentity) -> Option<Write> {
        self.is_shared_disposable().then(|| {
            let (user, target) = (self.call.session.setup.user.clone(), self.target.name.clone());
            Write::Visit(VisitRow { user, target, incarnation: worker.incarnation.clone() })
        })
    }

    fn is_shared_disposable(&self) -> bool {
        is_disposable(self.target) && dial::owner(self.target, &self.call.session.id).is_none()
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
        hold(session, self.target, link.as_ref());
        let replaced = self.last_incarnation().await?.is_some_and(|last| last != worker.incarnation);
        let context = match self.context(replaced) {
            Ok(context) => context,
            Err(error) if link.is_some() => return Ok(Report::new(name, Outcome::Failed, error).into()),
            Err(error) => return Ok(Report::new(name, Outcome::Unknown, error).into()),
        };
        let mut report = Report::new(name, Outcome::Unknown, "");
        if replaced {
            let note = if self.target.settings.backend.is_cloud() { REPLACED_SANDBOX } else { REPLACED };
            (report.note, report.state) = (note.to_owned(), Some(ShellState::default()));
        }
        let state_before = context.state.clone().map(ShellState::from);

        let mut execution = self.execution(&worker, context);
        execution.patience = patience.unwrap_or(execution.patience);
        let job = || Job::new(self.call, self.target, self.order, &worker);
        if link.is_some() && !self.order.repeatable {
            // A job is listed from the moment at which it may exist.
            let job = self.order.background.then(|| Write::Job(job().row()));
            let event = Event::Dispatched { call: self.call.position, target: name.clone(), worker: worker.clone() };
            session.journal.record_with(Actor::Posel, event, job.into_iter().chain(self.visit(&worker)));
        }
        execution.link = link;
        session.journal.sync().await?;

        let started = std::time::Instant::now();
        let mut relay = Relay::new(self.call, name, self.order.delivery);
        let followed = self.follow(&mut execution, &mut relay).boxed().await;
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
            Err(Lost::Forgotten) if self.call.cancel.is_cancelled() => {
                (report.outcome, report.error) = (Outcome::Cancelled, "cancelled before it started".to_owned());
            }
            Err(lost @ Lost::Refused(_)) => (report.outcome, report.error) = (Outcome::Failed, lost.to_string()),
            Err(lost) => report.error = format!("{lost}; it may or may not have run, and was not sent again"),
        }
        if self.order.background || (job_pid.is_some() && !self.order.repeatable) {
            let job = job().after_start(job_pid, &report);
            (report.job, report.pid) = (job_pid.map(|_| job.id.clone()), job_pid);
            rows.push(Write::Job(job.row()));
        }
        let unacknowledged = report.job.is_none().then_some(execution);
        Ok(Finished { report, rows, boot_id: Some(worker.boot_id), unacknowledged })
    }
}
