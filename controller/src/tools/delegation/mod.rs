//! `delegate_task`: sub-agents, each an ordinary session whose client is its parent.
//!
//! This file reads the call, [`brief`] narrows the parent's setup for a child, [`child`] takes one from the queue to
//! its end, and [`digest`] sums them up.

mod brief;
mod child;
mod digest;

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use posel_inventory::Target;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, de::IgnoredAny};

pub use self::digest::account;
use self::{brief::Brief, child::Child};
use super::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, Toolbox, schema::one_or_many};
use crate::{door::Call, fleet, guard::Siblings, session::Session};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DelegateTask {
    goal: Option<String>,
    /// All it must know; it cannot see this chat
    context: Option<String>,
    /// Selector: one sub-agent per target, confined to it
    for_each: Option<String>,
    /// Selector of its only targets; default yours
    on: Option<String>,
    /// In place of goal; each may also set the fields below
    #[serde(default)]
    #[schemars(schema_with = "tasks_schema")]
    tasks: Vec<DelegateTask>,
    /// Fewer than yours
    #[serde(default, deserialize_with = "one_or_many")]
    toolsets: Vec<String>,
    /// Commands that must pass when it is done
    #[serde(default, deserialize_with = "one_or_many")]
    verify: Vec<String>,
    /// Seconds
    #[serde(alias = "timeout_seconds")]
    timeout: Option<u64>,
    #[serde(alias = "max_turns")]
    max_iterations: Option<u32>,
    model: Option<String>,
    role: Option<Role>,
    /// Hermes has it. Here a call always waits for its children.
    #[serde(rename = "background")]
    #[schemars(skip)]
    _background: Option<IgnoredAny>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    Leaf,
    Orchestrator,
}

/// Only the fields that usually differ, since every request carries this.
fn tasks_schema(_: &mut SchemaGenerator) -> Schema {
    let text = serde_json::json!({ "type": "string" });
    let fields = serde_json::json!({ "goal": text, "context": text, "on": text });
    json_schema!({ "type": "array", "items": { "type": "object", "properties": fields, "required": ["goal"] } })
}

impl Builtin for DelegateTask {
    const NAME: &str = "delegate_task";
    const TOOLSET: &str = "delegation";
    const DESCRIPTION: &str = "Give work of many steps to parallel sub-agents. \
        Waits, and returns each one's status and summary.";
    const MOST_USED: bool = true;
}

#[async_trait]
impl Tool for DelegateTask {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let mut targets = IndexMap::new();
        for task in self.tasks()? {
            Toolbox::check_names(session.config(), &task.toolsets)?;
            if let Some(on) = given(&task.for_each).or(given(&task.on)) {
                targets.extend(session.select(Some(on))?.into_iter().map(|target| (target.name.clone(), target)));
            }
        }
        Ok(Plan { targets: targets.into_values().collect(), action: Action::Delegate })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let (session, tasks) = (&call.session, self.tasks()?);
        let for_each = given(&self.for_each).is_some();
        let briefs: Vec<_> = match tasks.as_slice() {
            [task] if for_each => {
                let brief =
                    |target: &Arc<Target>| Brief::new(task, target.name.clone(), Ok(Some(vec![target.clone()])));
                call.targets.iter().map(brief).collect()
            }
            _ => (1..).zip(&tasks).map(|(n, task)| Brief::new(task, format!("#{n}"), task.scope(call))).collect(),
        };
        fleet::allow_connections(briefs.len());
        let siblings = (for_each && briefs.len() > 1).then(|| Arc::new(Siblings::on(&call.targets)));
        let child = |(index, brief)| Child { call, index, brief, siblings: siblings.clone() };
        let runs: Vec<_> = briefs.into_iter().enumerate().map(child).collect();
        let runs = stream::iter(runs).map(Ok);
        runs.try_for_each_concurrent(session.config().delegation.max_concurrent_children, Child::finish).await?;
        Ok(digest::present(call, for_each))
    }
}

impl DelegateTask {
    /// Each with the call's own fields in place of those that it leaves out.
    fn tasks(&self) -> Result<Vec<Self>, ToolError> {
        let mistake = match (given(&self.goal), self.tasks.as_slice(), given(&self.for_each)) {
            (_, _, Some(_)) if given(&self.on).is_some() => "give `on` or `for_each`, not both",
            (Some(_), [], _) => return Ok(vec![self.clone()]),
            (None, [], _) => "give a `goal`, or a list of `tasks`",
            (Some(_), _, _) => "give a `goal` or `tasks`, not both; what the tasks share goes in `context`",
            (None, _, Some(_)) => "`for_each` takes one `goal`, not `tasks`",
            (None, tasks, None) if tasks.iter().any(|task| given(&task.goal).is_none()) => "each task needs a `goal`",
            (None, tasks, None)
                if tasks.iter().any(|task| !task.tasks.is_empty() || given(&task.for_each).is_some()) =>
            {
                "a task cannot have `tasks` or `for_each` of its own; make another call"
            }
            (None, tasks, None) => return Ok(tasks.iter().map(|task| self.filled_in(task.clone())).collect()),
        };
        Err(ToolError::failed(format!("invalid arguments: {mistake}")))
    }

    fn filled_in(&self, task: Self) -> Self {
        let text = |own: &Option<String>, shared| given(own).or(given(shared)).map(str::to_owned);
        let list = |own: Vec<String>, shared: &Vec<String>| if own.is_empty() { shared.clone() } else { own };
        let contexts: Vec<_> = [&self.context, &task.context].into_iter().filter_map(given).collect();
        Self {
            context: Some(contexts.join("\n\n")),
            on: text(&task.on, &self.on),
            model: text(&task.model, &self.model),
            toolsets: list(task.toolsets, &self.toolsets),
            verify: list(task.verify, &self.verify),
            timeout: task.timeout.or(self.timeout),
            max_iterations: task.max_iterations.or(self.max_iterations),
            role: task.role.or(self.role),
            ..task
        }
    }

    /// The only targets of this task's sub-agent; none if it is as free as its parent.
    fn scope(&self, call: &Call) -> Result<Option<Vec<Arc<Target>>>, String> {
        let (session, on) = (&call.session, given(&self.on));
        if on.is_none() && session.setup.scope.is_none() {
            return Ok(None);
        }
        let selected = session.select(on).map_err(|error| error.to_string())?;
        if on.is_none() {
            return Ok(Some(selected));
        }
        // The inventory may have changed since the call was let through.
        let names: std::collections::HashSet<_> = selected.iter().map(|target| &target.name).collect();
        let admitted: Vec<_> = call.targets.iter().filter(|target| names.contains(&target.name)).cloned().collect();
        if admitted.is_empty() {
            Err("its targets are no longer in the inventory".to_owned())
        } else {
            Ok(Some(admitted))
        }
    }
}

/// Models write an empty string for what they leave out.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
