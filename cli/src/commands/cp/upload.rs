//! Sending an archive to targets.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use posel_archive::{ArchiveError, Summary};
use posel_proto::event::Kind;
use posel_proto::{Event, Outcome, TargetResult};
use tokio_util::task::AbortOnDropHandle;

use super::Targets;
use super::location::Remote;
use super::pipe::{self, InputWriter};
use super::report::{Report, failure};
use crate::error::{Error, Result};
use crate::render::View;
use crate::render::screen::LiveLine;

pub async fn from_here(targets: &Targets, source: PathBuf, to: &Remote, report: Report) -> Result<u8> {
    // Found out before any target is disturbed.
    if let Err(error) = std::fs::metadata(&source) {
        return Err(Error::failed(ArchiveError::Read { path: source, source: error }));
    }
    let meter = report.meter();
    let produce =
        move |output: &mut InputWriter| posel_archive::pack(&source, output, |progress| meter.set(progress)).map(drop);
    run(targets, produce, to, report).await
}

pub async fn run(
    targets: &Targets,
    produce: impl FnOnce(&mut InputWriter) -> Result<(), ArchiveError> + Send + 'static,
    to: &Remote,
    report: Report,
) -> Result<u8> {
    let session = targets.unpack(to).await?;
    let (mut writer, messages) = pipe::outgoing(session.id().to_owned());
    let mut view = Upload { report, source_failure: Arc::default() };

    let source_failure = view.source_failure.clone();
    std::thread::spawn(move || {
        if let Err(error) = produce(&mut writer)
            && !writer.is_unwanted()
        {
            let _ = source_failure.set(error.to_string());
        }
    });
    let _sending = AbortOnDropHandle::new(tokio::spawn(session.send_input(messages)));

    let ending = session.follow(&mut view, targets.caller.interactive).await?;
    view.report.finish(&ending.end.error, ending.signal)
}

struct Upload {
    report: Report,
    /// Set before the input is closed, so it is here by the time that a target says it was cut off.
    source_failure: Arc<OnceLock<String>>,
}

impl View for Upload {
    fn show(&mut self, event: &Event) -> Result<()> {
        match &event.kind {
            Some(Kind::TargetResult(result)) => self.report.record(result, self.copied(result)),
            _ => {
                self.report.observe(event);
                Ok(())
            }
        }
    }

    fn live(&self) -> Vec<LiveLine> {
        self.report.live()
    }
}

impl Upload {
    fn copied(&self, result: &TargetResult) -> Result<Summary, String> {
        match (result.outcome(), self.source_failure.get()) {
            (Outcome::Ok, _) => {
                serde_json::from_slice(&result.stdout).map_err(|_| "the target did not confirm the copy".to_owned())
            }
            (Outcome::Failed, Some(cause)) => Err(cause.clone()),
            _ => Err(failure(result, &result.stderr)),
        }
    }
}
