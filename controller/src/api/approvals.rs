//! The questions that sessions wait on, and their answers.

use futures::future::try_join_all;
use posel_proto::{self as proto, Done};

use super::{
    Principal,
    events::Converter,
    peers::PeerClient,
    route::{self, Place},
};
use crate::{
    Controller, RequestError,
    guard::Confinement,
    journal::{Actor, Answer, Decision, Entry, Event, PromptKind},
    session::{Answered, Session},
};

pub async fn list(
    controller: &Controller,
    principal: Principal,
    _: proto::ListApprovalsRequest,
) -> Result<proto::ListApprovalsResponse, RequestError> {
    let whole = || async {
        route::none_is_moving(controller, &principal).await?;
        gather(controller, &principal).await
    };
    let prompts = match route::across_failover(controller, &principal, whole).await {
        Ok(prompts) => prompts,
        // A session that nobody can take over must not hide the others'.
        Err(_) => gather(controller, &principal).await?,
    };
    Ok(proto::ListApprovalsResponse { prompts })
}

async fn gather(controller: &Controller, principal: &Principal) -> Result<Vec<proto::Event>, RequestError> {
    let others = route::others(controller, principal).into_iter();
    let ask = |mut peer: PeerClient| async move { peer.list_approvals(proto::ListApprovalsRequest {}).await };
    let others = try_join_all(others.map(|peer| peer.call(ask))).await?;
    let mut prompts: Vec<_> = others.into_iter().flat_map(|listed| listed.prompts).collect();
    if let Some(cluster) = controller.cluster() {
        cluster.takeovers_done().await;
    }
    let sessions: Vec<_> = controller.live.lock().values().cloned().collect();
    for session in sessions.iter().filter(|session| principal.sees(&session.setup.user)) {
        let mut converter = Converter::new(controller, &session.id, session.masker().clone(), false);
        for entry in session.open_approvals() {
            prompts.extend(converter.entry(&entry, Default::default(), entry.position).await);
        }
    }
    // A session that has just moved may be listed by two.
    prompts.sort_by_key(|prompt| (prompt.time_ms, prompt.session.clone(), prompt.position));
    prompts.dedup();
    Ok(prompts)
}

pub async fn answer(
    controller: &Controller,
    principal: Principal,
    request: proto::AnswerRequest,
) -> Result<Done, RequestError> {
    route::across_failover(controller, &principal, || deliver(controller, &principal, request.clone())).await
}

async fn deliver(
    controller: &Controller,
    principal: &Principal,
    request: proto::AnswerRequest,
) -> Result<Done, RequestError> {
    let session = match route::find(controller, principal, &request.session).await? {
        Place::Here(session) => session,
        Place::There(peer) => return peer.call(|mut peer| async move { peer.answer(request).await }).await,
        Place::Moving(row) => return Err(route::moving(&row.id)),
        Place::Nowhere(row) => {
            return Err(RequestError::NotFound(format!("session {} is not running on this controller", row.id)));
        }
    };
    let decision = match request.decision() {
        proto::Decision::No => Decision::No,
        proto::Decision::Once => Decision::Once,
        proto::Decision::Session => Decision::Session,
        proto::Decision::Always => Decision::Always,
    };
    if decision != Decision::No {
        may_say_yes(principal, &session, request.prompt, decision)?;
    }
    let answered =
        Answered { by: Actor::User(principal.name.clone()), answer: Answer { decision, text: request.text } };
    session.answer(request.prompt, answered).await?;
    Ok(Done {})
}

fn may_say_yes(
    principal: &Principal,
    session: &Session,
    position: u64,
    decision: Decision,
) -> Result<(), RequestError> {
    if principal.grant.is_admin() {
        return Ok(());
    }
    let entry = session.journal.view().after(position.saturating_sub(1)).first().cloned();
    // A question that is put a moment from now must not get an answer that nothing has checked.
    let Some(Entry { event: Event::Prompt(prompt), .. }) = entry.as_deref() else {
        return Err(session.no_such_question(position));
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
