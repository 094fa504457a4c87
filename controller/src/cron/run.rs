//! What became of one slot. These types are a stored format.

use posel_store::{CronRunRow, Store};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Job;
use crate::RequestError;

/// For how long a run stays its controller's without a word from it.
pub const LEASE_MS: i64 = 30_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub job: String,
    pub number: i64,
    #[serde(skip)]
    pub revision: i64,
    pub slot_ms: i64,
    pub status: Status,
    pub reason: String,
    pub late: bool,
    /// Somebody asked for it, outside the schedule.
    pub manual: bool,
    /// The id that its session has, or will have.
    pub session: String,
    /// Its session has been stored.
    pub begun: bool,
    /// The controller process that runs it, and until when that holds.
    pub holder: String,
    pub lease_ms: i64,
    pub started_ms: Option<i64>,
    pub ended_ms: Option<i64>,
    /// Masked and bounded.
    pub output: String,
    pub delivery: Option<Delivery>,
    /// Why the last try to deliver it failed.
    pub delivery_error: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    Running,
    Ran,
    Failed,
    Missed,
    Skipped,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Pending { tries: u32, due_ms: i64 },
    Sent,
    Failed,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Ran => "ran",
            Self::Failed => "failed",
            Self::Missed => "missed",
            Self::Skipped => "skipped",
        }
    }

    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Missed)
    }
}

impl Run {
    /// The job's next run, queued.
    pub(super) fn next(job: &mut Job, slot_ms: i64) -> Self {
        job.runs += 1;
        let session = hex::encode(&Sha256::digest(format!("{} {}", job.id, job.runs))[..6]);
        Self { job: job.id.clone(), number: job.runs, slot_ms, session, ..Self::default() }
    }

    pub(super) fn take(&mut self, holder: String, now_ms: i64) {
        (self.status, self.holder, self.lease_ms) = (Status::Running, holder, now_ms + LEASE_MS);
        self.started_ms.get_or_insert(now_ms);
    }

    /// Ends it, and leaves it for the job's webhook if that wants it.
    pub(super) fn end(&mut self, job: &Job, status: Status, reason: String, now_ms: i64) {
        (self.status, self.reason, self.ended_ms) = (status, reason, Some(now_ms));
        let wanted = job.spec.webhook.as_ref().is_some_and(|webhook| status.is_failure() || !webhook.failures_only);
        self.delivery = wanted.then_some(Delivery::Pending { tries: 0, due_ms: now_ms });
    }

    /// For an end that has been stored.
    pub(super) fn count_end(&self) {
        let outcome = self.status.as_str();
        posel_telemetry::count(posel_telemetry::Counter::CronRun { outcome });
        tracing::info!(job = self.job, run = self.number, outcome, "a scheduled run has ended");
    }

    /// Says no if somebody else has changed it since it was read, or it is gone.
    pub(super) async fn write(&mut self, store: &Store) -> Result<bool, RequestError> {
        let written = store.write_cron_run(&self.row()).await?;
        self.revision += i64::from(written);
        Ok(written)
    }

    pub(super) fn read(row: &CronRunRow) -> Result<Self, RequestError> {
        Ok(Self { revision: row.revision, ..super::stored(&row.job, &row.body)? })
    }

    pub(super) fn row(&self) -> CronRunRow {
        let open = self.status.is_active() || matches!(self.delivery, Some(Delivery::Pending { .. }));
        let body = serde_json::json!(self).to_string();
        CronRunRow { job: self.job.clone(), number: self.number, revision: self.revision, open, body }
    }
}
