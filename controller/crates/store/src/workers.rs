//! Joined workers, the tokens with which they join, and the authority that signs their certificates.

use sqlx::{Row, any::AnyRow};

use crate::{
    Store, StoreError,
    statement::{Statement, sql, tuple},
};

/// Both in PEM. A cluster's key is also encrypted.
pub struct AuthorityRow {
    pub certificate: String,
    pub private_key: String,
}

impl AuthorityRow {
    pub(crate) fn insert(&self) -> Statement<'_> {
        let insert =
            sql("INSERT INTO authority (id, certificate, private_key) VALUES (1, $1, $2) ON CONFLICT DO NOTHING");
        insert.bind(&self.certificate).bind(&self.private_key)
    }
}

pub struct JoinTokenRow {
    pub hash: String,
    pub body: String,
    pub created_ms: i64,
    pub expires_ms: i64,
}

impl JoinTokenRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            hash: row.try_get("hash")?,
            body: row.try_get("body")?,
            created_ms: row.try_get("created_ms")?,
            expires_ms: row.try_get("expires_ms")?,
        })
    }
}

pub struct WorkerRow {
    pub name: String,
    pub fingerprint: String,
    pub labels: String,
    pub joined_ms: i64,
    /// Zero unless it has been revoked.
    pub revoked_ms: i64,
}

impl WorkerRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            name: row.try_get("name")?,
            fingerprint: row.try_get("fingerprint")?,
            labels: row.try_get("labels")?,
            joined_ms: row.try_get("joined_ms")?,
            revoked_ms: row.try_get("revoked_ms")?,
        })
    }
}

impl Store {
    pub async fn authority(&self) -> Result<Option<AuthorityRow>, StoreError> {
        let row = self.first(sql("SELECT certificate, private_key FROM authority"), tuple).await?;
        Ok(row.map(|(certificate, private_key)| AuthorityRow { certificate, private_key }))
    }

    /// The store's authority, which is `candidate` only if there was none.
    pub async fn authority_or(&self, candidate: &AuthorityRow) -> Result<AuthorityRow, StoreError> {
        self.change(candidate.insert()).await?;
        Ok(self.authority().await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Also forgets the tokens that have expired.
    pub async fn add_join_token(&self, token: &JoinTokenRow) -> Result<(), StoreError> {
        self.change(sql("DELETE FROM join_tokens WHERE expires_ms < $1").bind(token.created_ms)).await?;
        let insert = sql("INSERT INTO join_tokens (hash, body, created_ms, expires_ms) VALUES ($1, $2, $3, $4)");
        self.change(insert.bind(&token.hash).bind(&token.body).bind(token.created_ms).bind(token.expires_ms))
            .await
            .map(drop)
    }

    pub async fn join_token(&self, hash: &str) -> Result<Option<JoinTokenRow>, StoreError> {
        self.first(sql("SELECT * FROM join_tokens WHERE hash = $1").bind(hash), JoinTokenRow::read).await
    }

    /// Those that have not expired, oldest first.
    pub async fn join_tokens(&self, now_ms: i64) -> Result<Vec<JoinTokenRow>, StoreError> {
        let select = sql("SELECT * FROM join_tokens WHERE expires_ms > $1 ORDER BY created_ms");
        self.all(select.bind(now_ms), JoinTokenRow::read).await
    }

    pub async fn remove_join_token(&self, hash: &str) -> Result<(), StoreError> {
        self.change(sql("DELETE FROM join_tokens WHERE hash = $1").bind(hash)).await.map(drop)
    }

    /// Records a worker, and says whether it could have its name: that must be new, its own already, or revoked
    /// before `token` was made.
    pub async fn enrol_worker(&self, worker: &WorkerRow, token: &JoinTokenRow) -> Result<bool, StoreError> {
        let upsert =
            sql("INSERT INTO workers (name, fingerprint, labels, joined_ms, revoked_ms) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (name) DO UPDATE SET fingerprint = $2, labels = $3, joined_ms = $4, revoked_ms = $5
             WHERE (workers.revoked_ms = 0 AND workers.fingerprint = $2)
                OR (workers.revoked_ms > 0 AND workers.revoked_ms < $6)")
            .bind(&worker.name)
            .bind(&worker.fingerprint)
            .bind(&worker.labels)
            .bind(worker.joined_ms)
            .bind(worker.revoked_ms)
            .bind(token.created_ms);
        self.change(upsert).await
    }

    /// Says whether there is such a worker.
    pub async fn revoke_worker(&self, name: &str, now_ms: i64) -> Result<bool, StoreError> {
        self.change(sql("UPDATE workers SET revoked_ms = $2 WHERE name = $1").bind(name).bind(now_ms)).await
    }

    pub async fn worker(&self, name: &str) -> Result<Option<WorkerRow>, StoreError> {
        self.first(sql("SELECT * FROM workers WHERE name = $1").bind(name), WorkerRow::read).await
    }

    /// Revoked ones too.
    pub async fn workers(&self) -> Result<Vec<WorkerRow>, StoreError> {
        self.all(sql("SELECT * FROM workers"), WorkerRow::read).await
    }
}
