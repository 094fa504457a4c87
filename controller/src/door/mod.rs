//! The one way to call a tool, whoever calls:
//! is it enabled → are the arguments valid → is it allowed → journal → run → mask → bound → journal.

mod bound;
mod lookup;

use std::sync::Arc;

use posel_backend::Operator;
use posel_guard::Masker;
use posel_inventory::Target;
use posel_store::Write;
use posel_telemetry::Operation;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::bound::{bound, for_each_text};
use crate::{
    guard::{self, Admission},
    journal::{Actor, CallEnd, CallOrigin, CallStart, Event, JournalError, Output},
    session::Session,
    tools::{Handle, Plan, Tool, ToolError, ToolOutput},
};

/// A call as its caller made it, with references where the journal has them.
#[derive(Clone)]
pub struct Request {
    pub origin: CallOrigin,
    pub tool: String,
    pub arguments: String,
    /// The model's reply broke off in the middle of the arguments.
    pub truncated: bool,
}

/// A call that has been let through.
#[derive(Clone)]
pub struct Call {
    pub session: Arc<Session>,
    /// Where the journal has its start. Zero for a look ahead of a call, of which nothing is journalled.
    pub position: u64,
    pub targets: Vec<Arc<Target>>,
    /// An earlier controller may have begun it. The fleet reattaches by itself; a tool with other effects
    /// must say that its outcome is unknown.
    pub resumed: bool,
    /// How many bytes its result may have.
    pub limit: usize,
    pub operator: Arc<dyn Operator>,
    /// Kill what this call runs. Cancelling the session implies it.
    pub cancel: CancellationToken,
}

impl Call {
    /// For a look at the targets before a call is let through.
    pub fn ahead(session: &Arc<Session>, targets: &[Arc<Target>]) -> Self {
        let (targets, operator, cancel) = (targets.to_vec(), session.operator(), session.cancel.clone());
        Self { session: session.clone(), position: 0, targets, resumed: false, limit: usize::MAX, operator, cancel }
    }

    /// What `read_output` finds its whole result by.
    pub fn handle(&self) -> String {
        Handle { session: self.session.id.clone(), call: self.position }.to_string()
    }
}

/// Takes a call as far as it has not come yet, and returns its result.
pub async fn pass(session: &Arc<Session>, request: Request, limit: usize) -> Result<CallEnd, JournalError> {
    pass_until(session, request, limit, session.cancel.clone(), || ()).await
}

/// [`pass`], for a call that can be cancelled alone. `decided` is called once it waits for no approval.
pub async fn pass_until(
    session: &Arc<Session>,
    request: Request,
    limit: usize,
    cancel: CancellationToken,
    decided: impl FnOnce(),
) -> Result<CallEnd, JournalError> {
    session.learn_secrets();
    let request = lookup::open_envelope(session, request);
    let recorded = {
        let view = session.journal.view();
        let recorded = view.call_from(request.origin);
        if let Some(end) = recorded.and_then(|(_, call)| call.end.clone()) {
            return Ok(end);
        }
        recorded.map(|(position, call)| (position, call.targets.clone(), call.start.refusal.clone()))
    };
    let resumed = recorded.is_some();
    let operation = Operation::tool(&session.id);
    let (position, targets, tool) = match recorded {
        None => operation.over(enter(session, &request, &cancel, &operation)).await?,
        Some((position, _, Some(refusal))) => (position, Vec::new(), Err(ToolError::Failed(refusal))),
        Some((position, targets, None)) => {
            (position, session.revealed(targets), parse(session, &request, true, &operation).await)
        }
    };
    decided();

    let call =
        Call { session: session.clone(), position, targets, resumed, limit, operator: session.operator(), cancel };
    let (output, failure) = match tool {
        Ok(tool) => (operation.over(tool.run(&call)).await, "failed"),
        Err(error) => (Err(error), "refused"),
    };
    let output = match output {
        Ok(output) => output,
        Err(ToolError::Failed(error)) => ToolOutput::new(json!({ "error": error }), true),
        Err(ToolError::Fatal(error)) => return Err(error),
    };
    operation.went(if output.failed { failure } else { "ok" }, output.failed);
    Ok(leave(&call, &request, output))
}

/// What a call would do, if it is valid.
pub async fn plan(session: &Arc<Session>, request: &Request) -> Result<Plan, ToolError> {
    parse(session, &lookup::open_envelope(session, request.clone()), false, &Operation::default())
        .await?
        .plan(session)
        .await
}

/// The `error` of a result.
pub fn error_of(result: &str) -> String {
    let result: Value = serde_json::from_str(result).unwrap_or_default();
    result["error"].as_str().unwrap_or_default().to_owned()
}

/// Masks every text in a result.
pub fn mask(result: &mut Value, masker: &Masker) {
    for_each_text(result, &mut |text| {
        if let std::borrow::Cow::Owned(masked) = masker.mask(text) {
            *text = masked;
        }
    });
}

async fn parse(
    session: &Session,
    request: &Request,
    admitted: bool,
    operation: &Operation,
) -> Result<Box<dyn Tool>, ToolError> {
    let definition = lookup::definition(session, request, admitted).await?;
    operation.found(definition.name());
    if request.truncated {
        return Err(ToolError::failed(
            "this call was cut off before its arguments were complete, and did not run; \
             send it again, in smaller parts if it was long",
        ));
    }
    let text = session.masker().reveal(&request.arguments).map_err(ToolError::failed)?;
    match serde_json::from_str(if text.trim().is_empty() { "{}" } else { &text }) {
        Ok(arguments @ Value::Object(_)) => definition.parse(arguments),
        Ok(_) => Err(ToolError::failed("invalid arguments: they must be a JSON object")),
        Err(error) => Err(ToolError::failed(format!("invalid arguments: they are not JSON: {error}"))),
    }
}

type Entered = (u64, Vec<Arc<Target>>, Result<Box<dyn Tool>, ToolError>);

/// Decides on a new call, and journals the decision with the targets that it holds for.
async fn enter(
    session: &Arc<Session>,
    request: &Request,
    cancel: &CancellationToken,
    operation: &Operation,
) -> Result<Entered, JournalError> {
    let mut targets = Vec::new();
    let decision = async {
        let tool = parse(session, request, false, operation).await?;
        let plan = tool.plan(session).await?;
        targets.clone_from(&plan.targets);
        if session.halt.is_cancelled() {
            return Err(ToolError::failed("the session was cancelled before this call started"));
        }
        let admission = cancel.run_until_cancelled(guard::admit(session, request, &plan)).await;
        Ok((tool, admission.ok_or_else(|| ToolError::failed("this call was cancelled before it started"))??))
    };
    let (tool, Admission { approved_by, fingerprints }, refusal) = match decision.await {
        Ok((tool, admission)) => (Ok(tool), admission, None),
        Err(ToolError::Failed(refusal)) => {
            (Err(ToolError::Failed(refusal.clone())), Admission::default(), Some(refusal))
        }
        Err(ToolError::Fatal(error)) => return Err(error),
    };

    session.record_targets(&targets);
    let arguments = session.masker().reveal(&request.arguments).map_or(request.arguments.clone(), Into::into);
    let names = targets.iter().map(|target| target.name.clone()).collect();
    let (origin, name) = (request.origin, request.tool.clone());
    let start = CallStart { origin, tool: name, arguments, targets: names, refusal, approved_by, fingerprints };
    let actor = match origin {
        CallOrigin::Model { .. } | CallOrigin::Hosted { .. } | CallOrigin::Script { .. } => Actor::Model,
        CallOrigin::Operator => session.user(),
        CallOrigin::Check { .. } => Actor::Posel,
    };
    let position = session.journal.record(actor, Event::CallStarted(start));
    // The fleet syncs before it dispatches, in the same commit. Any other tool must find its call durable.
    if targets.is_empty() {
        session.journal.sync().await?;
    }
    Ok((position, targets, tool))
}

fn leave(call: &Call, request: &Request, mut output: ToolOutput) -> CallEnd {
    let session = &call.session;
    session.learn_secrets();
    mask(&mut output.result, session.masker());
    let (result, whole) = bound(output.result, call.limit, &call.handle());
    let (whole, row) = output.whole.or(whole).map(Output::whole).unwrap_or_default();
    let (tool, failed, groups) = (request.tool.clone(), output.failed, output.groups);
    let end = CallEnd { call: call.position, tool, result, failed, whole, groups };
    session.journal.record_with(Actor::Posel, Event::CallFinished(end.clone()), row.map(Write::Output));
    end
}
