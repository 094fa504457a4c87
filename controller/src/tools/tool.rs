//! What a tool is: one type that holds its arguments and knows what to do with them.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;
use posel_config::McpToolsConfig;
use posel_inventory::Target;
use posel_mcp::Effect;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Edit, schema};
use crate::{RequestError, door::Call, journal::JournalError, session::Session, snapshot::Snapshot};

/// A call whose arguments are valid. Only the door uses it.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Says where the call would go and what it would do, and does none of it. It may be asked twice.
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError>;

    /// After a crash this runs again, with the same call: see [`Call::resumed`].
    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError>;
}

/// A tool of Posel's own. Its fields are its parameters, and their doc comments are what the model reads.
/// It must have `#[serde(deny_unknown_fields)]`.
pub trait Builtin: Tool + DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const TOOLSET: &str;
    const DESCRIPTION: &str;
    /// The most used tools stay in the model's list when the others go behind tool search.
    const MOST_USED: bool = false;

    /// The key or program without which it is left out, to follow "needs". Every agent's start asks, so it
    /// may look at variables and for files, but must start nothing.
    fn needs(_snapshot: &Snapshot) -> Option<String> {
        None
    }
}

pub struct Plan {
    pub targets: Vec<Arc<Target>>,
    pub action: Action,
}

impl Plan {
    /// A call that only looks at what the controller knows.
    pub fn look() -> Self {
        Self { targets: Vec::new(), action: Action::Look }
    }

    /// A call that runs beside no other.
    pub fn alone() -> Self {
        Self { targets: Vec::new(), action: Action::Wait }
    }

    /// Whether the order of two calls could matter.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        if [Action::only_reads, Action::is_parallel].iter().any(|holds| holds(&self.action) && holds(&other.action)) {
            return false;
        }
        // Sub-agents may go to any of their parent's targets, and are meant to run side by side.
        match (&self.action, &other.action) {
            (Action::Delegate, Action::Delegate) => return false,
            (Action::Delegate, _) | (_, Action::Delegate) => return true,
            _ => {}
        }
        let names: std::collections::HashSet<_> = self.targets.iter().map(|target| &target.name).collect();
        names.is_empty() || other.targets.is_empty() || other.targets.iter().any(|target| names.contains(&target.name))
    }
}

/// What a call does, in the terms in which the guard judges it.
pub enum Action {
    Look,
    /// Changes nothing, but later calls must come after it.
    Wait,
    /// Shell commands: the one that was asked for, then any checks.
    Run {
        commands: Vec<String>,
        workdir: Option<String>,
        sudo: bool,
    },
    /// Input for a job that runs `job_command`.
    Type {
        job_command: String,
        text: String,
    },
    /// Reads or searches files.
    Read {
        path: String,
        sudo: bool,
    },
    /// Asks web servers for pages.
    Fetch {
        urls: Vec<String>,
        /// It moves a browser, so later calls must come after it.
        in_turn: bool,
    },
    Edit(Edit),
    /// A call to an MCP server, with what the server says of its tool.
    Mcp {
        name: String,
        arguments: String,
        effect: Effect,
        /// Its server's entry lets calls run at the same time.
        parallel: bool,
    },
    /// A program in a language that cannot be judged.
    Script(String),
    /// Starts sub-agents, whose calls are judged one by one.
    Delegate,
    /// A change that needs approval whatever it holds. `text` is all that the operator approves.
    Sensitive {
        text: String,
        reason: &'static str,
    },
    /// Anything else that changes something, in a few words.
    Change(String),
}

impl Action {
    /// No command counts: even a harmless one can move the agent's directory, or wait for something.
    fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Look
                | Self::Read { .. }
                | Self::Fetch { in_turn: false, .. }
                | Self::Mcp { effect: Effect::ReadOnly, .. }
        )
    }

    fn is_parallel(&self) -> bool {
        matches!(self, Self::Mcp { parallel: true, .. })
    }
}

pub struct ToolOutput {
    /// A JSON object. The door masks it and cuts it to size.
    pub result: Value,
    pub failed: bool,
    /// The targets that gave the same result, for a client to show.
    pub groups: Vec<Vec<String>>,
    /// Masked text for `read_output`, from a tool that cut its own result.
    pub whole: Option<String>,
}

impl ToolOutput {
    pub fn new(result: Value, failed: bool) -> Self {
        Self { result, failed, groups: Vec::new(), whole: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    /// Goes back to the caller as the result, so that a model can correct its mistake.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Fatal(#[from] JournalError),
}

impl ToolError {
    pub fn failed(message: impl ToString) -> Self {
        Self::Failed(message.to_string())
    }

    /// For what [`Builtin::needs`] would say.
    pub fn lacking(need: impl std::fmt::Display) -> Self {
        Self::Failed(format!("this tool needs {need}"))
    }
}

impl Call {
    /// For a tool's work that stops when it is dropped.
    pub async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, impl ToString>>,
    ) -> Result<T, ToolError> {
        let finished = self.cancel.run_until_cancelled(work).await;
        finished.ok_or_else(|| ToolError::failed("this call was cancelled"))?.map_err(ToolError::failed)
    }
}

impl From<RequestError> for ToolError {
    fn from(error: RequestError) -> Self {
        Self::failed(error)
    }
}

/// A tool as it is listed, advertised and looked up.
pub trait Definition: Send + Sync {
    fn name(&self) -> &str;
    fn toolset(&self) -> &str;
    fn description(&self) -> &str;
    /// A JSON Schema of an object.
    fn parameters(&self) -> Cow<'_, Value>;
    fn parse(&self, arguments: Value) -> Result<Box<dyn Tool>, ToolError>;

    /// What its MCP server calls it.
    fn own_name(&self) -> &str {
        self.name()
    }

    /// Whether these settings of its MCP server let it in.
    fn is_wanted(&self, _filter: &McpToolsConfig) -> bool {
        true
    }

    /// See [`Builtin::MOST_USED`].
    fn is_most_used(&self) -> bool {
        false
    }

    /// See [`Builtin::needs`].
    fn needs(&self, _snapshot: &Snapshot) -> Option<String> {
        None
    }
}

pub fn define<T: Builtin>() -> Arc<dyn Definition> {
    Arc::new(BuiltinDefinition::<T>(std::marker::PhantomData))
}

struct BuiltinDefinition<T>(std::marker::PhantomData<T>);

impl<T: Builtin> Definition for BuiltinDefinition<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn toolset(&self) -> &str {
        T::TOOLSET
    }

    fn description(&self) -> &str {
        T::DESCRIPTION
    }

    fn parameters(&self) -> Cow<'_, Value> {
        Cow::Owned(schema::of::<T>())
    }

    fn parse(&self, arguments: Value) -> Result<Box<dyn Tool>, ToolError> {
        Ok(Box::new(schema::parse::<T>(arguments)?))
    }

    fn is_most_used(&self) -> bool {
        T::MOST_USED
    }

    fn needs(&self, snapshot: &Snapshot) -> Option<String> {
        T::needs(snapshot)
    }
}
