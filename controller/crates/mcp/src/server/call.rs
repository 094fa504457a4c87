//! Calling a tool, at most once.

use std::sync::Arc;

use posel_guard::Masker;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::{CallError, Reply, Tool, connection::Connection, tool::Route};

impl Server {
    /// `arguments` come from [`Tool::arguments`].
    pub async fn call(
        self: &Arc<Self>,
        tool: &Tool,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<Reply, CallError> {
        match self.call_once(tool, arguments, cancel).await {
            // The connection had ended unnoticed. A new one is made, and verified.
            Err(CallError::NotSent(_)) => self.call_once(tool, arguments, cancel).await,
            outcome => outcome,
        }
    }

    /// Masks the tokens that this server has been sent, which may be newer than any other masker.
    pub fn token_masker(&self) -> Masker {
        self.profiled.tokens.masker()
    }

    async fn call_once(
        self: &Arc<Self>,
        tool: &Tool,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<Reply, CallError> {
        let connection = cancel.run_until_cancelled(self.connection()).await.ok_or(CallError::Cancelled)??;
        // The call was judged by a catalogue that may be older than this connection.
        let catalogue = self.catalogue().unwrap_or_default();
        match catalogue.tools.iter().find(|current| current.route == tool.route) {
            None => return Err(CallError::Changed("it no longer has this tool")),
            Some(current) if current.effect > tool.effect => {
                return Err(CallError::Changed("it now says that this tool does more than it did"));
            }
            Some(_) => {}
        }
        let reply = self.send(&connection, &tool.route, arguments, cancel).await?;
        // Tools that this call has added should be there for the next one.
        cancel.run_until_cancelled(self.catch_up(&connection)).await;
        Ok(reply)
    }

    async fn send(
        &self,
        connection: &Connection,
        route: &Route,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<Reply, CallError> {
        let request = |method, parameters| connection.request(method, parameters, self.profiled.timeout(), cancel);
        Ok(match route {
            Route::Call(name) => {
                Reply::of_tool(&request("tools/call", json!({ "name": name, "arguments": arguments })).await?)
            }
            Route::ReadResource => Reply::of_resource(&request("resources/read", arguments.clone()).await?),
            Route::ListResources => {
                let resources = connection.pages("resources/list", "resources", cancel).await?;
                // Many servers have none, and do not know the method.
                let templates = connection.pages("resources/templates/list", "resourceTemplates", cancel).await;
                Reply::of_resources(&resources, &templates.unwrap_or_default())
            }
        })
    }
}
