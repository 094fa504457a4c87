//! Which targets have ended, and how.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bytes::Bytes;
use posel_proto::{Outcome, ResultGroup, TargetResult};

#[derive(Default)]
pub struct Tally {
    waiting: BTreeSet<String>,
    results: BTreeMap<String, TargetResult>,
    counts: BTreeMap<Outcome, usize>,
    /// Each distinct output is kept once, however many targets gave it.
    outputs: HashSet<Bytes>,
}

/// Targets with the same result.
pub struct Group<'a> {
    pub selector: &'a str,
    pub size: usize,
    pub result: &'a TargetResult,
}

impl Tally {
    pub fn expect(&mut self, targets: &[String]) {
        self.waiting.extend(targets.iter().filter(|&target| !self.results.contains_key(target)).cloned());
    }

    pub fn record(&mut self, result: &TargetResult, keep_output: bool) {
        let mut keep = |output: &Bytes| if keep_output { self.shared(output) } else { Bytes::new() };
        let result = TargetResult { stdout: keep(&result.stdout), stderr: keep(&result.stderr), ..result.clone() };
        self.waiting.remove(&result.target);
        *self.counts.entry(result.outcome()).or_default() += 1;
        if let Some(earlier) = self.results.insert(result.target.clone(), result) {
            self.counts.entry(earlier.outcome()).and_modify(|count| *count -= 1);
        }
    }

    pub fn total(&self) -> usize {
        self.waiting.len() + self.results.len()
    }

    pub fn waiting(&self) -> &BTreeSet<String> {
        &self.waiting
    }

    pub fn counts(&self) -> impl Iterator<Item = (Outcome, usize)> {
        self.counts.iter().map(|(&outcome, &count)| (outcome, count)).filter(|&(_, count)| count > 0)
    }

    pub fn all_ok(&self) -> bool {
        self.counts.get(&Outcome::Ok) == Some(&self.total())
    }

    /// The result, if there is just one target.
    pub fn only(&self) -> Option<&TargetResult> {
        self.results.values().next().filter(|_| self.total() == 1)
    }

    /// The controller's groups. Without them, as when the stream broke, each target stands alone.
    pub fn groups<'a>(&'a self, folded: &'a [ResultGroup]) -> Vec<Group<'a>> {
        if folded.is_empty() {
            return self.results.values().map(|result| Group { selector: &result.target, size: 1, result }).collect();
        }
        let group = |group: &'a ResultGroup| {
            let result = self.results.get(group.targets.first()?)?;
            Some(Group { selector: &group.selector, size: group.targets.len(), result })
        };
        folded.iter().filter_map(group).collect()
    }

    fn shared(&mut self, output: &Bytes) -> Bytes {
        self.outputs.get(output).cloned().unwrap_or_else(|| {
            // A copy, since the original holds on to the whole buffer that it was received in.
            let copy = Bytes::copy_from_slice(output);
            self.outputs.insert(copy.clone());
            copy
        })
    }
}
