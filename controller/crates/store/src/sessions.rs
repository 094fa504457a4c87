use sqlx::{Row, any::AnyRow};

use crate::{
    Lease, Store, StoreError, after_prefix,
    statement::{Statement, scalar, sql},
};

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

    pub(crate) fn insert(&self, lease: &Lease) -> Statement<'_> {
        sql("INSERT INTO sessions (id, kind, title, user_name, epoch, holder, status, created_ms, updated_ms)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING")
        .bind(&self.id)
        .bind(&self.kind)
        .bind(&self.title)
        .bind(&self.user)
        .bind(lease.epoch)
        .bind(&self.holder)
        .bind(&self.status)
        .bind(self.created_ms)
        .bind(self.updated_ms)
    }
}

impl Store {
    /// Takes a session from whoever held it: from now on their appends are refused, also those to its sub-agents.
    pub async fn take_session(&self, id: &str, holder: &str) -> Result<Lease, StoreError> {
        self.take(id, holder, None, None).await?.ok_or(StoreError::Fenced)
    }

    /// Takes a session only if it is still running, and still `from`'s. Of several that try, one gets it.
    pub async fn take_session_from(&self, id: &str, from: &str, holder: &str) -> Result<Option<Lease>, StoreError> {
        self.take(id, holder, Some(from), None).await
    }

    /// Only for whoever holds its parent.
    pub async fn take_subagent(&self, id: &str, parent: &Lease, holder: &str) -> Result<Lease, StoreError> {
        self.take(id, holder, None, Some(parent)).await?.ok_or(StoreError::Fenced)
    }

    async fn take(
        &self,
        id: &str,
        holder: &str,
        from: Option<&str>,
        parent: Option<&Lease>,
    ) -> Result<Option<Lease>, StoreError> {
        let take = sql("UPDATE sessions SET epoch = epoch + 1, holder = $1
                        WHERE id = $2 AND ($3 = 0 OR (holder = $4 AND status = 'running')) RETURNING epoch");
        let take = &take.bind(holder).bind(id).bind(i64::from(from.is_some())).bind(from.unwrap_or_default());
        let [first, last] = descendants(id);
        let fence = sql("UPDATE sessions SET epoch = epoch + 1 WHERE id > $1 AND id < $2 AND status = 'running'");
        let fence = &fence.bind(first).bind(last);
        self.write(|mut transaction| {
            Box::pin(async move {
                if let Some(parent) = parent
                    && !parent.lock().run(&mut transaction).await?
                {
                    return Ok(None);
                }
                let Some(epoch) = take.rows(&mut transaction, scalar).await?.pop() else { return Ok(None) };
                // A pass may wait for a sub-agent that is starting one of its own, which only the next pass sees.
                let mut fenced = 0;
                loop {
                    let now = fence.count(&mut transaction).await?;
                    if std::mem::replace(&mut fenced, now) == now {
                        return Ok(Some(Lease { session: id.to_owned(), epoch }));
                    }
                }
            })
        })
        .await
    }

    /// Whether nobody has taken or deleted the session since this lease was given.
    pub async fn holds(&self, lease: &Lease) -> Result<bool, StoreError> {
        let select = sql("SELECT epoch FROM sessions WHERE id = $1").bind(&lease.session);
        Ok(self.first(select, scalar).await? == Some(lease.epoch))
    }

    /// Sub-agents too, in no order.
    pub async fn running_sessions(&self) -> Result<Vec<SessionRow>, StoreError> {
        self.all(sql("SELECT * FROM sessions WHERE status = 'running'"), SessionRow::read).await
    }

    /// At most two of the sessions whose id starts with `prefix`: enough to tell whether it is unique.
    /// A sub-agent is found only by its whole id.
    pub async fn sessions_starting_with(&self, prefix: &str) -> Result<Vec<SessionRow>, StoreError> {
        let select =
            sql("SELECT * FROM sessions WHERE id >= $1 AND id < $2 AND (id = $1 OR kind <> $3) ORDER BY id LIMIT 2");
        self.all(select.bind(prefix).bind(after_prefix(prefix)).bind(SessionRow::SUBAGENT), SessionRow::read).await
    }

    /// Most recently active first.
    pub async fn sessions(
        &self,
        kind: Option<&str>,
        user: Option<&str>,
        limit: Option<u32>,
        subagents: bool,
    ) -> Result<Vec<SessionRow>, StoreError> {
        let select = sql("SELECT * FROM sessions WHERE ($1 = '' OR kind = $1) AND ($2 = '' OR user_name = $2)
                          AND kind <> $4 ORDER BY updated_ms DESC LIMIT $3")
        .bind(kind.unwrap_or_default())
        .bind(user.unwrap_or_default())
        .bind(limit.map_or(i64::MAX, i64::from))
        .bind(if subagents { "" } else { SessionRow::SUBAGENT });
        self.all(select, SessionRow::read).await
    }

    /// Deletes a session with its journal, output, files, jobs and sub-agents.
    pub async fn delete_session(&self, id: &str) -> Result<(), StoreError> {
        let delete = sql("DELETE FROM sessions WHERE id = $1 OR (id > $2 AND id < $3)");
        let [from, to] = descendants(id);
        self.change(delete.bind(id).bind(from).bind(to)).await.map(drop)
    }
}

/// The ids of a session's sub-agents, and of theirs, lie between these.
pub(crate) fn descendants(id: &str) -> [String; 2] {
    let prefix = format!("{id}.");
    let end = after_prefix(&prefix);
    [prefix, end]
}
