//! The calls on a session that exists.

use futures::{StreamExt, future::join_all};
use posel_proto::{self as proto, Done};
use posel_store::SessionRow;
use tokio_util::{io::ReaderStream, sync::DropGuard};
use tonic::Streaming;

use super::{
    Principal, Stream, given, rejoin,
    route::{self, Place},
    start, streams,
};
use crate::{
    Controller, RequestError,
    journal::{Event, Role},
    session::Amendments,
};

pub async fn send_input(
    controller: &Controller,
    principal: Principal,
    mut input: Streaming<proto::SessionInput>,
) -> Result<Done, RequestError> {
    let Ok(Some(mut message)) = input.message().await else { return Ok(Done {}) };
    let session = match route::find(controller, &principal, &message.session).await? {
        Place::Here(session) => session,
        Place::There(peer) => {
            return peer.feed(message, input, |mut peer, input| async move { peer.send_input(input).await }).await;
        }
        Place::Moving(row) => return Err(route::moving(&row.id)),
        // A command need not read its input, and may have ended already.
        Place::Nowhere(_) => return Ok(Done {}),
    };
    principal.require(session.setup.user == principal.name, "feed other people's commands")?;
    let mut offset = message.offset;
    let forward = async {
        loop {
            if !message.data.is_empty() {
                if !session.journal.view().input_seen {
                    session.journal.record(session.user(), Event::InputSeen);
                    session.journal.sync().await?;
                }
                let start = offset;
                offset = offset.saturating_add(message.data.len() as u64);
                let pushed = session.input.push(start, message.data).await.inspect_err(|_| session.cancel.cancel());
                pushed.map_err(|error| RequestError::Unavailable(format!("the input cannot be held: {error}")))?;
            }
            if message.close {
                session.input.close();
                return Ok(Done {});
            }
            let next = input.message().await.ok().flatten();
            message = next.ok_or_else(|| RequestError::Unavailable("the input broke off".to_owned()))?;
        }
    };
    // Part of the input must not pass for all of it, though a tethered client has time to send the rest.
    let broken_off = (!session.tether.holds).then(|| session.cancel.clone().drop_guard());
    let result = tokio::select! {
        result = forward => result,
        _ = session.journal.broken() => Ok(Done {}),
    };
    if result.is_ok() {
        broken_off.map(DropGuard::disarm);
    }
    result
}

pub async fn confirm(
    controller: &Controller,
    principal: Principal,
    mut receipts: Streaming<proto::Receipt>,
) -> Result<Done, RequestError> {
    let Ok(Some(first)) = receipts.message().await else { return Ok(Done {}) };
    match route::find(controller, &principal, &first.session).await? {
        Place::Here(session) => rejoin::confirm(&session, &principal, first, receipts).await,
        Place::There(peer) => {
            peer.feed(first, receipts, |mut peer, receipts| async move { peer.confirm(receipts).await }).await
        }
        Place::Moving(row) => Err(route::moving(&row.id)),
        Place::Nowhere(_) => Ok(Done {}),
    }
}

pub async fn attach(
    controller: &Controller,
    principal: Principal,
    mut request: proto::AttachRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    request.interactive &= principal.grant.role >= Role::Operator;
    if !request.follow {
        return streams::replay(controller, principal.session(controller, &request.session).await?, &request).await;
    }
    route::across_failover(controller, &principal, || follow(controller, &principal, request.clone())).await
}

async fn follow(
    controller: &Controller,
    principal: &Principal,
    request: proto::AttachRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    // As the journal has it. A peer is given the key itself.
    let own = proto::AttachRequest { request: rejoin::request_name(principal, &request.request), ..request.clone() };
    match route::find(controller, principal, &request.session).await? {
        Place::Here(session) => streams::attach(session, &own),
        Place::There(peer) => {
            let events = peer.clone().call(|mut peer| async move { peer.attach(request).await }).await?;
            Ok(peer.relay(events))
        }
        Place::Moving(row) => Err(route::moving(&row.id)),
        Place::Nowhere(row) => streams::replay(controller, row, &own).await,
    }
}

pub async fn cancel(
    controller: &Controller,
    principal: Principal,
    request: proto::CancelRequest,
) -> Result<Done, RequestError> {
    let stop = || stop_where_it_runs(controller, &principal, request.clone());
    match route::across_failover(controller, &principal, stop).await {
        Ok(true) => return Ok(Done {}),
        Err(error) if error.is_usage() || principal.forwarded => return Err(error),
        _ => {}
    }
    // A process that cannot be told runs it, or none does. Taking it over stops the one and finds what the other left running.
    let row = principal.session(controller, &request.session).await?;
    if row.status == SessionRow::RUNNING {
        let opened =
            controller.resume_session(&row.id, start::client(&principal, None)?, Amendments::default(), true).await?;
        streams::run(opened).count().await;
    }
    Ok(Done {})
}

/// Says whether there was a controller to tell.
async fn stop_where_it_runs(
    controller: &Controller,
    principal: &Principal,
    request: proto::CancelRequest,
) -> Result<bool, RequestError> {
    match route::find(controller, principal, &request.session).await? {
        Place::Here(session) => {
            session.stop(request.gently);
            if controller.is_clustered() {
                session.journal.sync().await?;
            }
        }
        Place::There(peer) => drop(peer.call(|mut peer| async move { peer.cancel(request).await }).await?),
        Place::Moving(row) => return Err(route::moving(&row.id)),
        Place::Nowhere(_) => return Ok(false),
    }
    Ok(true)
}

/// Cancels what a user has running here and, in a cluster, anywhere.
pub async fn cancel_all(controller: &Controller, principal: &Principal, user: &str) -> Result<(), RequestError> {
    controller
        .live
        .lock()
        .values()
        .filter(|session| session.setup.user == user)
        .for_each(|session| session.stop(false));
    if !controller.is_clustered() {
        return Ok(());
    }
    let rows = controller.store.running_sessions().await?.into_iter();
    let cancels = rows
        .filter(|row| row.user == user && row.kind != SessionRow::SUBAGENT)
        .map(|row| cancel(controller, principal.clone(), proto::CancelRequest { session: row.id, gently: false }));
    join_all(cancels).await.into_iter().try_for_each(|cancelled| cancelled.map(drop))
}

pub async fn list(
    controller: &Controller,
    principal: Principal,
    request: proto::ListSessionsRequest,
) -> Result<proto::ListSessionsResponse, RequestError> {
    let summarise = |row: SessionRow| proto::SessionSummary {
        status: controller.status(&row).to_owned(),
        id: row.id,
        kind: row.kind,
        title: row.title,
        user: row.user,
        created_ms: row.created_ms,
        updated_ms: row.updated_ms,
    };
    let rows = controller.store.sessions(None, principal.only_user(), given(request.limit), request.subagents).await?;
    Ok(proto::ListSessionsResponse { sessions: rows.into_iter().map(summarise).collect() })
}

pub async fn delete(
    controller: &Controller,
    principal: Principal,
    request: proto::DeleteSessionRequest,
) -> Result<Done, RequestError> {
    let row = principal.session(controller, &request.session).await?;
    principal.require(row.user == principal.name || principal.grant.is_admin(), "delete other people's sessions")?;
    controller.delete_session(&row).await?;
    controller.audit(&principal.name, "sessions rm", &row.id, Vec::new()).await?;
    Ok(Done {})
}

pub async fn read_file(
    controller: &Controller,
    principal: Principal,
    request: proto::ReadSessionFileRequest,
) -> Result<Stream<proto::FileChunk>, RequestError> {
    let (id, name) = (principal.session(controller, &request.session).await?.id, request.name);
    let missing = |error| RequestError::NotFound(format!("cannot read the file `{name}` of session {id}: {error}"));
    let file = controller.files(&id).open(&name).await.map_err(missing)?;
    Ok(ReaderStream::with_capacity(file, 256 << 10).map(|data| Ok(proto::FileChunk { data: data? })).boxed())
}
