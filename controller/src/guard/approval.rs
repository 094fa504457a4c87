use std::sync::Arc;

use posel_guard::{Risk, Surroundings, judge_command};
use posel_inventory::fold_names;

use crate::{
    door::Request,
    journal::{CallOrigin, Prompt, PromptKind},
    session::Session,
    tools::{Action, Plan, Tool, ToolError},
};

/// Lets a call through, and says who approved it if that was needed.
pub async fn admit(
    session: &Arc<Session>,
    request: &Request,
    _tool: &dyn Tool,
    plan: &Plan,
) -> Result<Option<String>, ToolError> {
    let Action::Run { commands, .. } = &plan.action else { return Ok(None) };
    let text = commands.join("\n");
    let Risk::Dangerous(reason) = judge_command(&text, &Surroundings::default()).risk else { return Ok(None) };
    if !matches!(request.origin, CallOrigin::Model { .. }) {
        return Ok(None);
    }
    if session.setup.yes {
        return Ok(Some("--yes".to_owned()));
    }
    let targets = fold_names(&plan.targets.iter().map(|target| target.name.as_str()).collect::<Vec<_>>());
    let prompt =
        Prompt { kind: PromptKind::Approval, text: reason.clone(), detail: text, targets, choices: Vec::new() };
    let answered = session.ask(prompt).await;
    match answered.is_yes() {
        true => Ok(Some(answered.by.name().to_owned())),
        false => Err(ToolError::failed(format!("not approved ({reason}): {}", answered.answer.text))),
    }
}
