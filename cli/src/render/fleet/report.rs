//! The results of many targets, each distinct one once.

use std::time::Duration;

use posel_proto::Outcome;

use super::tally::{Group, Tally};
use crate::render::style::{PLAIN, WARNING, paint};
use crate::render::{outcome, text};

/// What went well comes first, so that failures are what is left on the screen.
pub fn folded(groups: &[Group]) -> String {
    let (ok, mut failed): (Vec<_>, Vec<_>) = groups.iter().partition(|group| group.result.outcome() == Outcome::Ok);
    failed.sort_by_key(|group| group.result.outcome());
    let ok_targets: usize = ok.iter().map(|group| group.size).sum();
    let has_majority = ok.iter().any(|group| group.size * 2 > ok_targets);
    let ok = ok.iter().map(|group| entry(group, has_majority && group.size * 2 < ok_targets));
    ok.chain(failed.iter().map(|group| entry(group, false))).collect::<Vec<_>>().join("\n")
}

fn entry(group: &Group, is_outlier: bool) -> String {
    let result = group.result;
    let style = outcome::style(result.outcome());
    let mut lines = Vec::new();
    let remarks = [(style, result.error.as_bytes()), (WARNING, result.note.as_bytes())];
    for (style, body) in [(PLAIN, &result.stdout[..]), (WARNING, &result.stderr[..])].into_iter().chain(remarks) {
        lines.extend(text::clean(body).lines().map(|line| paint(style, line)));
    }
    if !result.job.is_empty() {
        lines.push(format!("job {}", text::one_line(&result.job)));
    }

    let size = if group.size == 1 { String::new() } else { format!(" ({})", group.size) };
    let name = format!("{}{size}:", text::one_line(group.selector));
    let mut heading = paint(if is_outlier { WARNING } else { style }.bold(), name);
    if result.outcome() != Outcome::Ok || lines.is_empty() {
        let colon = if lines.len() == 1 { ":" } else { "" };
        heading = format!("{heading} {}", paint(style, outcome::describe(result) + colon));
    }
    match lines.as_slice() {
        [line] => format!("{heading} {line}"),
        lines => lines.iter().fold(heading, |entry, line| entry + "\n  " + line),
    }
}

pub fn summary(tally: &Tally, elapsed: Duration) -> String {
    let count = |(outcome, count)| {
        paint(outcome::style(outcome), format!("{count} {}", outcome::name(outcome).replace('_', " ")))
    };
    let counts = tally.counts().map(count).collect::<Vec<_>>().join(", ");
    format!("{} in {}: {counts}", text::count(tally.total(), "target"), text::duration(elapsed))
}

pub fn retry_hint(tally: &Tally, session: &str) -> Option<String> {
    let count = |wanted: fn(Outcome) -> bool| -> usize {
        tally.counts().filter(|&(outcome, _)| wanted(outcome)).map(|(_, count)| count).sum()
    };
    let safe = count(|outcome| !matches!(outcome, Outcome::Ok | Outcome::Unknown));
    let unknown = count(|outcome| outcome == Outcome::Unknown);
    let mut hints = Vec::new();
    if safe > 0 {
        hints.push(format!("To retry {}: posel exec --retry {session}", text::count(safe, "target")));
    }
    if unknown > 0 {
        let targets = text::count(unknown, "target");
        hints.push(format!(
            "It may have run on {targets}. To retry there too: posel exec --retry {session} --retry-unknown"
        ));
    }
    (!hints.is_empty()).then(|| hints.join("\n"))
}

#[cfg(test)]
mod tests {
    use posel_proto::TargetResult;

    use super::*;

    #[test]
    fn successes_come_first_and_each_failure_says_its_class() {
        let result = |outcome: Outcome, exit_code, stdout: &'static str, error: &str| TargetResult {
            outcome: outcome.into(),
            exit_code,
            stdout: stdout.into(),
            error: error.into(),
            ..Default::default()
        };
        let results = [
            ("db[1-9]", 9, result(Outcome::Unreachable, None, "", "connection refused")),
            ("web[01-03]", 3, result(Outcome::Ok, Some(0), "\x1b[2Jup\n", "")),
            ("web04", 1, result(Outcome::Failed, Some(3), "one\ntwo\n", "")),
            ("web05", 1, result(Outcome::Ok, Some(0), "", "")),
        ];
        let groups: Vec<_> =
            results.iter().map(|(selector, size, result)| Group { selector, size: *size, result }).collect();
        let painted = folded(&groups);
        assert_eq!(
            text::clean(&painted),
            "web[01-03] (3): up\nweb05: ok\nweb04: failed, exit 3\n  one\n  two\ndb[1-9] (9): unreachable: connection refused"
        );
        assert!(painted.contains(&paint(WARNING.bold(), "web05:")), "the outlier stands out");
        assert!(!painted.contains("\x1b[2J"));
    }
}
