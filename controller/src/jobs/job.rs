use std::sync::Arc;

use posel_backend::{ConnectError, Dial, Link};
use posel_inventory::Target;
use posel_proto::{AcknowledgeRequest, Ending, ExecutionState, Follow, InspectRequest, Ticket, work::Kind};
use posel_store::{JobFilter, JobRow, OutputRow};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Log;
use crate::{
    Controller, RequestError,
    door::Call,
    fleet::{self, Lost, Order, Unattended},
    journal::{Outcome, Output, Report, WorkerIdentity, conceal_target, now_ms, reveal_target},
};

pub const ID_PREFIX: &str = "proc_";

/// What a call's execution is called on each of its workers.
pub fn execution_name(call: u64) -> String {
    format!("{call}.0")
}

/// A job on one target. It is a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The same on every target of the call that started it, so that its results fold.
    pub id: String,
    pub session: String,
    pub user: String,
    pub call: u64,
    pub target: Arc<Target>,
    /// The session's `local`.
    machine: String,
    pub incarnation: String,
    /// Masked.
    pub command: String,
    pub pty: bool,
    /// Zero until the worker has said that it started.
    pub pid: u32,
    pub status: JobStatus,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub error: String,
    pub started_ms: i64,
    pub ended_ms: Option<i64>,
    /// Set once it has ended.
    pub output: Output,
    /// How much it had printed when its worker was last asked, while it runs.
    #[serde(skip)]
    pub printed: u64,
    /// It is unreachable because the login was refused.
    #[serde(skip)]
    pub refused: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Exited,
    Killed,
    TimedOut,
    /// Its worker is gone.
    Lost,
    /// Its worker cannot be asked just now. This is never stored.
    Unreachable,
}

impl JobStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::Killed => "killed",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
            Self::Unreachable => "unreachable",
        }
    }
}

impl Job {
    pub fn new(call: &Call, target: &Arc<Target>, order: &Order, worker: &WorkerIdentity) -> Self {
        let session = &call.session;
        let digest = Sha256::digest(format!("{}/{}", session.id, call.position));
        let mut stored_target = target.clone();
        conceal_target(session.masker(), &mut stored_target);
        Self {
            id: format!("{ID_PREFIX}{}", hex::encode(&digest[..6])),
            session: session.id.clone(),
            user: session.setup.user.clone(),
            call: call.position,
            target: stored_target,
            machine: session.setup.machine.clone(),
            incarnation: worker.incarnation.clone(),
            command: session.masker().mask(order.description).into_owned(),
            pty: matches!((order.work)(target), Kind::Process(process) if process.pty),
            pid: 0,
            status: JobStatus::Running,
            exit_code: None,
            signal: None,
            error: String::new(),
            started_ms: now_ms(),
            ended_ms: None,
            output: Output::default(),
            printed: 0,
            refused: false,
        }
    }

    /// The job after the attempt to start it, which gave `pid` if it goes on.
    pub fn after_start(self, pid: Option<u32>, report: &Report) -> Self {
        match (pid, report.outcome) {
            (None, Outcome::Cancelled) => self.ended(JobStatus::Killed, ""),
            (None, Outcome::Failed) => self.ended(JobStatus::Exited, &report.error),
            _ => Self { pid: pid.unwrap_or_default(), ..self },
        }
    }

    pub fn row(&self) -> JobRow {
        JobRow {
            id: self.id.clone(),
            target: self.target.name.clone(),
            session: self.session.clone(),
            started_ms: self.started_ms,
            ended_ms: self.ended_ms.unwrap_or_default(),
            body: serde_json::to_string(self).unwrap_or_default(),
        }
    }

    pub(super) fn read(row: &JobRow) -> Result<Self, RequestError> {
        serde_json::from_str(&row.body)
            .map_err(|error| RequestError::Unavailable(format!("job {} cannot be read: {error}", row.id)))
    }

    pub fn is_running(&self) -> bool {
        self.status == JobStatus::Running
    }

    pub fn may_be_running(&self) -> bool {
        self.ended_ms.is_none()
    }

    /// With no epoch: a job can be looked at and killed by others than its session's holder.
    pub fn ticket(&self) -> Ticket {
        let (session, incarnation) = (self.session.clone(), self.incarnation.clone());
        Ticket { session, call: execution_name(self.call), incarnation, epoch: 0 }
    }

    pub fn dial(&self, controller: &Controller) -> Result<Dial, RequestError> {
        let mut target = self.target.clone();
        reveal_target(&controller.snapshot()?.masker, &mut target);
        let machine = controller.other_machine(&target, &self.machine);
        Ok(Dial { machine, ..fleet::dial(&target, &self.session, false, Arc::new(Unattended)) })
    }

    /// The job as its worker says that it is.
    pub async fn refreshed(self, controller: &Controller) -> Result<Self, RequestError> {
        self.update(controller, false).await
    }

    /// The job after its whole tree has been killed.
    pub async fn killed(self, controller: &Controller) -> Result<Self, RequestError> {
        // First, so that one which has ended by itself is not said to have been killed.
        self.refreshed(controller).await?.update(controller, true).await
    }

    async fn update(mut self, controller: &Controller, kill: bool) -> Result<Self, RequestError> {
        if !self.may_be_running() {
            return Ok(self);
        }
        let link = controller.links.get(&self.dial(controller)?).await;
        self.refused = matches!(link, Err(ConnectError::Refused(_)));
        let (link, state) = match self.ask_worker(link, kill).await {
            Ok(answer) => answer,
            Err(Lost::Link(error)) => return Ok(Self { status: JobStatus::Unreachable, error, ..self }),
            // It is recorded before it is sent, and may be on its way.
            Err(Lost::Forgotten) if self.pid == 0 && !kill => return Ok(self),
            Err(lost) => return self.ended(JobStatus::Lost, &lost.to_string()).store(controller, None).await,
        };
        (self.status, self.error) = (JobStatus::Running, String::new());
        self.pid = if self.pid == 0 { state.pid } else { self.pid };
        self.printed = state.printed.unwrap_or_default().stdout;
        let Some(exit) = state.exit.filter(|_| state.drained) else {
            if !state.surviving_pids.is_empty() {
                self.error = format!("these processes could not be killed: {:?}", state.surviving_pids);
            }
            return Ok(self);
        };

        let (output, row) = match Log::open(controller, &self, Follow::None, 0).await?.capture().await {
            Ok(captured) => captured,
            Err(Lost::Link(error)) => return Ok(Self { status: JobStatus::Unreachable, error, ..self }),
            Err(_) => Default::default(),
        };
        let status = match exit.ending() {
            Ending::TimedOut => JobStatus::TimedOut,
            Ending::Cancelled => JobStatus::Killed,
            _ if kill => JobStatus::Killed,
            Ending::Error if state.pid != 0 => JobStatus::Lost,
            Ending::Exited | Ending::Error => JobStatus::Exited,
        };
        let ended = Self { exit_code: exit.code, signal: exit.signal, output, ..self.ended(status, &exit.error) };
        let ended = ended.store(controller, row).await?;
        drop(link.client().acknowledge(AcknowledgeRequest { tickets: vec![ended.ticket()] }).await);
        Ok(ended)
    }

    async fn ask_worker(&self, link: Result<Link, ConnectError>, kill: bool) -> Result<(Link, ExecutionState), Lost> {
        let link = link.map_err(|error| match error {
            ConnectError::Gone(cause) => Lost::MachineGone(cause),
            error => Lost::Link(error.to_string()),
        })?;
        if link.info().incarnation != self.incarnation {
            return Err(Lost::WorkerGone);
        }
        let state = match kill {
            true => link.client().cancel_execution(self.ticket()).await.map(|state| Some(state.into_inner())),
            false => {
                let states = link.client().inspect(InspectRequest { tickets: vec![self.ticket()] }).await;
                states.map(|states| states.into_inner().executions.pop())
            }
        };
        let state = state.map_err(|status| Lost::Link(status.message().to_owned()))?;
        Ok((link, state.filter(|state| state.held).ok_or(Lost::Forgotten)?))
    }

    fn ended(self, status: JobStatus, error: &str) -> Self {
        Self { status, error: error.to_owned(), ended_ms: Some(now_ms()), ..self }
    }

    /// Returns the end that stands, which another controller may have recorded first.
    async fn store(self, controller: &Controller, output: Option<OutputRow>) -> Result<Self, RequestError> {
        controller.store.end_job(&self.row(), output.as_ref()).await?;
        self.reloaded(controller).await
    }

    pub(super) async fn reloaded(self, controller: &Controller) -> Result<Self, RequestError> {
        let stored = controller.store.jobs(JobFilter::On { id: &self.id, target: &self.target.name }).await?;
        stored.first().map_or(Ok(self), Self::read)
    }
}
