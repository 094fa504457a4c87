//! Each user's notes.

use crate::{Store, StoreError};

pub struct NotebookRow {
    pub user: String,
    pub target: String,
    /// Zero for one that has never been written.
    pub revision: i64,
    pub body: String,
}

impl Store {
    pub async fn notebooks(&self, user: &str) -> Result<Vec<NotebookRow>, StoreError> {
        let query = sqlx::query_as("SELECT target, revision, body FROM notebooks WHERE user_name = $1").bind(user);
        let row = |(target, revision, body)| NotebookRow { user: user.to_owned(), target, revision, body };
        Ok(query.fetch_all(&self.pool).await?.into_iter().map(row).collect())
    }

    /// Says whether it was still at `row.revision`, and so was written. `call` is the session and position that write.
    pub async fn write_notebook(&self, row: &NotebookRow, call: Option<(&str, u64)>) -> Result<bool, StoreError> {
        let (_turn, mut transaction) = self.begin().await?;
        let write = sqlx::query(
            "INSERT INTO notebooks (user_name, target, revision, body) VALUES ($1, $2, 1, $4)
             ON CONFLICT (user_name, target) DO UPDATE SET revision = $3 + 1, body = $4 WHERE notebooks.revision = $3",
        );
        let write = write.bind(&row.user).bind(&row.target).bind(row.revision).bind(&row.body);
        if write.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        if let Some((session, position)) = call {
            let mark = sqlx::query("INSERT INTO notebook_calls (session, position) VALUES ($1, $2)");
            mark.bind(session).bind(position.cast_signed()).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    pub async fn has_written_notebook(&self, session: &str, position: u64) -> Result<bool, StoreError> {
        let query = sqlx::query("SELECT position FROM notebook_calls WHERE session = $1 AND position = $2");
        Ok(query.bind(session).bind(position.cast_signed()).fetch_optional(&self.pool).await?.is_some())
    }
}
