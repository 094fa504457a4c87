//! What a session without a model is to do.

use super::Opened;
use crate::{
    RequestError,
    journal::Event,
    tools::{Builtin, Exec},
};

impl Opened {
    pub fn requesting(self, tool: &str, arguments: String) -> Self {
        self.session.journal.record(self.session.user(), Event::Requested { tool: tool.to_owned(), arguments });
        self
    }

    pub fn executing(self, exec: &Exec) -> Result<Self, RequestError> {
        let session = &self.session;
        if session.setup.scope.is_none() && session.inventory.needs_selector() {
            return Err(RequestError::Invalid(
                "there is an inventory, so say where: --on SELECTOR, or --on local".to_owned(),
            ));
        }
        exec.rollout
            .batches(session, &session.select(None)?)
            .map_err(|error| RequestError::Invalid(error.to_string()))?;
        Ok(self.requesting(Exec::NAME, serde_json::json!(exec).to_string()))
    }
}
