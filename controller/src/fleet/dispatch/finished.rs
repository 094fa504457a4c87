use posel_store::Write;

use crate::{
    door::Call,
    fleet::Execution,
    journal::{Actor, Event, Report},
};

/// The end of the work on one target, not yet journalled.
pub struct Finished {
    pub report: Report,
    pub rows: Vec<Write>,
    /// The boot of the machine that the work was sent to.
    pub boot_id: Option<String>,
    /// Set unless it goes on as a job.
    pub(super) unacknowledged: Option<Execution>,
}

impl From<Report> for Finished {
    fn from(report: Report) -> Self {
        Self { report, rows: Vec::new(), boot_id: None, unacknowledged: None }
    }
}

impl Finished {
    /// Journals the report. Only then may the worker forget it.
    pub fn record(mut self, call: &Call) -> Report {
        let session = call.session.clone();
        for text in [&mut self.report.error, &mut self.report.note] {
            *text = session.masker().mask(text).into_owned();
        }
        let event = Event::TargetFinished { call: call.position, report: self.report.clone() };
        let position = session.journal.record_with(Actor::Posel, event, self.rows);
        if let Some(execution) = self.unacknowledged {
            call.session.controller.tasks.spawn(async move {
                if session.journal.durable(position).await.is_ok() {
                    execution.acknowledge();
                }
            });
        }
        self.report
    }

    /// For work that is not journalled: the report, and its output.
    pub fn discard(self) -> (Report, Vec<u8>) {
        if let Some(execution) = self.unacknowledged {
            execution.acknowledge();
        }
        let stdout = match self.rows.into_iter().next() {
            Some(Write::Output(row)) => row.data,
            _ => self.report.stdout.inline().into(),
        };
        (self.report, stdout)
    }
}
