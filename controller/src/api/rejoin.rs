//! For a client that has lost its controller: a start that is sent twice, and receipts for lossless output.

use futures::{StreamExt, stream};
use posel_proto::{self as proto, Done};
use sha2::{Digest, Sha256};
use tonic::Streaming;

use super::{Principal, Stream, events::Converter};
use crate::{
    Controller, RequestError,
    journal::{Setup, View},
    session::{Client, Session},
};

/// What a request's key is stored as. Nobody else's key gives the same.
pub fn request_name(principal: &Principal, key: &str) -> String {
    if key.is_empty() { String::new() } else { hex::encode(Sha256::digest(format!("{}\0{key}", principal.name))) }
}

/// The `start` alone, if this request has been carried out before.
pub async fn repeated(
    controller: &Controller,
    client: &Client,
    resumed: Option<&str>,
) -> Result<Option<Stream<proto::Event>>, RequestError> {
    let Some(promised) = client.promised_id() else { return Ok(None) };
    let id = resumed.unwrap_or(promised);
    let view = View::load(&controller.store, id).await?;
    let Some(entry) = view.start_of(&client.request) else { return Ok(None) };
    let start = Converter::new(controller, id, controller.masker(), false).entry(entry, view.usage, 0).await;
    Ok(Some(stream::iter(start.map(Ok)).boxed()))
}

/// A client that went on as a mere watcher would miss its output, and not know.
pub fn check(setup: &Setup, request: &proto::AttachRequest) -> Result<(), RequestError> {
    if request.request.is_empty() || request.request == setup.request {
        return Ok(());
    }
    Err(RequestError::Denied("another client has resumed the session".to_owned()))
}

pub async fn confirm(
    session: &Session,
    principal: &Principal,
    first: proto::Receipt,
    mut receipts: Streaming<proto::Receipt>,
) -> Result<Done, RequestError> {
    let is_own = request_name(principal, &first.request) == session.setup.request && !first.request.is_empty();
    principal.require(is_own, "confirm another client's output")?;
    let _present = session.tether.grip();
    let read = async {
        while let Ok(Some(receipt)) = receipts.message().await {
            if session.journal.view().targets.contains_key(&receipt.target) {
                session.tether.confirm(&receipt);
            }
        }
    };
    tokio::select! {
        () = read => Ok(Done {}),
        error = session.journal.broken() => Err(error.into()),
    }
}
