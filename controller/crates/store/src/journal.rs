use sqlx::{AnyConnection, AssertSqlSafe};

use crate::{
    AuditKey, AuditRow, JobRow, OutputRow, SessionRow, Store, StoreError, VisitRow,
    statement::{Statement, placeholders, scalar, sql},
};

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

    /// Changes no row if the lease is lost. Else it locks the row, so that a takeover waits for this transaction.
    pub(crate) fn lock(&self) -> Statement<'_> {
        sql("UPDATE sessions SET epoch = epoch WHERE id = $1 AND epoch = $2").bind(&self.session).bind(self.epoch)
    }

    /// The same, and notes the session's activity.
    fn fence(&self, now_ms: i64) -> Statement<'_> {
        let update = sql("UPDATE sessions SET updated_ms = $1 WHERE id = $2 AND epoch = $3");
        update.bind(now_ms).bind(&self.session).bind(self.epoch)
    }
}

/// One part of an append.
#[derive(Debug)]
pub enum Write {
    /// It comes first, and is fenced if there is such a session already.
    Session(SessionRow),
    /// The same, and fenced too if its parent has been taken.
    Subagent {
        row: SessionRow,
        parent: Lease,
    },
    Status(&'static str),
    Event {
        position: u64,
        body: String,
    },
    Output(OutputRow),
    Job(JobRow),
    Visit(VisitRow),
    Audit(AuditRow),
    AuditEnd {
        key: AuditKey,
        results: String,
    },
}

/// One append's statements. The first is the fence.
pub(crate) async fn write(
    connection: &mut AnyConnection,
    lease: &Lease,
    now_ms: i64,
    writes: &[Write],
) -> Result<(), StoreError> {
    let is_held = match writes.first() {
        Some(Write::Session(row)) => row.insert(lease).run(connection).await?,
        Some(Write::Subagent { row, parent }) => {
            parent.lock().run(connection).await? && row.insert(lease).run(connection).await?
        }
        _ => lease.fence(now_ms).run(connection).await?,
    };
    if !is_held {
        return Err(StoreError::Fenced);
    }
    let mut events = Vec::new();
    for write in writes {
        let statement = match write {
            Write::Session(_) | Write::Subagent { .. } => continue,
            Write::Event { position, body } => {
                events.push((*position, body));
                continue;
            }
            Write::Output(row) => {
                row.insert(&lease.session, connection).await?;
                continue;
            }
            Write::Status(status) => {
                sql("UPDATE sessions SET status = $1, settled = 0 WHERE id = $2").bind(*status).bind(&lease.session)
            }
            Write::Audit(row) => row.insert(),
            Write::AuditEnd { key, results } => key.complete(results),
            Write::Visit(row) => row.upsert(),
            Write::Job(row) => row.upsert(),
        };
        statement.run(connection).await?;
    }
    for events in events.chunks(EVENTS_PER_STATEMENT) {
        let insert = format!("INSERT INTO events (session, position, body) VALUES {}", placeholders(events.len(), 3));
        let mut insert = sql(AssertSqlSafe(insert));
        for (position, body) in events {
            insert = insert.bind(&lease.session).bind(*position).bind(*body);
        }
        insert.run(connection).await?;
    }
    Ok(())
}

impl Store {
    /// The bodies of a session's events after a position, in order.
    pub async fn events(&self, session: &str, after: u64) -> Result<Vec<String>, StoreError> {
        let select = sql("SELECT body FROM events WHERE session = $1 AND position > $2 ORDER BY position");
        self.all(select.bind(session).bind(after), scalar).await
    }
}
