//! The events that can be searched, and how far each session has been indexed.
//!
//! A journal's commit does none of this. It only clears the session's `settled` when the status changes.

use crate::{Store, StoreError, full_text};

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

impl Store {
    /// Oldest first. The condition is that of the index `sessions_to_index`.
    pub async fn backlogs(&self) -> Result<Vec<Backlog>, StoreError> {
        let query = sqlx::query_as(
            "SELECT id, user_name, indexed_to FROM sessions
             WHERE settled = 0 AND kind IN ('agent', 'cron', 'exec')
             AND EXISTS (SELECT 1 FROM events WHERE session = sessions.id AND position > indexed_to)
             ORDER BY created_ms",
        );
        let backlog =
            |(session, user, indexed): (_, _, i64)| Backlog { session, user, indexed: indexed.cast_unsigned() };
        Ok(query.fetch_all(&self.pool).await?.into_iter().map(backlog).collect())
    }

    /// Leaves out the sessions that somebody else has indexed or deleted meanwhile.
    pub async fn index(&self, batch: &[Indexed]) -> Result<(), StoreError> {
        let (_turn, mut transaction) = self.begin().await?;
        for Indexed { backlog, through, messages } in batch {
            let advance = sqlx::query(
                "UPDATE sessions SET indexed_to = $3, settled = CASE
                     WHEN status = 'running' OR EXISTS (SELECT 1 FROM events WHERE session = $1 AND position > $3)
                     THEN 0 ELSE 1 END
                 WHERE id = $1 AND indexed_to = $2",
            );
            let advance =
                advance.bind(&backlog.session).bind(backlog.indexed.cast_signed()).bind(through.cast_signed());
            if advance.execute(&mut *transaction).await?.rows_affected() > 0 {
                full_text::insert(&mut transaction, backlog, messages).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// The event bodies of a session's first `count` messages from `position` on.
    pub async fn messages_from(&self, session: &str, position: u64, count: u32) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT body FROM messages JOIN events USING (session, position)
                   WHERE session = $1 AND position >= $2 ORDER BY position LIMIT $3";
        self.messages(sql, session, position, count).await
    }

    /// Those of its last `count` messages before `position`, oldest first.
    pub async fn messages_before(&self, session: &str, position: u64, count: u32) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT body FROM messages JOIN events USING (session, position)
                   WHERE session = $1 AND position < $2 ORDER BY position DESC LIMIT $3";
        Ok(self.messages(sql, session, position, count).await?.into_iter().rev().collect())
    }

    async fn messages(
        &self,
        sql: &'static str,
        session: &str,
        position: u64,
        count: u32,
    ) -> Result<Vec<String>, StoreError> {
        let query = sqlx::query_scalar(sql).bind(session).bind(i64::try_from(position).unwrap_or(i64::MAX));
        Ok(query.bind(i64::from(count)).fetch_all(&self.pool).await?)
    }
}
