//! Whether a run's session went well, and what it has to show.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use posel_inventory::fold_names;

use crate::{
    Controller, RequestError,
    journal::{CallOrigin, Ending, Event, Kind, Outcome, Report, Status, View},
    tools::excerpt,
};

const PROBLEM: &str = "[PROBLEM]";
const SILENT: &str = "[SILENT]";
/// What the system prompt of a scheduled run adds.
pub const BRIEFING: &str = "\n\nThis is a scheduled run. Nobody is there to answer or approve, and your answer is the report. \
    If something is wrong, or you could not do the task, begin the answer with [PROBLEM] and say what in that line. \
    If the task wants no report when all is well, answer only [SILENT].";

const OUTPUT_BYTES: usize = 16 << 10;
const REASON_BYTES: usize = 500;
/// How many distinct results of a command are shown. Failures come first.
const RESULTS: usize = 16;

#[derive(Default)]
pub struct Verdict {
    pub failure: Option<String>,
    pub output: String,
    /// The agent has nothing to report.
    pub silent: bool,
}

impl Verdict {
    pub fn failed(reason: String) -> Self {
        Self { failure: Some(reason), ..Self::default() }
    }

    pub async fn of(controller: &Controller, session: &str, view: &View) -> Result<Self, RequestError> {
        let resumed = || RequestError::Unavailable(format!("session {session} has been resumed"));
        let (ending, masker) = (view.ending.as_ref().ok_or_else(resumed)?, controller.masker());
        let shortfall = (ending.status != Status::Completed).then(|| shortfall(ending));
        let (failure, output) = match view.call_from(CallOrigin::Operator).filter(|_| view.setup.kind == Kind::Exec) {
            Some((_, call)) => {
                let reports: Vec<_> = call.start.targets.iter().filter_map(|name| call.reports.get(name)).collect();
                let failure = failures(reports.iter().copied().filter(|report| !report.is_ok()));
                (failure.or(shortfall), masker.mask(&results(controller, session, &reports).await?).into_owned())
            }
            None => {
                let failure = shortfall.or_else(|| problem(&ending.answer)).or_else(|| lost_contact(view));
                (failure, masker.display(&ending.answer).into_owned())
            }
        };
        let failure = failure.map(|reason| excerpt::start(&masker.display(&reason), REASON_BYTES));
        Ok(Self { failure, silent: ending.answer.trim() == SILENT, output: excerpt::fit(&output, OUTPUT_BYTES) })
    }
}

fn shortfall(ending: &Ending) -> String {
    format!("{}: {}", ending.status.as_str(), ending.error)
}

/// Models dress the mark up in Markdown, or think aloud before it.
fn problem(answer: &str) -> Option<String> {
    let is_dressing = |c: char| c.is_whitespace() || "*_#`>:-".contains(c);
    let mut lines = answer.lines().map(|line| line.trim_start_matches(is_dressing));
    let rest = lines.find_map(|line| line.strip_prefix(PROBLEM))?.trim_start_matches(is_dressing);
    let what = [rest].into_iter().chain(lines).find(|line| !line.is_empty());
    Some(format!("the agent reported a problem: {}", what.unwrap_or("see its answer")))
}

/// An agent may say that all is well without having reached a target. An unreachable one may answer later in the
/// run; what had an unknown outcome stays unknown.
fn lost_contact(view: &View) -> Option<String> {
    let mut last = BTreeMap::<&str, &Report>::new();
    for entry in &view.entries {
        match &entry.event {
            Event::TargetFinished { report, .. } => {
                let kept = last.entry(&report.target).or_insert(report);
                *kept = if kept.outcome == Outcome::Unknown { *kept } else { report };
            }
            Event::ChildEnded(end) if end.facts.lost_contact => {
                return Some(format!("unreachable or unknown: a target of sub-agent {}", end.child.name));
            }
            _ => {}
        }
    }
    failures(last.into_values().filter(|report| matches!(report.outcome, Outcome::Unreachable | Outcome::Unknown)))
}

fn failures<'a>(reports: impl Iterator<Item = &'a Report>) -> Option<String> {
    let mut groups = IndexMap::<_, Vec<&Report>>::new();
    reports
        .for_each(|report| groups.entry((report.outcome, report.exit_code, &report.error)).or_default().push(report));
    (!groups.is_empty()).then(|| groups.values().map(|group| heading(group)).collect::<Vec<_>>().join("; "))
}

/// How some reports that are alike ended, and where.
fn heading(group: &[&Report]) -> String {
    let Some(Report { outcome, exit_code, error, .. }) = group.first() else { return String::new() };
    let names = fold_names(&group.iter().map(|report| report.target.as_str()).collect::<Vec<_>>());
    let exit = exit_code.filter(|code| *code != 0).map(|code| format!(" (exit {code})")).unwrap_or_default();
    format!("{} on {names}{exit}{}{error}", outcome.as_str(), if error.is_empty() { "" } else { ": " })
}

/// A command's output: as it is for one target, and each distinct result once for several.
async fn results(controller: &Controller, session: &str, reports: &[&Report]) -> Result<String, RequestError> {
    let mut groups = IndexMap::<_, Vec<&Report>>::new();
    for report in reports {
        let Report { outcome, exit_code, error, stdout, stderr, .. } = report;
        groups.entry((report.is_ok(), outcome, exit_code, error, [stdout, stderr])).or_default().push(report);
    }
    groups.sort_by_key(|(is_ok, ..), _| *is_ok);
    let (mut text, room) = (String::new(), OUTPUT_BYTES / groups.len().clamp(1, RESULTS));
    for ((.., outputs), group) in groups.iter().take(RESULTS) {
        let mut printed = Vec::new();
        for output in outputs {
            printed.extend(output.read(&controller.store, session).await?);
        }
        let printed = excerpt::fit(&excerpt::readable(&controller.masker(), printed), room);
        text += &if reports.len() > 1 { format!("[{}]\n{}\n", heading(group), printed.trim_end()) } else { printed };
    }
    if groups.len() > RESULTS {
        text += &format!("[{} more results are in session {session}]\n", groups.len() - RESULTS);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_mark_counts_at_the_start_of_a_line() {
        let found = ["[PROBLEM] disk full", "Checked.\n**[PROBLEM]**: disk full\nmore", "## [PROBLEM]\n\ndisk full"];
        for answer in found {
            assert_eq!(super::problem(answer).as_deref(), Some("the agent reported a problem: disk full"));
        }
        assert_eq!(super::problem("All is well, so there is no [PROBLEM] to report."), None);
    }
}
