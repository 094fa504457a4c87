//! The calls on a session that exists.

use std::sync::Arc;

use futures::StreamExt;
use posel_proto::{self as proto, Done};
use posel_store::SessionRow;
use tokio_util::io::ReaderStream;
use tonic::Streaming;

use super::{Principal, Stream, events::Converter, given, start, streams};
use crate::{
    Controller, RequestError,
    guard::Confinement,
    journal::{Actor, Answer, Decision, Entry, Event, PromptKind, Role},
    session::{Amendments, Answered, Session},
};

/// A session that this process runs.
async fn live(controller: &Controller, principal: &Principal, id: &str) -> Result<Arc<Session>, RequestError> {
    if let Some(session) = controller.live_session(id).filter(|session| principal.sees(&session.setup.user)) {
        return Ok(session);
    }
    let id = principal.session(controller, id).await?.id;
    controller
        .live_session(&id)
        .ok_or_else(|| RequestError::NotFound(format!("session {id} is not running on this controller")))
}

pub async fn send_input(
    controller: &Controller,
    principal: Principal,
    mut input: Streaming<proto::SessionInput>,
) -> Result<Done, RequestError> {
    let Ok(Some(mut message)) = input.message().await else { return Ok(Done {}) };
    // A command need not read its input, and may have ended already.
    let Some(session) = controller.live_session(&message.session) else { return Ok(Done {}) };
    principal.require(session.setup.user == principal.name, "feed other people's commands")?;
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
    principal: Principal,
    mut request: proto::AttachRequest,
) -> Result<Stream<proto::Event>, RequestError> {
    let row = principal.session(controller, &request.session).await?;
    request.interactive &= principal.grant.role >= Role::Operator;
    match controller.live_session(&row.id).filter(|_| request.follow) {
        Some(session) => Ok(streams::attach(session, &request)),
        None => streams::replay(controller, row, &request).await,
    }
}

pub async fn list_approvals(
    controller: &Controller,
    principal: Principal,
    _request: proto::ListApprovalsRequest,
) -> Result<proto::ListApprovalsResponse, RequestError> {
    let sessions: Vec<_> = controller.live.lock().values().cloned().collect();
    let mut prompts = Vec::new();
    for session in sessions.iter().filter(|session| principal.sees(&session.setup.user)) {
        let mut converter = Converter::new(controller, &session.id, session.masker().clone(), false);
        for entry in session.open_approvals() {
            prompts.extend(converter.entry(&entry, Default::default(), entry.position).await);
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
    let session = live(controller, &principal, &request.session).await?;
    if decision != Decision::No {
        may_say_yes(&principal, &session, request.prompt, decision)?;
    }
    let answered = Answered { by: Actor::User(principal.name), answer: Answer { decision, text: request.text } };
    session.answer(request.prompt, answered)?;
    Ok(Done {})
}

fn may_say_yes(
    principal: &Principal,
    session: &Session,
    position: u64,
    decision: Decision,
) -> Result<(), RequestError> {
    let entry = session.journal.view().after(position.saturating_sub(1)).first().cloned();
    let Some(Entry { event: Event::Prompt(prompt), .. }) = entry.as_deref().filter(|_| !principal.grant.is_admin())
    else {
        return Ok(());
    };
    let own = principal.name == session.setup.user;
    match prompt.kind {
        // It would be trusted for everybody who uses this controller.
        PromptKind::Confirm => principal.require(false, "accept a host key"),
        PromptKind::Secret | PromptKind::Question => principal.require(own, "answer for somebody else"),
        PromptKind::Approval => {
            principal.require(decision != Decision::Always, "change the rules, as `always` does")?;
            principal.require(!(own && principal.grant.no_self_approval), "approve its own calls")?;
            if !own && !prompt.targets.is_empty() {
                Confinement::of(&principal.grant).confine(session.inventory.select(&prompt.targets)?)?;
            }
            Ok(())
        }
    }
}

pub async fn cancel(
    controller: &Controller,
    principal: Principal,
    request: proto::CancelRequest,
) -> Result<Done, RequestError> {
    if let Ok(session) = live(controller, &principal, &request.session).await {
        session.stop(request.gently);
        return Ok(Done {});
    }
    // Another process runs it, or none does. Taking it over stops the one and finds what the other left running.
    let row = principal.session(controller, &request.session).await?;
    if row.status == SessionRow::RUNNING {
        let opened =
            controller.resume_session(&row.id, start::client(&principal, None)?, Amendments::default(), true).await?;
        streams::run(opened).count().await;
    }
    Ok(Done {})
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
