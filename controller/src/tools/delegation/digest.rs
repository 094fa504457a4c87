//! What a parent reads of its children: a status for each, and each distinct summary once.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use posel_guard::Masker;
use posel_inventory::fold_names;
use serde_json::{Value, json};

use crate::{
    door::Call,
    journal::{CallRecord, ChildEnd, ChildFacts, Ending, Status},
    tools::{ToolOutput, excerpt},
};

/// So few tasks get an entry each, even where they say the same.
const LISTED_TASKS: usize = 10;
/// The least that is worth showing of a summary, and what the other fields of its entry take.
const LEAST_SUMMARY_BYTES: usize = 300;
const FRAME_BYTES: usize = 250;
const NAMES_BYTES: usize = 300;

type Group<'a> = Vec<&'a ChildEnd>;

/// Every child of the call must have ended. With `for_each` they go by their targets, and otherwise by their numbers.
pub fn present(call: &Call, for_each: bool) -> ToolOutput {
    let session = &call.session;
    let ends = session.journal.view().calls.get(&call.position).map(|call| call.children.clone()).unwrap_or_default();
    let mut statuses = BTreeMap::<_, usize>::new();
    ends.values().for_each(|end| *statuses.entry(end.ending.status.as_str()).or_default() += 1);

    let folds = for_each || ends.len() > LISTED_TASKS;
    let groups = if folds { ranked(ends.values()) } else { ends.values().map(|end| vec![end]).collect() };
    let most = Some(session.config().delegation.max_summary_chars).filter(|most| *most > 0).unwrap_or(usize::MAX);

    // Equal shares of what is left, so that short summaries leave their room to long ones.
    let mut left = call.limit.saturating_sub(FRAME_BYTES + statuses.len() * NAMES_BYTES);
    let (mut results, mut cut) = (Vec::new(), false);
    let mut unshown = IndexMap::<_, Group>::new();
    for (shown, group) in groups.iter().enumerate() {
        let Some(first) = group.first() else { continue };
        if shown >= statuses.len() && left < LEAST_SUMMARY_BYTES + FRAME_BYTES {
            unshown.entry(first.ending.status.as_str()).or_default().extend(group);
            continue;
        }
        let room = (left / (groups.len() - shown)).saturating_sub(FRAME_BYTES).max(LEAST_SUMMARY_BYTES).min(most);
        let mut result = heading(group, for_each);
        for (name, text) in [("summary", &first.ending.answer), ("error", &first.ending.error)] {
            let text = session.masker().display(text);
            let shortened = excerpt::ends(&text, room);
            cut |= shortened.is_some();
            if !text.is_empty() {
                result[name] = shortened.unwrap_or(text.into_owned()).into();
            }
        }
        add_facts(&mut result, first, !folds);
        left = left.saturating_sub(result.to_string().len() + 1);
        results.push(result);
    }

    let mut digest = json!({ "statuses": statuses, "results": results });
    if !unshown.is_empty() {
        digest["not_shown"] = unshown.values().map(|group| heading(group, for_each)).collect();
    }
    if cut || !unshown.is_empty() {
        digest["handle"] = call.handle().into();
    }
    ToolOutput::new(digest, ends.values().any(|end| end.ending.status != Status::Completed))
}

/// The children that say the same. Each status has its turn, the largest group first, so that none is crowded out.
fn ranked<'a>(ends: impl Iterator<Item = &'a ChildEnd>) -> Vec<Group<'a>> {
    let mut classes = BTreeMap::<_, IndexMap<_, Group>>::new();
    for end in ends {
        let (Ending { status, answer, error }, facts) = (&end.ending, &end.facts);
        let class = classes.entry((*status == Status::Completed, status.as_str())).or_default();
        class
            .entry((answer.trim(), error, facts.verified, facts.lost_contact, facts.running_jobs))
            .or_default()
            .push(end);
    }
    let mut ranked = Vec::new();
    for mut groups in classes.into_values() {
        groups.sort_by(|_, a, _, b| b.len().cmp(&a.len()));
        ranked.extend(groups.into_values().enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, group)| group).collect()
}

fn heading(group: &[&ChildEnd], for_each: bool) -> Value {
    let fold = |names: Vec<&str>| excerpt::start(&fold_names(&names), NAMES_BYTES);
    let mut heading = match group {
        _ if for_each => json!({ "targets": fold(group.iter().map(|end| own_name(end)).collect()) }),
        [only] => json!({ "task_index": only.index }),
        _ => {
            let indexes: Vec<_> = group.iter().map(|end| end.index.to_string()).collect();
            json!({ "task_indexes": fold(indexes.iter().map(String::as_str).collect()) })
        }
    };
    if group.len() > 1 {
        heading["count"] = group.len().into();
    }
    heading["status"] = json!(group.first().map(|end| end.ending.status));
    heading
}

/// Its name without those of the sub-agents above it.
fn own_name(end: &ChildEnd) -> &str {
    end.child.name.rsplit(crate::journal::Lineage::SEPARATOR).next().unwrap_or_default()
}

fn add_facts(result: &mut Value, end: &ChildEnd, with_costs: bool) {
    let ChildFacts { model, replies, duration_ms, verified, lost_contact, running_jobs } = &end.facts;
    for (name, _) in [("verified", verified), ("lost_contact", lost_contact)].into_iter().filter(|(_, is)| **is) {
        result[name] = true.into();
    }
    if *running_jobs > 0 {
        result["running_jobs"] = (*running_jobs).into();
    }
    if with_costs {
        result["model"] = model.as_str().into();
        result["api_calls"] = (*replies).into();
        result["duration_seconds"] = (*duration_ms as f64 / 1000.0).into();
        result["tokens"] = json!({ "input": end.usage.input_tokens, "output": end.usage.output_tokens });
    }
}

/// The whole of what a call's children said, or the one with this name. Empty if there is none.
pub fn account(call: &CallRecord, name: Option<&str>, masker: &Masker) -> String {
    let wanted = |end: &&ChildEnd| name.is_none_or(|name| name == own_name(end) || name == end.index.to_string());
    let section = |end: &ChildEnd| {
        let Ending { status, answer, error } = &end.ending;
        let heading =
            format!("## {} (task_index {}): {} {}", own_name(end), end.index, status.as_str(), masker.display(error));
        format!("{}\n{}\n", heading.trim_end(), masker.display(answer))
    };
    call.children.values().filter(wanted).map(section).collect()
}
