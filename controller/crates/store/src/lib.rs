//! The SQL layer. Every statement is written once, in SQL that both SQLite and PostgreSQL accept,
//! except for those of `full_text`.
//!
//! Bodies are opaque here: what an event or a job means is the controller's business.

mod audit;
mod cron;
mod error;
mod full_text;
mod group_commit;
mod jobs;
mod journal;
mod messages;
mod notebooks;
mod open;
mod outputs;
mod sessions;
mod tokens;
mod visits;
mod workers;

use sqlx::{Any, AnyPool, Transaction};
use tokio::sync::{Mutex, MutexGuard};

pub use audit::{AuditFilter, AuditKey, AuditRow};
pub use cron::{CronJobRow, CronRunRow};
pub use error::StoreError;
pub use full_text::{Hit, Phrase, SearchFilter, SearchOrder};
pub use jobs::{JobFilter, JobRow};
pub use journal::{Lease, Write};
pub use messages::{Backlog, Indexed, MessageRow};
pub use notebooks::NotebookRow;
pub use outputs::OutputRow;
pub use sessions::SessionRow;
pub use tokens::TokenRow;
pub use visits::VisitRow;
pub use workers::{AuthorityRow, JoinTokenRow, WorkerRow};

pub struct Store {
    pool: AnyPool,
    id: String,
    /// SQLite has one writer, and makes the others sleep and poll. Queueing here is both quicker and fair.
    writer: std::sync::Arc<Mutex<()>>,
    /// Those that wait for the writer.
    appends: parking_lot::Mutex<Vec<group_commit::Append>>,
}

impl Store {
    /// Random, and fixed when the database is made. Workers of different stores share nothing.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Begins a transaction whose first statement must be a write: SQLite cannot wait for its lock after a read.
    async fn begin(&self) -> Result<(MutexGuard<'_, ()>, Transaction<'static, Any>), StoreError> {
        Ok((self.writer.lock().await, self.pool.begin().await?))
    }
}

/// The exclusive upper bound of the ids that start with `prefix`, so that the lookup can use an index.
fn after_prefix(prefix: &str) -> String {
    format!("{prefix}zzzz")
}

#[cfg(test)]
mod tests;
