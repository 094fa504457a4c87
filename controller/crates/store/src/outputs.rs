use futures::TryStreamExt;
use sqlx::AnyConnection;

use crate::{Store, StoreError};

/// The driver copies what it binds, so long output goes in parts.
const PART_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct OutputRow {
    pub digest: String,
    pub data: Vec<u8>,
}

impl OutputRow {
    pub(crate) async fn insert(&self, session: &str, connection: &mut AnyConnection) -> sqlx::Result<()> {
        for (part, data) in (0_i64..).zip(self.data.chunks(PART_BYTES)) {
            let insert = sqlx::query(
                "INSERT INTO outputs (session, digest, part, data) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            );
            let inserted =
                insert.bind(session).bind(&self.digest).bind(part).bind(data).execute(&mut *connection).await?;
            if inserted.rows_affected() == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl Store {
    pub async fn output(&self, session: &str, digest: &str) -> Result<Vec<u8>, StoreError> {
        let query = sqlx::query_scalar("SELECT data FROM outputs WHERE session = $1 AND digest = $2 ORDER BY part");
        Ok(query.bind(session).bind(digest).fetch(&self.pool).try_concat().await?)
    }
}
