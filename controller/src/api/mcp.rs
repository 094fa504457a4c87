//! The profile's MCP servers, as the operator sees them.

use std::sync::Arc;

use futures::future::join_all;
use posel_config::{McpServerConfig, suggestion};
use posel_mcp::Server;
use posel_proto as proto;
use serde_json::Value;

use super::Principal;
use crate::{Controller, RequestError, snapshot::Snapshot};

pub async fn list(
    controller: &Controller,
    _principal: Principal,
    _request: proto::ListMcpServersRequest,
) -> Result<proto::McpServers, RequestError> {
    let snapshot = controller.snapshot()?;
    let servers = snapshot.config().mcp_servers.iter().map(|(name, settings)| describe(&snapshot, name, settings));
    Ok(proto::McpServers { servers: servers.collect() })
}

pub async fn test(
    controller: &Controller,
    _principal: Principal,
    request: proto::TestMcpServersRequest,
) -> Result<proto::McpServers, RequestError> {
    let snapshot = controller.snapshot()?;
    let configured = &snapshot.config().mcp_servers;
    let find = |name: &String| match snapshot.mcp.get(name) {
        Some(server) => Ok(server),
        None if configured.contains_key(name) => {
            Err(RequestError::Invalid(format!("the MCP server `{name}` has `enabled: false`")))
        }
        None => {
            let near = suggestion(name, configured.keys().map(String::as_str));
            Err(RequestError::NotFound(format!("there is no MCP server `{name}`{near}")))
        }
    };
    let servers: Vec<_> = match request.names.is_empty() {
        true => snapshot.mcp.iter().collect(),
        false => request.names.iter().map(find).collect::<Result<_, _>>()?,
    };
    Ok(proto::McpServers { servers: join_all(servers.into_iter().map(|server| tested(&snapshot, server))).await })
}

async fn tested(snapshot: &Snapshot, server: &Arc<Server>) -> proto::McpServer {
    let mask = |text: &str| snapshot.masker.mask(text).into_owned();
    let outcome = server.test().await;
    let described = describe(snapshot, server.name(), server.settings());
    match outcome {
        Ok((identity, verified)) => proto::McpServer {
            status: "connected".to_owned(),
            identity: mask(format!("{} {}", identity.name, identity.version).trim()),
            protocol: identity.protocol,
            verified: verified.as_deref().map(mask),
            ..described
        },
        Err(error) => proto::McpServer { status: "failed".to_owned(), error: mask(&error.to_string()), ..described },
    }
}

fn describe(snapshot: &Snapshot, name: &str, settings: &McpServerConfig) -> proto::McpServer {
    let server = snapshot.mcp.get(name);
    let (catalogue, problem) = server.map(|server| (server.catalogue(), server.problem())).unwrap_or_default();
    let status = match server {
        None => "disabled",
        Some(server) if server.is_connected() => "connected",
        Some(_) if problem.is_some() => "failed",
        Some(_) if catalogue.is_some() => "idle",
        Some(_) => "untried",
    };
    let (catalogue, mask) = (catalogue.unwrap_or_default(), |text: &str| snapshot.masker.mask(text).into_owned());

    let shown = settings.shown();
    let words = |value: &Value| match value {
        Value::Array(words) => words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    let address = ["command", "args", "url"].map(|key| words(&shown[key])).join(" ");
    let entries = ["env", "headers"].into_iter().flat_map(|section| {
        let entries = shown[section].as_object().into_iter().flatten();
        entries.map(move |(key, value)| (format!("{section}.{key}"), value))
    });
    let plain = ["cwd", "auth"].into_iter().map(|key| (key.to_owned(), &shown[key]));
    let entries = entries.chain(plain).filter(|(_, value)| !value.is_null());
    proto::McpServer {
        name: name.to_owned(),
        enabled: settings.enabled,
        transport: if settings.url.is_some() { "http" } else { "stdio" }.to_owned(),
        address: mask(address.trim()),
        settings: entries.map(|(key, value)| (key, mask(&words(value)))).collect(),
        status: status.to_owned(),
        error: problem.as_deref().map(mask).unwrap_or_default(),
        tools: catalogue.tools.iter().map(|tool| tool.name.clone()).collect(),
        warnings: catalogue.warnings.iter().map(|warning| mask(warning)).collect(),
        ..Default::default()
    }
}
