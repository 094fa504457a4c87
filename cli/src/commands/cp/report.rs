//! A copy's progress, and its one outcome for each target.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use posel_archive::{Progress, Summary};
use posel_proto::event::Kind;
use posel_proto::{Event, Outcome, ResultGroup, TargetResult};
use serde_json::json;

use crate::error::{Error, Result, signal_status, success_if};
use crate::render::fleet::report;
use crate::render::fleet::tally::Tally;
use crate::render::screen::{self, LiveLine, STDOUT};
use crate::render::style::{ACCENT, DIM};
use crate::render::{json, outcome, text};

/// Bytes copied and to be copied, as the threads that copy them say.
#[derive(Default)]
pub struct Meter {
    done: AtomicU64,
    total: AtomicU64,
}

impl Meter {
    pub fn set(&self, progress: Progress) {
        self.done.store(progress.done, Relaxed);
        self.total.store(progress.total, Relaxed);
    }

    pub fn advance(&self, bytes: usize) {
        self.done.fetch_add(bytes as u64, Relaxed);
    }

    pub fn expect(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }
}

/// The start of what a target wrote to stderr.
#[derive(Default)]
pub struct Complaint(pub Vec<u8>);

impl Complaint {
    const MAX_BYTES: usize = 8 << 10;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes.iter().take(Self::MAX_BYTES - self.0.len()));
    }
}

/// Why a target's end of the copy failed.
pub fn failure(result: &TargetResult, stderr: &[u8]) -> String {
    let said = text::clean(stderr);
    let causes = [said.trim().trim_start_matches("posel: "), &result.error];
    causes.into_iter().filter(|cause| !cause.is_empty()).collect::<Vec<_>>().join("; ")
}

pub struct Report {
    json: bool,
    started: Instant,
    meter: Arc<Meter>,
    tally: Tally,
    /// The targets that ended in each way.
    alike: BTreeMap<(Outcome, String), Vec<String>>,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self { json, started: Instant::now(), meter: Arc::default(), tally: Tally::default(), alike: BTreeMap::new() }
    }

    pub fn meter(&self) -> Arc<Meter> {
        self.meter.clone()
    }

    pub fn targets(&self) -> usize {
        self.tally.total()
    }

    pub fn awaits(&self, target: &str) -> bool {
        self.tally.waiting().contains(target)
    }

    pub fn is_complete(&self) -> bool {
        self.tally.waiting().is_empty()
    }

    /// Takes the events that mean the same in either direction.
    pub fn observe(&mut self, event: &Event) {
        match &event.kind {
            Some(Kind::ToolCall(call)) => self.tally.expect(&call.targets),
            Some(Kind::Progress(note) | Kind::Notice(note)) => screen::progress(&note.text),
            _ => {}
        }
    }

    /// A target is ok only if its files were also written and checked.
    pub fn record(&mut self, result: &TargetResult, copied: Result<Summary, String>) -> Result<()> {
        let outcome =
            if copied.is_err() && result.outcome() == Outcome::Ok { Outcome::Failed } else { result.outcome() };
        outcome::warn_of_note(result);
        let (said, error) = copied
            .as_ref()
            .map_or_else(|error| (String::new(), error.clone()), |summary| (describe(summary), String::new()));
        if self.json {
            let mut line = copied.map_or_else(|_| json!({}), |summary| json!(summary));
            line["target"] = result.target.as_str().into();
            line["outcome"] = outcome::name(outcome).into();
            line["duration_ms"] = result.duration_ms.into();
            line["error"] = json::optional(&error);
            json::print(&line)?;
        }
        let target = result.target.clone();
        self.alike.entry((outcome, format!("{said}{error}"))).or_default().push(target.clone());
        self.tally.record(
            &TargetResult { target, outcome: outcome.into(), stdout: said.into(), error, ..Default::default() },
            true,
        );
        Ok(())
    }

    pub fn live(&self) -> Vec<LiveLine> {
        let total = self.meter.total.load(Relaxed);
        let done = self.meter.done.load(Relaxed).min(total);
        let rate = (done as f64 / self.started.elapsed().as_secs_f64()) as u64;
        let percent = done as f64 * 100.0 / total.max(1) as f64;
        let status = format!(
            "{} · {} of {} ({percent:.0}%) · {}/s",
            screen::spinner(self.started),
            size(done),
            size(total),
            size(rate)
        );
        let waiting =
            (self.targets() > 1).then(|| (DIM, format!("  waiting for {}", text::selector(self.tally.waiting()))));
        [(ACCENT, status)].into_iter().chain(waiting).collect()
    }

    /// Prints the outcomes, and returns the exit status. `error` is why the session did not complete.
    pub fn finish(mut self, error: &str, signal: Option<i32>) -> Result<u8> {
        if self.targets() == 0 {
            return Err(Error::failed(error));
        }
        for target in self.tally.waiting().clone() {
            self.record(
                &TargetResult { target, outcome: Outcome::Unknown.into(), ..Default::default() },
                Err(error.to_owned()),
            )?;
        }
        if !self.json {
            let group =
                |targets: &Vec<String>| ResultGroup { selector: text::selector(targets), targets: targets.clone() };
            let groups: Vec<_> = self.alike.values().map(group).collect();
            let folded = report::folded(&self.tally.groups(&groups));
            if self.targets() == 1 && !self.tally.all_ok() {
                screen::note(&folded)
            } else {
                STDOUT.line(&folded)?
            }
            if self.targets() > 1 {
                screen::note(&report::summary(&self.tally, self.started.elapsed()));
            }
        }
        Ok(signal.filter(|_| !self.tally.all_ok()).map_or(success_if(self.tally.all_ok()), signal_status))
    }
}

fn describe(summary: &Summary) -> String {
    let mut parts = vec![text::count(summary.files as usize, "file"), size(summary.bytes)];
    parts.extend((summary.symlinks > 0).then(|| text::count(summary.symlinks as usize, "link")));
    parts.extend((summary.files > 0).then(|| format!("checksum {}", summary.checksum)));
    let heading = format!("{} ({})", text::visible(&summary.path), parts.join(", "));
    summary.notes.iter().fold(heading, |said, note| format!("{said}\n{}", text::visible(note)))
}

fn size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0).min(4);
    match ["B", "KiB", "MiB", "GiB", "TiB"][power as usize] {
        "B" => format!("{bytes} B"),
        unit => format!("{:.1} {unit}", bytes as f64 / 1024_u64.pow(power) as f64),
    }
}
