//! `tool_call` is only an envelope. The door opens it first, so all that follows sees the real tool.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    door::Call,
    session::Session,
    tools::{Builtin, Plan, Tool, ToolError, ToolOutput, toolsets::CORE},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    name: String,
    /// As its schema asks
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    arguments: Value,
}

impl Builtin for ToolCall {
    const NAME: &str = "tool_call";
    const TOOLSET: &str = CORE;
    const DESCRIPTION: &str = "Call a tool that tool_search found.";
}

impl ToolCall {
    /// The name and the arguments of the call inside, which may be an object or its JSON text.
    pub fn open(envelope: &str) -> Option<(String, String)> {
        let Self { name, arguments } = serde_json::from_str(envelope).ok()?;
        let arguments = match arguments {
            Value::Null => "{}".to_owned(),
            Value::String(text) => text,
            arguments => arguments.to_string(),
        };
        (name != Self::NAME).then_some((name, arguments))
    }
}

/// A valid envelope gets this far only if it holds another.
#[async_trait]
impl Tool for ToolCall {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        Err(nested())
    }

    async fn run(&self, _call: &Call) -> Result<ToolOutput, ToolError> {
        Err(nested())
    }
}

fn nested() -> ToolError {
    ToolError::failed("`name` must be the tool that you want to call, not tool_call")
}
