//! Who last used which incarnation of a shared container, so that they can be told when it has been replaced.

use sqlx::AnyConnection;

use crate::{Store, StoreError};

#[derive(Debug)]
pub struct VisitRow {
    pub user: String,
    pub target: String,
    pub incarnation: String,
}

impl VisitRow {
    pub(crate) async fn upsert(&self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO visits (user_name, target, incarnation) VALUES ($1, $2, $3)
             ON CONFLICT (user_name, target) DO UPDATE SET incarnation = $3",
        );
        upsert.bind(&self.user).bind(&self.target).bind(&self.incarnation).execute(connection).await.map(drop)
    }
}

impl Store {
    /// The incarnation that `user` last met on `target`.
    pub async fn last_visit(&self, user: &str, target: &str) -> Result<Option<String>, StoreError> {
        let query = sqlx::query_scalar("SELECT incarnation FROM visits WHERE user_name = $1 AND target = $2");
        Ok(query.bind(user).bind(target).fetch_optional(&self.pool).await?)
    }
}
