//! Each user's notes.

use crate::{
    Lease, Store, StoreError,
    statement::{sql, tuple},
};

pub struct NotebookRow {
    pub user: String,
    pub target: String,
    /// Zero for one that has never been written.
    pub revision: i64,
    pub body: String,
}

impl Store {
    pub async fn notebooks(&self, user: &str) -> Result<Vec<NotebookRow>, StoreError> {
        let select = sql("SELECT target, revision, body FROM notebooks WHERE user_name = $1").bind(user);
        let row = |(target, revision, body)| NotebookRow { user: user.to_owned(), target, revision, body };
        Ok(self.all(select, tuple).await?.into_iter().map(row).collect())
    }

    /// Says whether it was still at `row.revision`, and so was written. `call` is the session and position that write.
    pub async fn write_notebook(&self, row: &NotebookRow, call: Option<(&Lease, u64)>) -> Result<bool, StoreError> {
        let write = sql("INSERT INTO notebooks (user_name, target, revision, body) VALUES ($1, $2, 1, $4)
             ON CONFLICT (user_name, target) DO UPDATE SET revision = $3 + 1, body = $4 WHERE notebooks.revision = $3");
        let write = &write.bind(&row.user).bind(&row.target).bind(row.revision).bind(&row.body);
        self.write(|mut transaction| {
            Box::pin(async move {
                let is_written = write.run(&mut transaction).await?;
                if let Some((lease, position)) = call.filter(|_| is_written) {
                    if !lease.lock().run(&mut transaction).await? {
                        return Err(StoreError::Fenced);
                    }
                    let mark = sql("INSERT INTO notebook_calls (session, position) VALUES ($1, $2)");
                    mark.bind(&lease.session).bind(position).run(&mut transaction).await?;
                }
                Ok(is_written)
            })
        })
        .await
    }

    pub async fn has_written_notebook(&self, session: &str, position: u64) -> Result<bool, StoreError> {
        let select = sql("SELECT position FROM notebook_calls WHERE session = $1 AND position = $2");
        Ok(self.first(select.bind(session).bind(position), |_| Ok(())).await?.is_some())
    }
}
