//! Jobs that run on a schedule.
//!
//! ```text
//!            ┌─▶ missed
//! a slot ────┼─▶ skipped
//!            └─▶ queued ──▶ running ──▶ ran | failed        each end may then go to the job's webhook
//! ```
//!
//! All state is in the store, and each step is a write to the revision that was read, so any number of controllers
//! can look after the same jobs. [`slots`] decides what becomes of a slot, [`scheduler`] makes the steps as they
//! fall due, and [`runner`] takes one run through its session. A run's session has its id from the moment that the
//! slot is claimed, so whoever finds the run abandoned resumes that session and starts no other.

mod job;
mod manage;
mod run;
mod runner;
mod schedule;
mod scheduler;
mod slots;
mod verdict;
mod webhook;

pub use self::{
    job::{Job, Overlap, Rights, Spec, Work},
    manage::Jobs,
    run::{Delivery, Run},
    schedule::Schedule,
    scheduler::{absence, keep_schedules},
    verdict::BRIEFING,
    webhook::Webhook,
};
use crate::RequestError;

/// Reads the body of a job's or a run's row.
fn stored<T: serde::de::DeserializeOwned>(job: &str, body: &str) -> Result<T, RequestError> {
    serde_json::from_str(body).map_err(|error| RequestError::Unavailable(format!("job {job} cannot be read: {error}")))
}
