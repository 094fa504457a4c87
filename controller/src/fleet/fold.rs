//! Summing up reports: the model reads each distinct result once, however many targets gave it.

use std::collections::HashSet;

use indexmap::IndexMap;
use posel_inventory::fold_names;
use serde_json::{Map, Value, json};

use crate::{
    door::Call,
    journal::{JournalError, Outcome, Report},
    tools::{ToolOutput, excerpt},
};

/// The least that is worth showing of a result, and what its other fields take.
const LEAST_OUTPUT_BYTES: usize = 300;
const FRAME_BYTES: usize = 200;
const SELECTOR_BYTES: usize = 300;
/// This many classes are shown however little room there is. Beyond them a class may be only named.
const CLASSES_SHOWN: usize = 8;
/// As `timeout` and `posel exec` exit.
const TIMED_OUT_CODE: i32 = 124;
const GIST_LETTERS: usize = 24;

/// What the `stdout` of the reports holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    Output,
    /// A JSON object, whose fields become the result's.
    Fields,
}

type Group<'a> = Vec<&'a Report>;

/// The reports that say the same, largest group first.
fn group(reports: &[Report]) -> Vec<Group<'_>> {
    let mut groups = IndexMap::<_, Group>::new();
    for report in reports {
        let Report { outcome, exit_code, signal, error, note, stdout, stderr, job, .. } = report;
        groups.entry((outcome, exit_code, signal, error, note, stdout, stderr, job)).or_default().push(report);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

/// The result for a client that has seen each report: only the counts, and which targets go together.
pub fn tally(reports: &[Report]) -> ToolOutput {
    let names = |group: Group| group.iter().map(|report| report.target.clone()).collect();
    let groups = group(reports).into_iter().map(names).collect();
    ToolOutput { groups, ..ToolOutput::new(json!({ "outcomes": outcomes(reports) }), has_failure(reports)) }
}

/// The result for a model.
pub async fn present(call: &Call, reports: &[Report], body: Body) -> Result<ToolOutput, JournalError> {
    let result = match reports {
        [report] => {
            let mut result = Map::from_iter([("target".to_owned(), json!(report.target))]);
            let room = if body == Body::Fields { usize::MAX } else { call.limit.saturating_sub(FRAME_BYTES * 2) };
            if describe(call, report, body, room, &mut result).await? {
                result.insert("handle".to_owned(), call.handle().into());
            }
            result.extend(report.pid.map(|pid| ("pid".to_owned(), pid.into())));
            result
        }
        _ => digest(call, reports, body).await?,
    };
    Ok(ToolOutput::new(result.into(), has_failure(reports)))
}

fn has_failure(reports: &[Report]) -> bool {
    !reports.iter().all(Report::is_ok)
}

fn outcomes(reports: &[Report]) -> std::collections::BTreeMap<Outcome, usize> {
    reports.iter().fold(Default::default(), |mut counts, report| {
        *counts.entry(report.outcome).or_default() += 1;
        counts
    })
}

/// What a report says, less what differs from host to host anyway: its name, numbers and the details at the end.
fn gist(report: &Report) -> String {
    let last_line = || report.stdout.inline().trim_end().lines().next_back().unwrap_or_default();
    let said = if report.error.is_empty() { last_line() } else { &report.error };
    said.replace(&report.target, "").chars().filter(|c| c.is_alphabetic()).take(GIST_LETTERS).collect()
}

/// Orders one class's groups so that those which say something new come before variations.
fn unusual_first(groups: &mut Vec<Group>) {
    let mut seen = HashSet::new();
    let is_variation = |group: &mut Group| group.first().is_some_and(|report| !seen.insert(gist(report)));
    let variations: Vec<_> = groups.extract_if(.., is_variation).collect();
    groups.extend(variations);
}

/// As many groups as there is room for, taking the classes of ending in turn. The rest are counted by class.
async fn digest(call: &Call, reports: &[Report], body: Body) -> Result<Map<String, Value>, JournalError> {
    let mut classes = IndexMap::<_, Vec<Group>>::new();
    for group in group(reports) {
        let Some(first) = group.first() else { continue };
        classes.entry((first.is_ok(), first.outcome, first.exit_code, first.signal)).or_default().push(group);
    }
    classes.sort_keys();
    classes.values_mut().for_each(unusual_first);
    let mut ranked: Vec<_> = classes.values().flat_map(|groups| groups.iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);

    // Equal shares of what is left, so that short results leave their room to long ones.
    let mut left = call.limit.saturating_sub(FRAME_BYTES + classes.len() * FRAME_BYTES);
    let (mut results, mut cut) = (Vec::new(), false);
    let mut unshown = IndexMap::<_, Group>::new();
    for (index, (rank, group)) in ranked.iter().enumerate() {
        let Some(first) = group.first() else { continue };
        if (*rank > 0 || index >= CLASSES_SHOWN) && left < LEAST_OUTPUT_BYTES + FRAME_BYTES {
            unshown.entry((first.outcome, first.exit_code, first.signal)).or_default().extend(group.iter());
            continue;
        }
        let room = (left / (ranked.len() - index)).saturating_sub(FRAME_BYTES).max(LEAST_OUTPUT_BYTES);
        let mut result = heading(group);
        cut |= describe(call, first, body, room, &mut result).await?;
        let result = Value::from(result);
        left = left.saturating_sub(result.to_string().len() + 1);
        results.push(result);
    }

    let mut digest = Map::new();
    if ranked.len() > 1 {
        digest.insert("outcomes".to_owned(), json!(outcomes(reports)));
    }
    digest.insert("results".to_owned(), results.into());
    if !unshown.is_empty() {
        let count = |((outcome, exit_code, signal), group): (&(Outcome, Option<i32>, Option<i32>), &Group)| {
            let mut class = heading(group);
            class.insert("outcome".to_owned(), json!(outcome));
            class.extend(ending(*exit_code, *signal));
            Value::from(class)
        };
        digest.insert("not_shown".to_owned(), unshown.iter().map(count).collect());
    }
    if cut || !unshown.is_empty() {
        digest.insert("handle".to_owned(), call.handle().into());
    }
    Ok(digest)
}

fn heading(group: &[&Report]) -> Map<String, Value> {
    let names = fold_names(&group.iter().map(|report| report.target.as_str()).collect::<Vec<_>>());
    let mut heading = Map::from_iter([("targets".to_owned(), excerpt::start(&names, SELECTOR_BYTES).into())]);
    if group.len() > 1 {
        heading.insert("count".to_owned(), group.len().into());
    }
    heading
}

fn ending(exit_code: Option<i32>, signal: Option<i32>) -> impl Iterator<Item = (String, Value)> {
    let numbers = [("exit_code", exit_code), ("signal", signal)];
    numbers.into_iter().filter_map(|(name, number)| Some((name.to_owned(), number?.into())))
}

/// Adds a report's fields to `result`, and says whether its output had to be cut to fit `room`.
async fn describe(
    call: &Call,
    report: &Report,
    body: Body,
    room: usize,
    result: &mut Map<String, Value>,
) -> Result<bool, JournalError> {
    let session = &call.session;
    result.insert("outcome".to_owned(), json!(report.outcome));
    let timed_out = body == Body::Output && report.outcome == Outcome::TimedOut;
    let exit_code = report.exit_code.or(timed_out.then_some(TIMED_OUT_CODE));
    result.extend(ending(exit_code, report.signal));
    let mut set = |name: &str, value: Value| drop(result.insert(name.to_owned(), value));
    for (name, text) in [("error", &report.error), ("note", &report.note)] {
        if !text.is_empty() {
            set(name, excerpt::fit(text, room).into());
        }
    }
    if let Some(job) = &report.job {
        set("session_id", json!(job));
    }

    let text = excerpt::readable(session.masker(), session.read(&report.stdout).await?);
    let cut = excerpt::ends(&text, room);
    let truncated = cut.is_some() || report.stdout.omitted > 0;
    match (cut, body) {
        (None, Body::Fields) => result.extend(serde_json::from_str::<Map<_, _>>(&text).unwrap_or_default()),
        (None, Body::Output) if text.is_empty() && exit_code.is_none() && report.signal.is_none() => {}
        (cut, _) => set("output", cut.unwrap_or(text).into()),
    }
    if truncated {
        result.extend([("truncated".to_owned(), true.into()), ("total_bytes".to_owned(), report.stdout.total.into())]);
    }
    Ok(truncated)
}
