//! The host's requests, as calls in its session.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use posel_proto::{CallHostedRequest, HostedToolsResponse, ToolResultEvent, ToolSummary};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, InputRequest,
    InputRequiredResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ServerRequest,
    Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::questions::Questions;
use crate::client::Client;
use crate::error::Error;

const READ_ONLY_TOOLS: [&str; 4] = ["read_file", "read_output", "search_files", "targets"];
const QUESTION_KEY: &str = "approval";

/// Dropping it cancels the call.
type Call = AbortOnDropHandle<tonic::Result<tonic::Response<ToolResultEvent>>>;

pub struct Handler {
    client: Client,
    session: String,
    offer: HostedToolsResponse,
    questions: Questions,
    /// Calls that wait for the host to come back with its answer, by the question's position.
    parked: Mutex<HashMap<u64, Call>>,
    used: AtomicBool,
}

impl Handler {
    pub fn new(client: Client, session: String, offer: HostedToolsResponse) -> Self {
        let (questions, (parked, used)) = (Questions::new(client.clone(), session.clone()), Default::default());
        Self { client, session, offer, questions, parked, used }
    }

    pub fn was_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }

    /// The call that this request begins, or goes on with.
    async fn call_for(&self, request: CallToolRequestParams) -> Result<Call, ErrorData> {
        let Some(state) = request.request_state else {
            self.used.store(true, Ordering::Relaxed);
            let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
            let request = CallHostedRequest { session: self.session.clone(), tool: request.name.into(), arguments };
            let mut client = self.client.clone();
            return Ok(Call::new(tokio::spawn(async move { client.call_hosted(request).await })));
        };
        let parked = state.parse().ok().and_then(|position| self.parked.lock().remove_entry(&position));
        let (position, call) =
            parked.ok_or_else(|| ErrorData::invalid_params("no call waits for this answer", None))?;
        let answer = request.input_responses.and_then(|mut answers| answers.remove(QUESTION_KEY));
        self.questions.answer(position, &answer.unwrap_or_default()).await;
        Ok(call)
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("posel", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.offer.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.offer.tools.iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let asks = context.client_capabilities().and_then(|offers| offers.elicitation);
        if asks.is_some_and(|ways| ways.form.is_some() || ways.url.is_none()) {
            self.questions.attend().await.map_err(internal)?;
        }
        let mut call = self.call_for(request).await?;
        loop {
            // A question does not say which call it is about, so any call that is under way carries it.
            let (position, question) = tokio::select! {
                biased;
                () = context.ct.cancelled() => return Err(internal("the call was cancelled")),
                ended = &mut call => return Ok(result(ended.map_err(internal)?).into()),
                Some(question) = self.questions.next() => question,
            };
            // From the protocol of July 2026 on, a server asks by answering, and the host then calls again.
            if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                self.parked.lock().insert(position, call);
                let questions = [(QUESTION_KEY.to_owned(), InputRequest::Elicitation(question))];
                return Ok(InputRequiredResult::new(Some(questions.into()), Some(position.to_string())).into());
            }
            let asked = context.peer.send_request(ServerRequest::ElicitRequest(question));
            let answer = context.ct.run_until_cancelled(asked).await.and_then(Result::ok);
            self.questions.answer(position, &json!(answer)).await;
        }
    }
}

fn tool(summary: &ToolSummary) -> Tool {
    let schema: rmcp::model::JsonObject = serde_json::from_str(&summary.parameters).unwrap_or_default();
    Tool::new(summary.name.clone(), summary.description.clone(), schema)
        .with_annotations(ToolAnnotations::new().read_only(READ_ONLY_TOOLS.contains(&summary.name.as_str())))
}

fn result(ended: tonic::Result<tonic::Response<ToolResultEvent>>) -> CallToolResult {
    let (text, failed) = match ended.map(tonic::Response::into_inner) {
        Ok(done) => (done.result, done.failed),
        Err(status) => (json!({ "outcome": "unknown", "error": Error::from(status).to_string() }).to_string(), true),
    };
    let content = vec![ContentBlock::text(text)];
    if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }
}

fn internal(cause: impl ToString) -> ErrorData {
    ErrorData::internal_error(cause.to_string(), None)
}
