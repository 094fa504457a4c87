//! Who last used which incarnation of a shared container, so that they can be told when it has been replaced.

use crate::{
    Store, StoreError,
    statement::{Statement, scalar, sql},
};

#[derive(Debug)]
pub struct VisitRow {
    pub user: String,
    pub target: String,
    pub incarnation: String,
}

impl VisitRow {
    pub(crate) fn upsert(&self) -> Statement<'_> {
        let upsert = sql("INSERT INTO visits (user_name, target, incarnation) VALUES ($1, $2, $3)
                          ON CONFLICT (user_name, target) DO UPDATE SET incarnation = $3");
        upsert.bind(&self.user).bind(&self.target).bind(&self.incarnation)
    }
}

impl Store {
    /// The incarnation that `user` last met on `target`.
    pub async fn last_visit(&self, user: &str, target: &str) -> Result<Option<String>, StoreError> {
        let select = sql("SELECT incarnation FROM visits WHERE user_name = $1 AND target = $2");
        self.first(select.bind(user).bind(target), scalar).await
    }
}
