use sqlx::{AnyConnection, AssertSqlSafe};

use crate::{AuditKey, AuditRow, JobRow, OutputRow, SessionRow, Store, StoreError, VisitRow};

/// A statement costs a round trip to the database. The limit keeps the cache of prepared ones small.
const EVENTS_PER_STATEMENT: usize = 16;

/// The right to append to a session, until somebody takes it.
#[derive(Debug, Clone)]
pub struct Lease {
    pub session: String,
    pub epoch: i64,
}

impl Lease {
    /// The lease of a new session, whose first append starts with [`Write::Session`].
    pub fn first(session: String) -> Self {
        Self { session, epoch: 1 }
    }
}

/// One part of an append.
#[derive(Debug)]
pub enum Write {
    Session(SessionRow),
    Status(&'static str),
    Event { position: u64, body: String },
    Output(OutputRow),
    Job(JobRow),
    Visit(VisitRow),
    Audit(AuditRow),
    AuditEnd { key: AuditKey, results: String },
}

/// One append's statements. The first is the fence.
pub(crate) async fn write(
    connection: &mut AnyConnection,
    lease: &Lease,
    now_ms: i64,
    writes: &[Write],
) -> Result<(), StoreError> {
    if !matches!(writes.first(), Some(Write::Session(_))) {
        // The update also locks the row, so that a takeover waits for this transaction.
        let fence = sqlx::query("UPDATE sessions SET updated_ms = $1 WHERE id = $2 AND epoch = $3");
        let fence = fence.bind(now_ms).bind(&lease.session).bind(lease.epoch).execute(&mut *connection).await?;
        if fence.rows_affected() == 0 {
            return Err(StoreError::Fenced);
        }
    }
    let mut events = Vec::new();
    for write in writes {
        match write {
            Write::Session(row) => row.insert(lease, connection).await?,
            Write::Status(status) => {
                let update = sqlx::query("UPDATE sessions SET status = $1, settled = 0 WHERE id = $2");
                update.bind(*status).bind(&lease.session).execute(&mut *connection).await?;
            }
            Write::Event { position, body } => events.push((position.cast_signed(), body)),
            Write::Output(row) => row.insert(&lease.session, connection).await?,
            Write::Audit(row) => row.insert(connection).await?,
            Write::AuditEnd { key, results } => key.complete(results, connection).await?,
            Write::Visit(row) => row.upsert(connection).await?,
            Write::Job(row) => row.upsert(connection).await?,
        }
    }
    for events in events.chunks(EVENTS_PER_STATEMENT) {
        let rows: Vec<_> = (1..=events.len()).map(|n| format!("($1, ${}, ${})", 2 * n, 2 * n + 1)).collect();
        let insert = format!("INSERT INTO events (session, position, body) VALUES {}", rows.join(", "));
        let insert = sqlx::query(AssertSqlSafe(insert)).bind(&lease.session);
        let insert = events.iter().fold(insert, |insert, (position, body)| insert.bind(position).bind(*body));
        insert.execute(&mut *connection).await?;
    }
    Ok(())
}

impl Store {
    /// The bodies of a session's events after a position, in order.
    pub async fn events(&self, session: &str, after: u64) -> Result<Vec<String>, StoreError> {
        let query =
            sqlx::query_scalar("SELECT body FROM events WHERE session = $1 AND position > $2 ORDER BY position");
        Ok(query.bind(session).bind(i64::try_from(after).unwrap_or(i64::MAX)).fetch_all(&self.pool).await?)
    }
}
