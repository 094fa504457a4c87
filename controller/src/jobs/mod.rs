//! Jobs: executions that nobody is waiting for. They outlive their session's run, and the controller.
//!
//! A job's row says where to find it. Its worker is asked for its state until it has ended; then its
//! output moves to the store, and the worker may forget it.

mod attend;
mod job;
mod log;
mod watch;

use futures::future::try_join_all;
use indexmap::IndexMap;
use posel_inventory::natural_order;
use posel_store::JobFilter;

pub use self::{
    attend::attend,
    job::{Job, JobStatus, execution_name},
    log::Log,
    watch::Watchers,
};
use crate::{Controller, RequestError};

/// The jobs that run, or ended within the last day.
pub fn recent() -> JobFilter<'static> {
    JobFilter::AliveSince(crate::journal::now_ms() - 24 * 60 * 60 * 1000)
}

/// The jobs as they are stored, without asking their workers: the oldest first, each with its targets in order.
pub async fn stored(controller: &Controller, filter: JobFilter<'_>) -> Result<Vec<Job>, RequestError> {
    let rows = controller.store.jobs(filter).await?;
    let mut by_id: IndexMap<&str, Vec<_>> = IndexMap::new();
    rows.iter().for_each(|row| by_id.entry(&row.id).or_default().push(row));
    by_id.values_mut().for_each(|rows| rows.sort_by(|a, b| natural_order(&a.target, &b.target)));
    by_id.into_values().flatten().map(Job::read).collect()
}

/// The jobs as they are now.
pub async fn list(controller: &Controller, filter: JobFilter<'_>) -> Result<Vec<Job>, RequestError> {
    refresh(controller, stored(controller, filter).await?).await
}

pub async fn refresh(controller: &Controller, jobs: Vec<Job>) -> Result<Vec<Job>, RequestError> {
    try_join_all(jobs.into_iter().map(|job| job.refreshed(controller))).await
}

pub async fn kill(controller: &Controller, jobs: Vec<Job>) -> Result<Vec<Job>, RequestError> {
    try_join_all(jobs.into_iter().map(|job| job.killed(controller))).await
}

/// The stored job that `name` stands for, on each of its targets: a prefix of its id, and perhaps `@TARGET`.
pub async fn find(controller: &Controller, name: &str) -> Result<Vec<Job>, RequestError> {
    let (prefix, target) = name.split_once('@').map_or((name, None), |(prefix, target)| (prefix, Some(target)));
    let prefix = prefix.strip_prefix(job::ID_PREFIX).unwrap_or(prefix);
    let mut jobs = stored(controller, JobFilter::IdPrefix(&format!("{}{prefix}", job::ID_PREFIX))).await?;
    jobs.retain(|job| !prefix.is_empty() && target.is_none_or(|target| job.target.name == target));
    match jobs.first() {
        None => Err(RequestError::NotFound(format!("there is no job `{name}`"))),
        Some(first) if jobs.iter().any(|job| job.id != first.id) => {
            Err(RequestError::Invalid(format!("several jobs start with `{name}`")))
        }
        Some(_) => Ok(jobs),
    }
}
