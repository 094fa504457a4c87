use sqlx::{AnyConnection, Row, any::AnyRow};

use crate::{Lease, Store, StoreError, after_prefix};

#[derive(Debug, Clone, PartialEq)]
pub struct SessionRow {
    pub id: String,
    pub kind: String,
    pub title: String,
    pub user: String,
    pub holder: String,
    pub status: String,
    pub created_ms: i64,
    pub updated_ms: i64,
}

impl SessionRow {
    /// The status of a session that has not ended.
    pub const RUNNING: &str = "running";
    /// The kind of a scheduled job's run.
    pub const SCHEDULED: &str = "cron";
    /// The kind of a session that has a parent.
    pub const SUBAGENT: &str = "subagent";

    /// A sub-agent's id extends its parent's, so a tree is a range of ids.
    pub fn child_id(parent: &str, call: u64, index: usize) -> String {
        format!("{parent}.{call}.{index}")
    }

    /// The id of the session at the top of this one's tree.
    pub fn root_id(id: &str) -> &str {
        id.split_once('.').map_or(id, |(root, _)| root)
    }

    fn read(row: AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            kind: row.try_get("kind")?,
            title: row.try_get("title")?,
            user: row.try_get("user_name")?,
            holder: row.try_get("holder")?,
            status: row.try_get("status")?,
            created_ms: row.try_get("created_ms")?,
            updated_ms: row.try_get("updated_ms")?,
        })
    }

    pub(crate) async fn insert(&self, lease: &Lease, connection: &mut AnyConnection) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO sessions (id, kind, title, user_name, epoch, holder, status, created_ms, updated_ms)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(&self.id)
        .bind(&self.kind)
        .bind(&self.title)
        .bind(&self.user)
        .bind(lease.epoch)
        .bind(&self.holder)
        .bind(&self.status)
        .bind(self.created_ms)
        .bind(self.updated_ms)
        .execute(connection)
        .await
        .map(drop)
    }
}

impl Store {
    /// Takes a session from whoever held it: from now on their appends are refused.
    pub async fn take_session(&self, id: &str, holder: &str) -> Result<Lease, StoreError> {
        let (_turn, mut transaction) = self.begin().await?;
        let epochs: Vec<i64> =
            sqlx::query_scalar("UPDATE sessions SET epoch = epoch + 1, holder = $1 WHERE id = $2 RETURNING epoch")
                .bind(holder)
                .bind(id)
                .fetch_all(&mut *transaction)
                .await?;
        transaction.commit().await?;
        Ok(Lease { session: id.to_owned(), epoch: *epochs.first().ok_or(StoreError::Fenced)? })
    }

    /// Whether nobody has taken or deleted the session since this lease was given.
    pub async fn holds(&self, lease: &Lease) -> Result<bool, StoreError> {
        let epoch = sqlx::query_scalar("SELECT epoch FROM sessions WHERE id = $1").bind(&lease.session);
        Ok(epoch.fetch_optional(&self.pool).await? == Some(lease.epoch))
    }

    /// At most two of the sessions whose id starts with `prefix`: enough to tell whether it is unique.
    /// A sub-agent is found only by its whole id.
    pub async fn sessions_starting_with(&self, prefix: &str) -> Result<Vec<SessionRow>, StoreError> {
        let query =
            sqlx::query("SELECT * FROM sessions WHERE id >= $1 AND id < $2 AND (id = $1 OR kind <> $3) LIMIT 2");
        Ok(query
            .bind(prefix)
            .bind(after_prefix(prefix))
            .bind(SessionRow::SUBAGENT)
            .try_map(SessionRow::read)
            .fetch_all(&self.pool)
            .await?)
    }

    /// Most recently active first.
    pub async fn sessions(
        &self,
        kind: Option<&str>,
        user: Option<&str>,
        limit: Option<u32>,
        subagents: bool,
    ) -> Result<Vec<SessionRow>, StoreError> {
        Ok(sqlx::query(
            "SELECT * FROM sessions WHERE ($1 = '' OR kind = $1) AND ($2 = '' OR user_name = $2)
             AND kind <> $4 ORDER BY updated_ms DESC LIMIT $3",
        )
        .bind(kind.unwrap_or_default())
        .bind(user.unwrap_or_default())
        .bind(limit.map_or(i64::MAX, i64::from))
        .bind(if subagents { "" } else { SessionRow::SUBAGENT })
        .try_map(SessionRow::read)
        .fetch_all(&self.pool)
        .await?)
    }

    /// Deletes a session with its journal, output, jobs and sub-agents.
    pub async fn delete_session(&self, id: &str) -> Result<(), StoreError> {
        let (_turn, mut transaction) = self.begin().await?;
        let delete = sqlx::query("DELETE FROM sessions WHERE id = $1 OR (id > $2 AND id < $3)");
        let [from, to] = descendants(id);
        delete.bind(id).bind(from).bind(to).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}

/// The ids of a session's sub-agents, and of theirs, lie between these.
pub(crate) fn descendants(id: &str) -> [String; 2] {
    let prefix = format!("{id}.");
    let end = after_prefix(&prefix);
    [prefix, end]
}
