//! Stored sessions, whoever runs them.

use std::sync::Arc;

use posel_cluster::Member;
use posel_store::{JobFilter, SessionRow};
use rustix::process::{Pid, getpid, test_kill_process};

use super::Session;
use crate::{
    Controller, RequestError, jobs,
    journal::{Kind, View},
};

/// For a session or a scheduled job.
pub fn new_id() -> Result<String, RequestError> {
    let mut id = [0; 6];
    getrandom::fill(&mut id).map_err(|error| RequestError::Unavailable(format!("no randomness: {error}")))?;
    Ok(hex::encode(id))
}

impl Controller {
    /// Names this process in the sessions that it holds.
    pub(crate) fn holder(&self) -> String {
        self.cluster().map_or_else(|| self.process_name(getpid()), |cluster| cluster.me().id)
    }

    /// Its id is not enough: ids are used again, and a killed process keeps its own until its parent has waited.
    fn process_name(&self, pid: Pid) -> String {
        format!("{}:{pid}:{}", self.machine, start_time(pid).unwrap_or_default())
    }

    pub(crate) fn live_session(&self, id: &str) -> Option<Arc<Session>> {
        self.live.lock().get(id).cloned()
    }

    /// Whether the session has neither ended nor lost its controller.
    pub(crate) fn is_running(&self, row: &SessionRow) -> bool {
        if row.status != SessionRow::RUNNING {
            return false;
        }
        if row.holder == self.holder() {
            return self.live.lock().contains_key(&row.id);
        }
        // A member is taken to be alive until it is known not to be.
        self.is_alive(&row.holder).unwrap_or_else(|| Member::machine_of(&row.holder).is_some())
    }

    /// Whether the process with this name still runs. Outside a cluster, that of another machine cannot be told.
    pub(crate) fn is_alive(&self, holder: &str) -> Option<bool> {
        if let Some(cluster) = self.cluster().filter(|_| Member::machine_of(holder).is_some()) {
            return cluster.is_alive(holder);
        }
        let (pid, _) = holder.strip_prefix(&self.machine)?.strip_prefix(':')?.split_once(':')?;
        let pid = Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)?;
        Some(test_kill_process(pid).is_ok() && holder == self.process_name(pid))
    }

    pub(crate) fn status<'a>(&self, row: &'a SessionRow) -> &'a str {
        if row.status == SessionRow::RUNNING && !self.is_running(row) { "interrupted" } else { &row.status }
    }

    pub(crate) async fn find_session(&self, prefix: &str) -> Result<SessionRow, RequestError> {
        if prefix.is_empty() {
            return Err(RequestError::Invalid("no session was named".to_owned()));
        }
        let mut rows = self.store.sessions_starting_with(prefix).await?;
        match (rows.pop(), rows.is_empty()) {
            (Some(row), true) => Ok(row),
            (Some(_), false) => Err(RequestError::Invalid(format!("several sessions start with `{prefix}`"))),
            (None, _) => Err(RequestError::NotFound(format!("there is no session `{prefix}`"))),
        }
    }

    pub(crate) async fn latest_session(&self, user: &str) -> Result<SessionRow, RequestError> {
        let mut rows = self.store.sessions(Some(Kind::Agent.as_str()), Some(user), Some(1), false).await?;
        rows.pop().ok_or_else(|| RequestError::NotFound("there is no session to continue".to_owned()))
    }

    /// Refuses while anything of it runs, since that could not be found again afterwards.
    pub(crate) async fn delete_session(&self, row: &SessionRow) -> Result<(), RequestError> {
        let id = &row.id;
        let root = SessionRow::root_id(id);
        if root != id {
            return Err(RequestError::Invalid(format!("{id} is a sub-agent, which is deleted with session {root}")));
        }
        if self.is_running(row) {
            return Err(RequestError::Invalid(format!("session {id} is running: `posel sessions cancel {id}` first")));
        }
        if row.status == SessionRow::RUNNING && View::load(&self.store, id).await?.has_work_in_flight() {
            return Err(RequestError::Invalid(format!(
                "session {id} was interrupted in a command, which may be running: `posel sessions cancel {id}` first"
            )));
        }
        let jobs = jobs::list(self, JobFilter::Session(id)).await?;
        if let Some(job) = jobs.iter().find(|job| job.is_running()).map(|job| &job.id) {
            return Err(RequestError::Invalid(format!(
                "session {id} has a running job: `posel jobs kill {job}` first"
            )));
        }
        let kept = |error| RequestError::Unavailable(format!("the files of session {id} cannot be removed: {error}"));
        self.files(id).remove().await.map_err(kept)?;
        Ok(self.store.delete_session(id).await?)
    }
}

/// When a live process started, on a system whose `/proc` tells.
fn start_time(pid: Pid) -> Option<String> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut fields = after_name.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18).map(str::to_owned)
}
