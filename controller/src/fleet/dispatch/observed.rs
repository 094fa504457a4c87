//! A target's part in a call, as traces and metrics have it.

use posel_telemetry::{Operation, Purpose};

use super::Dispatch;
use crate::journal::{Outcome, Report};

pub struct Observed(pub Operation);

impl Dispatch<'_> {
    pub fn observe(&self, purpose: Purpose) -> Observed {
        Observed(Operation::execution(&self.target.name, self.target.settings.backend.as_str(), purpose))
    }
}

impl Observed {
    pub fn end(self, report: &Report) {
        let failed = !matches!(report.outcome, Outcome::Ok | Outcome::Skipped | Outcome::Cancelled);
        self.0.went(report.outcome.as_str(), failed);
        self.0.exited(report.exit_code);
    }
}
