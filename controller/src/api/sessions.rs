//! The calls on a session that exists.

use std::sync::Arc;

use futures::StreamExt;
use posel_proto::{self as proto, Done};
use posel_store::SessionRow;
use tonic::Streaming;

use super::{Principal, Stream, events::Converter, given, start, streams};
use crate::{
    Controller, RequestError,
    journal::{Actor, Answer, Decision, Event},
    session::{Amendments, Answered, Session},
};

/// A session that this process runs.
async fn live(controller: &Controller, id: &str) -> Result<Arc<Session>, RequestError> {
    if let Some(session) = controller.live_session(id) {
        return Ok(session);
    }
    let id = controller.find_session(id).await?.id;
    controller
        .live_session(&id)
        .ok_or_else(|| RequestError::NotFound(format!("session {id} is not running on this controller")))
}

pub async fn send_input(
    controller: &Controller,
    _principal: Principal,
    mut input: Streaming<proto::SessionInput>,
) -> Result<Done, RequestError> {
    let Ok(Some(mut message)) = input.message().await else { return Ok(Done {}) };
    // A command need not read its input, and may have ended already.
    let Some(session) = controller.live_session(&message.session) else { return Ok(Done {}) };
    let forward = async {
        loop {
            if !message.data.is_empty() {
                if !session.journal.view().input_seen {
                    session.journal.record(session.user(), Event::InputSeen);
                    session.journal.sync().await?;
                }
                let pushed = session.input.push(message.data).await;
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
    // Part of the input must not pass for all of it.
    let broken_off = session.cancel.clone().drop_guard();
    let result = tokio::select! {
        result = forward => result,
        _ = session.journal.broken() => Ok(Done {}),
    };
    if result.is_ok() {
        broken_off.disarm();
    }
    result
}

pub async fn attach(
    controller: &Controller,
    _principal: Principal,
    request: proto::AttachRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let row = controller.find_session(&request.session).await?;
    match controller.live_session(&row.id).filter(|_| request.follow) {
        Some(session) => Ok(streams::attach(session, &request)),
        None => streams::replay(controller, row, &request).await,
    }
}

pub async fn list_approvals(
    controller: &Controller,
    _principal: Principal,
    _request: proto::ListApprovalsRequest,
) -> Result<proto::ListApprovalsResponse, RequestError> {
    let sessions: Vec<_> = controller.live.lock().values().cloned().collect();
    let mut prompts = Vec::new();
    for session in sessions {
        let mut converter = Converter::new(controller, &session.id, session.masker().clone(), false);
        for entry in session.open_approvals() {
            prompts.extend(converter.entry(&entry, Default::default()).await);
        }
    }
    prompts.sort_by_key(|prompt| prompt.time_ms);
    Ok(proto::ListApprovalsResponse { prompts })
}

pub async fn answer(
    controller: &Controller,
    principal: Principal,
    request: proto::AnswerRequest,
) -> Result<Done, RequestError> {
    let decision = match request.decision() {
        proto::Decision::No => Decision::No,
        proto::Decision::Once => Decision::Once,
        proto::Decision::Session => Decision::Session,
        proto::Decision::Always => Decision::Always,
    };
    let answered = Answered { by: Actor::User(principal.name), answer: Answer { decision, text: request.text } };
    live(controller, &request.session).await?.answer(request.prompt, answered)?;
    Ok(Done {})
}

pub async fn cancel(
    controller: &Controller,
    principal: Principal,
    request: proto::CancelRequest,
) -> Result<Done, RequestError> {
    if let Ok(session) = live(controller, &request.session).await {
        session.stop(request.gently);
        return Ok(Done {});
    }
    // Another process runs it, or none does. Taking it over stops the one and finds what the other left running.
    let row = controller.find_session(&request.session).await?;
    if row.status == SessionRow::RUNNING {
        let opened =
            controller.resume_session(&row.id, start::client(principal, None), Amendments::default(), true).await?;
        streams::run(opened).count().await;
    }
    Ok(Done {})
}

pub async fn list(
    controller: &Controller,
    _principal: Principal,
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
    let rows = controller.store.sessions(None, None, given(request.limit)).await?;
    Ok(proto::ListSessionsResponse { sessions: rows.into_iter().map(summarise).collect() })
}

pub async fn delete(
    controller: &Controller,
    _principal: Principal,
    request: proto::DeleteSessionRequest,
) -> Result<Done, RequestError> {
    controller.delete_session(&controller.find_session(&request.session).await?).await?;
    Ok(Done {})
}
