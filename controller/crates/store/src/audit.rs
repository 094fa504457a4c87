//! The audit trail. Nothing deletes from it.

use sqlx::{Row, any::AnyRow};

use crate::{
    Store, StoreError, after_prefix,
    statement::{Statement, sql},
};

/// Orders the trail, and names one of its rows.
#[derive(Debug, Clone, PartialEq)]
pub struct AuditKey {
    pub time_ms: i64,
    pub session: String,
    pub position: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AuditRow {
    pub key: AuditKey,
    pub user: String,
    pub body: String,
    /// Empty until the call has ended.
    pub results: String,
}

/// An empty text filters nothing.
#[derive(Debug, Clone, Default)]
pub struct AuditFilter {
    pub user: String,
    pub session_prefix: String,
    pub since_ms: i64,
}

impl AuditRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        let (time_ms, session, position) = (row.try_get("time_ms")?, row.try_get("session")?, row.try_get("position")?);
        let (user, body, results) = (row.try_get("user_name")?, row.try_get("body")?, row.try_get("results")?);
        Ok(Self { key: AuditKey { time_ms, session, position }, user, body, results })
    }

    pub(crate) fn insert(&self) -> Statement<'_> {
        sql("INSERT INTO audit (time_ms, session, position, user_name, body, results) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(self.key.time_ms)
            .bind(&self.key.session)
            .bind(self.key.position)
            .bind(&self.user)
            .bind(&self.body)
            .bind(&self.results)
    }
}

impl AuditKey {
    pub(crate) fn complete<'a>(&'a self, results: &'a str) -> Statement<'a> {
        let update = sql("UPDATE audit SET results = $1 WHERE time_ms = $2 AND session = $3 AND position = $4");
        update.bind(results).bind(self.time_ms).bind(&self.session).bind(self.position)
    }
}

impl Store {
    /// For what is done outside any journal.
    pub async fn add_audit(&self, row: &AuditRow) -> Result<(), StoreError> {
        self.change(row.insert()).await.map(drop)
    }

    /// A page of the trail, newest first, from just before `before`.
    pub async fn audit(
        &self,
        filter: &AuditFilter,
        before: Option<&AuditKey>,
        rows: u32,
    ) -> Result<Vec<AuditRow>, StoreError> {
        let select = sql("SELECT * FROM audit
             WHERE (time_ms, session, position) < ($1, $2, $3) AND time_ms >= $4
               AND ($5 = '' OR user_name = $5) AND ($6 = '' OR (session >= $6 AND session < $7))
             ORDER BY time_ms DESC, session DESC, position DESC LIMIT $8")
        .bind(before.map_or(i64::MAX, |key| key.time_ms))
        .bind(before.map_or("", |key| key.session.as_str()))
        .bind(before.map_or(0, |key| key.position))
        .bind(filter.since_ms)
        .bind(&filter.user)
        .bind(&filter.session_prefix)
        .bind(after_prefix(&filter.session_prefix))
        .bind(rows);
        self.all(select, AuditRow::read).await
    }
}
