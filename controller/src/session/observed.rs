//! A run of a session, as traces, metrics and the log have it.

use std::{sync::Arc, time::Instant};

use posel_telemetry::Operation;

use super::Session;
use crate::{
    agent::Agent,
    journal::{JournalError, Status},
};

/// A run may be dropped at any point, also after its end is recorded, so only a guard sees every way out.
struct Run<'a> {
    session: &'a Session,
    operation: Operation,
    began: Instant,
}

impl Session {
    pub(super) async fn drive_observed(self: &Arc<Self>, agent: Option<Agent>) -> Result<(), JournalError> {
        let (id, kind, model) = (&self.id, self.kind_name(), agent.as_ref().map(Agent::described));
        let operation = Operation::session(id, kind, model, self.setup.trace.as_ref());
        operation.log(|| tracing::debug!(session = id, kind, user = self.setup.user, "a session runs"));
        let run = Run { session: self, operation, began: Instant::now() };
        run.operation.over(self.drive(agent)).await
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let Self { session, operation, began } = self;
        let status = session.journal.view().ending.as_ref().map(|ending| ending.status);
        if let Some(status) = status {
            operation.went(status.as_str(), !matches!(status, Status::Completed | Status::Cancelled));
        }
        operation.log(|| {
            tracing::info!(
                session = session.id,
                kind = session.kind_name(),
                user = session.setup.user,
                outcome = status.map_or("interrupted", Status::as_str),
                duration_ms = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX),
                "a session has stopped"
            );
        });
    }
}
