//! Which tool a request means.

use std::sync::Arc;

use super::Request;
use crate::{
    journal::{CallOrigin, Kind},
    session::Session,
    tools::{
        self, Builtin, Definition, ToolError,
        search::{self, ToolCall},
    },
};

/// The call inside a `tool_call`. Any other request, and a faulty `tool_call`, stays as it is.
pub fn open_envelope(session: &Session, request: Request) -> Request {
    if request.tool != ToolCall::NAME || request.truncated || !has_search(session) {
        return request;
    }
    let masker = session.masker();
    match masker.reveal(&request.arguments).ok().and_then(|envelope| ToolCall::open(&envelope)) {
        Some((tool, arguments)) => Request { tool, arguments: masker.conceal(&arguments).into_owned(), ..request },
        None => request,
    }
}

/// A call that was `admitted` before a crash may have begun, so it is followed even if its tool is off by now.
pub async fn definition(
    session: &Session,
    request: &Request,
    admitted: bool,
) -> Result<Arc<dyn Definition>, ToolError> {
    let internal = match request.origin {
        CallOrigin::Model { .. } | CallOrigin::Hosted { .. } | CallOrigin::Script { .. } => false,
        CallOrigin::Operator => session.setup.kind != Kind::Tool,
        CallOrigin::Check { .. } => true,
    };
    let name = &request.tool;
    let searching = || search::definitions().into_iter().find(|tool| tool.name() == name && has_search(session));
    match internal.then(|| tools::internal(name)).flatten().or_else(searching) {
        Some(definition) => Ok(definition),
        None if admitted => session.toolbox.definition(name).await,
        None => session.toolbox.find(name).await,
    }
}

/// An agent has the search tools if it began with them. The operator always has.
fn has_search(session: &Session) -> bool {
    let view = session.journal.view();
    let mut advertised = view.briefing.iter().flat_map(|briefing| &briefing.tools);
    session.setup.kind == Kind::Tool || advertised.any(|tool| tool.name == ToolCall::NAME)
}
