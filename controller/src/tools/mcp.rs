//! The tools of MCP servers: a toolset for each server.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;
use futures::future::join_all;
use posel_config::McpToolsConfig;
use posel_guard::Masker;
use posel_mcp::{CallError, Reply, Server, Wait};
use serde_json::{Value, json};

use super::{Action, Definition, Plan, Tool, ToolError, ToolOutput};
use crate::{
    door::{self, Call},
    session::Session,
    snapshot::Snapshot,
};

#[derive(Default)]
pub struct Offered {
    pub tools: Vec<Arc<dyn Definition>>,
    /// A server's name, and what completes "the MCP server `NAME` …".
    pub problems: Vec<(String, String)>,
}

/// The tools of the servers whose names are `wanted`. Only a server whose tools are not known is started.
pub async fn offered(snapshot: &Snapshot, wanted: impl Fn(&str) -> bool, wait: Wait) -> Offered {
    let servers: Vec<_> = snapshot.mcp.iter().filter(|server| wanted(server.name())).collect();
    join_all(servers.iter().map(|server| server.discover(wait))).await;
    let mut offered = Offered::default();
    for server in servers {
        let (name, catalogue) = (server.name(), server.catalogue().unwrap_or_default());
        let source =
            Arc::new(Source { server: name.into(), toolset: format!("mcp-{name}"), masker: snapshot.masker.clone() });
        let define = |tool: &Arc<posel_mcp::Tool>| Arc::new(Served { source: source.clone(), tool: tool.clone() }) as _;
        offered.tools.extend(catalogue.tools.iter().map(define));
        let problems = server.present_problem().into_iter().chain(catalogue.warnings.iter().cloned());
        offered.problems.extend(problems.map(|problem| (name.to_owned(), problem)));
    }
    offered
}

/// It names its server and does not hold it, so a definition that is kept keeps no process.
struct Source {
    server: String,
    toolset: String,
    masker: Arc<Masker>,
}

#[derive(Clone)]
struct Served {
    source: Arc<Source>,
    tool: Arc<posel_mcp::Tool>,
}

impl Definition for Served {
    fn name(&self) -> &str {
        &self.tool.name
    }

    fn own_name(&self) -> &str {
        self.tool.own_name()
    }

    fn is_wanted(&self, filter: &McpToolsConfig) -> bool {
        self.tool.is_wanted(filter)
    }

    fn toolset(&self) -> &str {
        &self.source.toolset
    }

    fn description(&self) -> &str {
        &self.tool.description
    }

    fn parameters(&self) -> Cow<'_, Value> {
        Cow::Owned(self.tool.parameters(&self.source.masker))
    }

    fn parse(&self, arguments: Value) -> Result<Box<dyn Tool>, ToolError> {
        let arguments = self.tool.arguments(arguments, &self.source.masker).map_err(ToolError::failed)?;
        Ok(Box::new(ServedCall { served: self.clone(), arguments }))
    }
}

struct ServedCall {
    served: Served,
    arguments: Value,
}

impl ServedCall {
    fn server<'s>(&self, session: &'s Session) -> Result<&'s Arc<Server>, ToolError> {
        let name = &self.served.source.server;
        session.snapshot.mcp.get(name).ok_or_else(|| ToolError::failed(format!("there is no MCP server `{name}`")))
    }
}

#[async_trait]
impl Tool for ServedCall {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let tool = &self.served.tool;
        let parallel = self.server(session)?.settings().supports_parallel_tool_calls;
        let (name, arguments) = (tool.name.clone(), self.arguments.to_string());
        Ok(Plan { targets: Vec::new(), action: Action::Mcp { name, arguments, effect: tool.effect, parallel } })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let server = self.server(&call.session)?;
        let outcome = match call.resumed {
            true => Err(CallError::Unknown("the controller stopped while it was under way".to_owned())),
            false => server.call(&self.served.tool, &self.arguments, &call.cancel).await,
        };
        let mut output = present(server.name(), outcome);
        door::mask(&mut output.result, &server.token_masker());
        Ok(output)
    }
}

fn present(server: &str, outcome: Result<Reply, CallError>) -> ToolOutput {
    let mut result = json!({ "server": server });
    let failed = outcome.as_ref().map_or(true, |reply| reply.failed);
    match outcome {
        Ok(Reply { text, structured, .. }) => {
            let field = if failed { "error" } else { "result" };
            match structured {
                Some(structured) if text.is_empty() && !failed => result[field] = structured,
                Some(structured) => (result[field], result["structured"]) = (text.into(), structured),
                None => result[field] = text.into(),
            }
        }
        Err(error) => {
            if matches!(error, CallError::Unknown(_)) {
                result["outcome"] = "unknown".into();
            }
            result["error"] = format!("the MCP server `{server}` {error}").into();
        }
    }
    ToolOutput::new(result, failed)
}
