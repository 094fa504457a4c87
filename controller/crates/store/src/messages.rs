//! The events that can be searched, and how far each session has been indexed.
//!
//! A journal's commit does none of this. It only clears the session's `settled` when the status changes.

use futures::FutureExt;
use sqlx::AnyConnection;

use crate::{
    Store, StoreError,
    database::Dialect,
    statement::{scalar, sql, tuple},
};

/// A session with events that have not been indexed.
pub struct Backlog {
    pub session: String,
    pub user: String,
    /// The position up to which it has been.
    pub indexed: u64,
}

pub struct MessageRow {
    pub position: u64,
    pub role: &'static str,
    pub time_ms: i64,
    /// Normalised, with a space between each two.
    pub words: String,
}

/// The messages among a backlog's events up to the position `through`.
pub struct Indexed {
    pub backlog: Backlog,
    pub through: u64,
    pub messages: Vec<MessageRow>,
}

impl Indexed {
    async fn write(&self, dialect: Dialect, transaction: &mut AnyConnection) -> sqlx::Result<()> {
        let Self { backlog, through, messages } = self;
        let advance = sql("UPDATE sessions SET indexed_to = $3 WHERE id = $1 AND indexed_to = $2");
        if !advance.bind(&backlog.session).bind(backlog.indexed).bind(*through).run(transaction).await? {
            return Ok(());
        }
        // Only a statement that begins once the row is locked sees the events of an append that it waited for.
        let settle = sql("UPDATE sessions SET settled = 1 WHERE id = $1 AND status <> 'running'
                          AND NOT EXISTS (SELECT 1 FROM events WHERE session = $1 AND position > $2)");
        settle.bind(&backlog.session).bind(*through).run(transaction).await?;
        for message in messages {
            let insert =
                sql(dialect.insert_message()).bind(&backlog.session).bind(message.position).bind(&backlog.user);
            insert.bind(message.role).bind(message.time_ms).bind(&message.words).run(transaction).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Oldest first. The condition is that of the index `sessions_to_index`.
    pub async fn backlogs(&self) -> Result<Vec<Backlog>, StoreError> {
        let select = sql("SELECT id, user_name, indexed_to FROM sessions
             WHERE settled = 0 AND kind IN ('agent', 'cron', 'exec')
             AND EXISTS (SELECT 1 FROM events WHERE session = sessions.id AND position > indexed_to)
             ORDER BY created_ms");
        let backlog =
            |(session, user, indexed): (_, _, i64)| Backlog { session, user, indexed: indexed.cast_unsigned() };
        Ok(self.all(select, tuple).await?.into_iter().map(backlog).collect())
    }

    /// Leaves out the sessions that somebody else has indexed or deleted meanwhile.
    pub async fn index(&self, batch: &[Indexed]) -> Result<(), StoreError> {
        let dialect = self.database.dialect;
        // Messages are numbered oldest first, and appends lock sessions in another order. Holding one lock at a time
        // cannot deadlock with them.
        let sessions_at_once = if dialect == Dialect::Sqlite { usize::MAX } else { 1 };
        for batch in batch.chunks(sessions_at_once) {
            self.write(|mut transaction| {
                async move {
                    for indexed in batch {
                        indexed.write(dialect, &mut transaction).await?;
                    }
                    Ok(())
                }
                .boxed()
            })
            .await?;
        }
        Ok(())
    }

    /// The event bodies of a session's first `count` messages from `position` on.
    pub async fn messages_from(&self, session: &str, position: u64, count: u32) -> Result<Vec<String>, StoreError> {
        let select = sql("SELECT body FROM messages JOIN events USING (session, position)
                          WHERE session = $1 AND position >= $2 ORDER BY position LIMIT $3");
        self.all(select.bind(session).bind(position).bind(count), scalar).await
    }

    /// Those of its last `count` messages before `position`, oldest first.
    pub async fn messages_before(&self, session: &str, position: u64, count: u32) -> Result<Vec<String>, StoreError> {
        let select = sql("SELECT body FROM messages JOIN events USING (session, position)
                          WHERE session = $1 AND position < $2 ORDER BY position DESC LIMIT $3");
        Ok(self.all(select.bind(session).bind(position).bind(count), scalar).await?.into_iter().rev().collect())
    }
}
