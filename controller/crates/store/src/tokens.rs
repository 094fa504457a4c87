//! The tokens of remote clients.

use sqlx::{Row, any::AnyRow};

use crate::{Store, StoreError, statement::sql};

pub struct TokenRow {
    pub name: String,
    pub hash: String,
    pub body: String,
    pub created_ms: i64,
    pub expires_ms: i64,
}

impl TokenRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            name: row.try_get("name")?,
            hash: row.try_get("hash")?,
            body: row.try_get("body")?,
            created_ms: row.try_get("created_ms")?,
            expires_ms: row.try_get("expires_ms")?,
        })
    }
}

impl Store {
    /// Says whether it was added: a name has one token, until that expires or is removed.
    pub async fn add_token(&self, token: &TokenRow) -> Result<bool, StoreError> {
        let upsert = sql("INSERT INTO tokens (name, hash, body, created_ms, expires_ms) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (name) DO UPDATE SET hash = $2, body = $3, created_ms = $4, expires_ms = $5
             WHERE tokens.expires_ms <= $4");
        let upsert = upsert.bind(&token.name).bind(&token.hash).bind(&token.body);
        self.change(upsert.bind(token.created_ms).bind(token.expires_ms)).await
    }

    pub async fn token(&self, hash: &str) -> Result<Option<TokenRow>, StoreError> {
        self.first(sql("SELECT * FROM tokens WHERE hash = $1").bind(hash), TokenRow::read).await
    }

    pub async fn tokens(&self) -> Result<Vec<TokenRow>, StoreError> {
        self.all(sql("SELECT * FROM tokens ORDER BY name"), TokenRow::read).await
    }

    /// Says whether there was one.
    pub async fn remove_token(&self, name: &str) -> Result<bool, StoreError> {
        self.change(sql("DELETE FROM tokens WHERE name = $1").bind(name)).await
    }
}
