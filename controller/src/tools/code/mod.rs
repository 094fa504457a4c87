//! `execute_code`: a Python script on a target, which calls tools through the worker's link and the door.
//!
//! [`Script`] runs one for any tool that takes a script, and [`calls`] serves what it asks for.

mod calls;
mod script;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::script::Script;
use super::{Builtin, Plan, Tool, ToolError, ToolOutput};
use crate::{door::Call, session::Session};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecuteCode {
    code: String,
    /// Selector; it runs on each target, and its calls default to that one
    on: Option<String>,
}

impl Builtin for ExecuteCode {
    const NAME: &str = "execute_code";
    const TOOLSET: &str = "code_execution";
    const DESCRIPTION: &str = "Run a Python script that calls your tools as functions, to loop over or filter their \
        results: `from posel import terminal; print(terminal(\"uptime\", on=\"db\")[\"output\"])`. Each returns the \
        tool's result as a dict. You get only what it prints. Time and calls are limited.";
    const MOST_USED: bool = true;
}

impl ExecuteCode {
    fn script(&self) -> Script<'_> {
        Script { code: &self.code, offers: |_| true, seconds: None }
    }
}

#[async_trait]
impl Tool for ExecuteCode {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        self.script().plan(session.select(self.on.as_deref())?)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        self.script().run(call).await
    }
}
