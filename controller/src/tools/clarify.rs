use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Builtin, Plan, Tool, ToolError, ToolOutput};
use crate::{
    door::Call,
    journal::{Actor, Prompt, PromptKind},
    session::Session,
};

const MAX_CHOICES: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clarify {
    question: String,
    /// Up to 4
    #[serde(default)]
    choices: Vec<String>,
}

impl Builtin for Clarify {
    const NAME: &str = "clarify";
    const TOOLSET: &str = "clarify";
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Ask the operator what you cannot find out yourself. Not for approvals or secrets.";
}

#[async_trait]
impl Tool for Clarify {
    async fn plan(&self, _session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.question.trim().is_empty() {
            Err(ToolError::failed("the question is empty"))
        } else {
            Ok(Plan::alone())
        }
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let question = self.question.trim();
        let choices = self.choices.iter().map(|choice| choice.trim()).filter(|choice| !choice.is_empty());
        let choices: Vec<_> = choices.take(MAX_CHOICES).map(str::to_owned).collect();
        let (text, detail, targets) = (question.to_owned(), String::new(), String::new());
        let prompt = Prompt { kind: PromptKind::Question, text, detail, targets, choices: choices.clone() };
        let answered = call.session.ask(prompt).await;
        let response = answered.answer.text.trim();
        if answered.is_yes() && !response.is_empty() {
            let result = json!({ "question": question, "choices_offered": choices, "user_response": response });
            return Ok(ToolOutput::new(result, false));
        }
        let why = if answered.by == Actor::Posel { response } else { "the operator did not answer" };
        Err(ToolError::failed(format!(
            "{why}. Go on if a safe assumption will do, and state it; else say what you need"
        )))
    }
}
