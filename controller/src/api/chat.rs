//! What a conversation needs besides `Run`.

use futures::{StreamExt, stream};
use posel_proto as proto;

use super::{Principal, Stream, start};
use crate::{Controller, RequestError, session::Preview};

pub async fn open(
    controller: &Controller,
    principal: Principal,
    _: proto::OpenChatRequest,
) -> Result<Stream<proto::ChatOpened>, RequestError> {
    let chat = controller.chats.open(&principal.name)?;
    // The stream owns the chat, so that it closes however the client goes away.
    let opened = move |()| Ok(proto::ChatOpened { chat: chat.id.clone() });
    Ok(stream::iter([()]).chain(stream::pending()).map(opened).boxed())
}

pub async fn check_run(
    controller: &Controller,
    principal: Principal,
    request: proto::RunRequest,
) -> Result<proto::CheckRunResponse, RequestError> {
    let session = start::resumed(controller, &principal, &request).await?;
    let client = start::client(&principal, request.caller.clone())?;
    let Preview { setup, on } = controller.preview(session.as_deref(), client, start::amendments(request)).await?;
    Ok(proto::CheckRunResponse {
        session: session.unwrap_or_default(),
        model: setup.model_name,
        on,
        read_only: setup.read_only,
    })
}
