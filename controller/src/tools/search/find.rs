//! `tool_search` and `tool_describe`.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Meaning, outline};
use crate::{
    door::Call,
    session::Session,
    tools::{Builtin, Definition, Enabled, Plan, Tool, ToolError, ToolOutput, excerpt, toolsets::CORE},
};

/// Matches come with their schemas until the result has this size.
const RESULT_BYTES: usize = 16_000;
const DESCRIPTION_BYTES: usize = 1000;
const BRIEF_DESCRIPTION_BYTES: usize = 120;
const NAMED_TOOLSETS: usize = 50;
const PROBLEM_BYTES: usize = 1000;
/// Reading a model and vectors that are on disk takes a moment. A download or new vectors are never waited for.
const LOADING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolSearch {
    /// What the tool should do, its name, or its toolset
    query: String,
    limit: Option<usize>,
}

impl Builtin for ToolSearch {
    const NAME: &str = "tool_search";
    const TOOLSET: &str = CORE;
    const DESCRIPTION: &str =
        "Find tools that are not in your list. Matches come with their schemas, ready for tool_call.";
}

#[async_trait]
impl Tool for ToolSearch {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::look())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let (toolbox, config) = (&call.session.toolbox, &call.session.config().tools.tool_search);
        let limit = self.limit.unwrap_or(config.search_default_limit).min(config.max_search_limit).max(1);
        let enabled = toolbox.enabled().await?;
        let ranking = toolbox.controller.rankings.of(toolbox, &enabled);
        let mut meaning = ranking.meaning();
        let loaded = meaning.wait_for(|meaning| !matches!(meaning, Meaning::Loading));
        drop(tokio::time::timeout(LOADING_PATIENCE, loaded).await.map(drop));
        let hits = ranking.search(vec![self.query.clone()], limit).await?.concat();

        let mut result = json!({ "total_available": enabled.tools.len() });
        if !hits.iter().any(|hit| hit.good) {
            result["note"] =
                "Nothing matches well, so there may be no such tool. Try other words, or a toolset's name.".into();
            result["toolsets"] = toolsets(&enabled);
        }
        if !enabled.problems.is_empty() {
            result["problems"] = excerpt::start(&enabled.problems.join("\n"), PROBLEM_BYTES).into();
        }
        let found = hits.iter().filter_map(|hit| Some((enabled.tools.get(hit.document)?.as_ref(), hit.good)));
        let room = call.limit.min(RESULT_BYTES).saturating_sub(result.to_string().len() + r#","matches":[]"#.len());
        result["matches"] = matches(&found.collect::<Vec<_>>(), room).into();
        Ok(ToolOutput::new(result, false))
    }
}

/// Every match is named, and the best have their schemas as far as `room` goes.
fn matches(found: &[(&dyn Definition, bool)], room: usize) -> Vec<Value> {
    let marked = |mut entry: Value, good: bool| {
        if !good {
            entry["weak_match"] = true.into();
        }
        entry
    };
    let brief = |&(tool, good): &(&dyn Definition, bool)| {
        let description = excerpt::start(tool.description(), BRIEF_DESCRIPTION_BYTES);
        marked(json!({ "name": tool.name(), "description": description, "schema": "ask tool_describe" }), good)
    };
    let size = |entry: &Value| entry.to_string().len() + 1;
    let mut entries: Vec<_> = found.iter().map(brief).collect();
    let mut used: usize = entries.iter().map(size).sum();
    for (entry, &(tool, good)) in entries.iter_mut().zip(found) {
        let full = marked(describe(tool, DESCRIPTION_BYTES), good);
        let with_it = used - size(entry) + size(&full);
        if with_it <= room {
            (*entry, used) = (full, with_it);
        }
    }
    entries
}

fn toolsets(enabled: &Enabled) -> Value {
    let sets = outline::by_set(enabled.tools.iter().map(AsRef::as_ref));
    let named = sets.iter().take(NAMED_TOOLSETS).map(|(set, tools)| format!("{set} ({})", tools.len()));
    named.chain((sets.len() > NAMED_TOOLSETS).then(|| format!("and {} more", sets.len() - NAMED_TOOLSETS))).collect()
}

fn describe(tool: &dyn Definition, description_bytes: usize) -> Value {
    let description = excerpt::fit(tool.description(), description_bytes);
    json!({ "name": tool.name(), "toolset": tool.toolset(), "description": description, "parameters": tool.parameters() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolDescribe {
    name: String,
}

impl Builtin for ToolDescribe {
    const NAME: &str = "tool_describe";
    const TOOLSET: &str = CORE;
    const DESCRIPTION: &str = "Get the schema of a tool whose name you know.";
}

#[async_trait]
impl Tool for ToolDescribe {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        Ok(Plan::look())
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let tool = call.session.toolbox.find(&self.name).await?;
        Ok(ToolOutput::new(describe(tool.as_ref(), usize::MAX), false))
    }
}
