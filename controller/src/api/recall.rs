//! The caller's notes, and the search of past sessions.

use posel_proto as proto;
use posel_store::SearchOrder;

use super::{Principal, given};
use crate::{
    Controller, RequestError,
    recall::{
        Found, Role, Search,
        memory::{Change, Memory, Notebook, Subject},
    },
};

const DEFAULT_HITS: u32 = 10;
const MAX_HITS: u32 = 100;

pub async fn list_memory(
    controller: &Controller,
    principal: Principal,
    _: proto::ListMemoryRequest,
) -> Result<proto::Memory, RequestError> {
    let snapshot = controller.snapshot()?;
    let notebooks = Memory { controller, snapshot: &snapshot, user: &principal.name }.notebooks().await?;
    Ok(proto::Memory { notebooks: notebooks.map(notebook).into() })
}

pub async fn change_memory(
    controller: &Controller,
    principal: Principal,
    request: proto::ChangeMemoryRequest,
) -> Result<proto::Notebook, RequestError> {
    let subject = Subject::ALL.into_iter().find(|subject| ["", subject.as_str()].contains(&request.target.as_str()));
    let subject = subject.ok_or_else(|| RequestError::Invalid("notes are in `memory` or `user`".to_owned()))?;
    let change = Change { old_text: request.old_text.as_deref(), content: request.content.as_deref() };
    let snapshot = controller.snapshot()?;
    Memory { controller, snapshot: &snapshot, user: &principal.name }
        .change(subject, &[change], None)
        .await
        .map(notebook)
}

fn notebook(notebook: Notebook) -> proto::Notebook {
    let (target, used) = (notebook.subject.as_str().to_owned(), notebook.used() as u64);
    proto::Notebook { target, used, limit: notebook.limit as u64, entries: notebook.entries }
}

pub async fn search(
    controller: &Controller,
    principal: Principal,
    request: proto::SearchSessionsRequest,
) -> Result<proto::SearchSessionsResponse, RequestError> {
    let roles = request.roles.iter().map(|name| name.parse()).collect::<Result<Vec<Role>, _>>()?;
    let roles = given(roles).unwrap_or(Role::ALL.into());
    let order = match request.order() {
        proto::SearchOrder::Best => SearchOrder::Best,
        proto::SearchOrder::Newest => SearchOrder::Newest,
        proto::SearchOrder::Oldest => SearchOrder::Oldest,
    };
    let limit = given(request.limit).unwrap_or(DEFAULT_HITS).min(MAX_HITS) as usize;
    let search = Search::open(controller, principal.only_user(), None).await?;
    let found = search.find(&request.query, &roles, order, limit).await?;
    let partial = found.iter().any(|found| found.partial);
    let hit = |Found { session, message, snippet, .. }| proto::SearchHit {
        session: session.id,
        title: session.title,
        position: message.position,
        role: message.role.as_str().to_owned(),
        time_ms: message.time_ms,
        snippet,
    };
    Ok(proto::SearchSessionsResponse { hits: found.into_iter().map(hit).collect(), partial })
}
