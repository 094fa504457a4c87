use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use posel_inventory::{Target, fold_names};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Builtin, Plan, Tool, ToolError, ToolOutput, excerpt, toolsets::CORE};
use crate::{door::Call, session::Session};

/// Up to this many targets are listed one by one; more are summed up.
const LISTED: usize = 20;
const VALUES_PER_LABEL: usize = 20;
const NAMES_BYTES: usize = 4000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Targets {
    /// Selector; default all
    on: Option<String>,
}

impl Builtin for Targets {
    const NAME: &str = "targets";
    const TOOLSET: &str = CORE;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Look up machines in the inventory: names, groups and labels.";
}

#[async_trait]
impl Tool for Targets {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::look())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let targets = match self.on.as_deref().filter(|on| !on.is_empty()) {
            Some(on) => call.session.select(Some(on))?,
            None => call.session.known_targets()?,
        };
        let describe = |target: &Arc<Target>| json!({ "name": target.name, "backend": target.settings.backend, "groups": target.groups, "labels": target.labels });
        let result = match targets.len() {
            count @ ..=LISTED => json!({ "count": count, "targets": targets.iter().map(describe).collect::<Value>() }),
            _ => summary(&targets),
        };
        Ok(ToolOutput::new(result, false))
    }
}

/// How many targets have each group and each label's value.
fn summary(targets: &[Arc<Target>]) -> Value {
    let mut groups = BTreeMap::<&str, usize>::new();
    let mut labels = BTreeMap::<&str, BTreeMap<&str, usize>>::new();
    for target in targets {
        target.groups.iter().for_each(|group| *groups.entry(group).or_default() += 1);
        target.labels.iter().for_each(|(name, value)| *labels.entry(name).or_default().entry(value).or_default() += 1);
    }
    let values = |counts: BTreeMap<&str, usize>| match counts.len() {
        ..=VALUES_PER_LABEL => json!(counts),
        many => json!(format!("{many} different values")),
    };
    let labels: BTreeMap<_, _> = labels.into_iter().map(|(name, counts)| (name, values(counts))).collect();
    let names = fold_names(&targets.iter().map(|target| target.name.as_str()).collect::<Vec<_>>());
    json!({ "count": targets.len(), "names": excerpt::start(&names, NAMES_BYTES), "groups": groups, "labels": labels })
}
