//! The SQL layer. Every statement is written once, in SQL that both SQLite and PostgreSQL accept,
//! except for migrations and those of `full_text`.
//!
//! Bodies are opaque here: what an event or a job means is the controller's business.

mod address;
mod audit;
mod cron;
mod database;
mod error;
mod full_text;
mod group_commit;
mod import;
mod jobs;
mod journal;
mod messages;
mod migrations;
mod notebooks;
mod outputs;
mod postgres;
mod retry;
mod sessions;
mod sqlite;
mod statement;
mod tokens;
mod visits;
mod workers;

use std::sync::Arc;

pub use address::{DatabaseUrl, DatabaseUrlError};
pub use audit::{AuditFilter, AuditKey, AuditRow};
pub use cron::{CronJobRow, CronRunRow};
use database::{Database, Dialect};
pub use error::{ImportError, StoreError};
pub use full_text::{Hit, Phrase, SearchFilter, SearchOrder};
pub use import::{Belongings, Imported, SessionFile};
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
    database: Arc<Database>,
    id: String,
    /// Those that wait for a writer.
    appends: parking_lot::Mutex<Vec<group_commit::Append>>,
}

impl Store {
    fn new(pool: sqlx::AnyPool, dialect: Dialect, id: String) -> Self {
        Self { database: Database::new(pool, dialect), id, appends: Default::default() }
    }

    /// Random, and fixed when the database is made. Workers of different stores share nothing.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub async fn close(&self) {
        self.database.close().await;
    }
}

/// The exclusive upper bound of the ids that start with `prefix`, so that the lookup can use an index.
fn after_prefix(prefix: &str) -> String {
    format!("{prefix}zzzz")
}

#[cfg(test)]
mod tests;
