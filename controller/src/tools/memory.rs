use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Action, Builtin, Plan, Tool, ToolError, ToolOutput};
use crate::{
    RequestError,
    door::Call,
    recall::memory::{Change, Memory, Subject},
    session::Session,
    snapshot::Snapshot,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remember {
    #[serde(default)]
    target: Subject,
    action: Option<Verb>,
    content: Option<String>,
    /// Unique part of the entry to change
    old_text: Option<String>,
    /// Several changes, all or none
    #[serde(default)]
    operations: Vec<Operation>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Operation {
    #[schemars(with = "String")]
    action: Verb,
    content: Option<String>,
    old_text: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Add,
    Replace,
    Remove,
}

impl Verb {
    fn with<'a>(self, old_text: &'a Option<String>, content: &'a Option<String>) -> Result<Change<'a>, ToolError> {
        let need = |text: &'a Option<String>, name| match text {
            Some(text) => Ok(Some(text.as_str())),
            None => Err(ToolError::failed(format!("this action needs `{name}`"))),
        };
        Ok(match self {
            Self::Add => Change { old_text: None, content: need(content, "content")? },
            Self::Replace => Change { old_text: need(old_text, "old_text")?, content: need(content, "content")? },
            Self::Remove => Change { old_text: need(old_text, "old_text")?, content: None },
        })
    }
}

impl Builtin for Remember {
    const NAME: &str = "memory";
    const TOOLSET: &str = "memory";
    const MOST_USED: bool = true;
    const DESCRIPTION: &str =
        "Note a short, lasting fact for later sessions: on machines (memory) or the operator (user).";

    fn needs(snapshot: &Snapshot) -> Option<String> {
        let is_off = !Subject::ALL.iter().any(|subject| subject.is_enabled(&snapshot.config().memory));
        is_off.then(|| "memory.memory_enabled".to_owned())
    }
}

impl Remember {
    fn changes(&self) -> Result<Vec<Change<'_>>, ToolError> {
        if self.action.is_none() && self.operations.is_empty() && (self.content.is_some() || self.old_text.is_some()) {
            return Err(ToolError::failed("`action` is missing: add, replace or remove"));
        }
        let single = self.action.map(|action| action.with(&self.old_text, &self.content));
        let several = self.operations.iter().map(|each| each.action.with(&each.old_text, &each.content));
        single.into_iter().chain(several).collect()
    }
}

#[async_trait]
impl Tool for Remember {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let (config, target, changes) = (&session.config().memory, self.target.as_str(), self.changes()?);
        if !self.target.is_enabled(config) {
            return Err(ToolError::failed(format!("the notes in `{target}` are switched off")));
        }
        let action = if changes.is_empty() {
            Action::Look
        } else if config.write_approval {
            let lines = changes.iter().flat_map(|change| [("-", change.old_text), ("+", change.content)]);
            let lines: String = lines.filter_map(|(sign, text)| Some(format!("\n{sign} {}", text?))).collect();
            Action::Sensitive { text: format!("memory {target}{lines}"), reason: "later sessions will read this" }
        } else {
            Action::Change(format!("memory {target}"))
        };
        Ok(Plan { targets: Vec::new(), action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let (session, changes) = (&call.session, self.changes()?);
        let memory = Memory { controller: &session.controller, snapshot: &session.snapshot, user: &session.setup.user };
        let written = session.controller.store.has_written_notebook(&session.id, call.position);
        let changed = if changes.is_empty() || (call.resumed && written.await.map_err(RequestError::from)?) {
            memory.notebook(self.target).await
        } else {
            memory.change(self.target, &changes, Some((&session.journal.lease, call.position))).await
        };
        let (notebook, error) = match changed {
            Ok(notebook) => (notebook, None),
            Err(error) => (memory.notebook(self.target).await?, Some(error.to_string())),
        };
        let usage = format!("{}/{} characters", notebook.used(), notebook.limit);
        let mut result = json!({ "success": error.is_none(), "usage": usage, "entry_count": notebook.entries.len() });
        // With the entries before it, the model can put its mistake right or make room.
        if error.is_some() || changes.is_empty() {
            result["entries"] = json!(notebook.entries);
        }
        if let Some(error) = &error {
            result["error"] = json!(error);
        }
        Ok(ToolOutput::new(result, error.is_some()))
    }
}
