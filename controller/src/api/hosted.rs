//! The calls of an agent that runs outside Posel, such as an MCP host.

use std::sync::Arc;

use posel_proto as proto;

use super::{
    Principal, Stream, given,
    route::{self, Place},
    start, streams,
};
use crate::{
    Controller, RequestError,
    journal::Kind,
    session::{Amendments, Session},
    tools::Definition,
};

pub async fn open(
    controller: &Controller,
    principal: Principal,
    request: proto::OpenHostedRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let proto::OpenHostedRequest { caller, title, on, toolsets, read_only, allow, yes } = request;
    let amendments =
        Amendments { on: given(on), toolsets: given(toolsets), read_only, allow, yes, ..Amendments::default() };
    let client = start::client(&principal, caller)?;
    Ok(streams::run(controller.create_session(Kind::Hosted, &title, client, amendments).await?))
}

pub async fn tools(
    controller: &Controller,
    principal: Principal,
    request: proto::HostedToolsRequest,
) -> Result<proto::HostedToolsResponse, RequestError> {
    if let Place::There(peer) = route::find(controller, &principal, &request.session).await? {
        return peer.call(|mut peer| async move { peer.hosted_tools(request).await }).await;
    }
    let session = own(controller, &principal, &request.session)?;
    let summarise = |tool: &Arc<dyn Definition>| proto::ToolSummary {
        name: tool.name().to_owned(),
        toolset: tool.toolset().to_owned(),
        enabled: true,
        description: tool.description().to_owned(),
        parameters: tool.parameters().to_string(),
        ..Default::default()
    };
    let tools = session.toolbox.enabled().await?.tools.iter().map(summarise).collect();
    Ok(proto::HostedToolsResponse { tools, instructions: crate::agent::bearings(&session)? })
}

pub async fn call(
    controller: &Controller,
    principal: Principal,
    request: proto::CallHostedRequest,
) -> Result<proto::ToolResultEvent, RequestError> {
    if let Place::There(peer) = route::find(controller, &principal, &request.session).await? {
        return peer.call(|mut peer| async move { peer.call_hosted(request).await }).await;
    }
    let end = own(controller, &principal, &request.session)?.call_hosted(request.tool, &request.arguments).await?;
    let (call, tool, result, failed) = (end.call, end.tool, end.result, end.failed);
    Ok(proto::ToolResultEvent { call, tool, result, failed, ..Default::default() })
}

/// A call runs with the grant of whoever opened the session, so nobody else may make one.
fn own(controller: &Controller, principal: &Principal, id: &str) -> Result<Arc<Session>, RequestError> {
    let is_own = |session: &Arc<Session>| {
        let setup = &session.setup;
        setup.kind == Kind::Hosted && setup.user == principal.name && setup.grant == principal.grant
    };
    let session = controller.live_session(id).filter(is_own);
    session.ok_or_else(|| RequestError::NotFound(format!("you have no hosted session {id} on this controller")))
}
