use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, future::ready, stream};
use posel_proto as proto;
use posel_store::{AuditFilter, AuditKey, AuditRow};
use tonic::Status;

use super::{Principal, Stream, given};
use crate::{
    Controller, RequestError,
    audit::{Deed, Results},
    journal::Outcome,
};

const PAGE_ROWS: u32 = 200;

pub async fn read(
    controller: &Controller,
    principal: Principal,
    request: proto::ReadAuditRequest,
) -> Result<Stream<proto::AuditRecord>, RequestError> {
    principal.require(request.user.is_empty() || principal.sees(&request.user), "read other people's records")?;
    let user = principal.only_user().map_or(request.user, str::to_owned);
    let filter = AuditFilter { user, session_prefix: request.session, since_ms: request.since_ms };
    let wanted = match given(request.on) {
        Some(on) => Some(names(controller, on).await?),
        None => None,
    };

    let controller = controller.clone();
    let pages = stream::try_unfold(None, move |before: Option<AuditKey>| {
        let (controller, filter) = (controller.clone(), filter.clone());
        async move {
            let page = controller.store.audit(&filter, before.as_ref(), PAGE_ROWS).await;
            let page = page.map_err(|error| Status::unavailable(error.to_string()))?;
            Ok::<_, Status>(
                page.last()
                    .map(|row| row.key.clone())
                    .map(|last| (stream::iter(page).map(Ok::<_, Status>), Some(last))),
            )
        }
    });
    let calls = pages
        .try_flatten()
        .map_ok(move |row| records(&row, wanted.as_ref()))
        .try_filter(|records| ready(!records.is_empty()));
    let calls = calls.take(given(request.limit).map_or(usize::MAX, |limit| limit as usize));
    Ok(calls.map_ok(|records| stream::iter(records).map(Ok)).try_flatten().boxed())
}

/// The trail outlives the inventory, so a selector that matches nothing now is taken for a name.
async fn names(controller: &Controller, on: String) -> Result<HashSet<String>, RequestError> {
    let selected = controller.inventory(&*controller.snapshot()?, &[]).await?.select(&on).unwrap_or_default();
    Ok(selected.iter().map(|target| target.name.clone()).chain([on]).collect())
}

fn records(row: &AuditRow, wanted: Option<&HashSet<String>>) -> Vec<proto::AuditRecord> {
    let deed: Deed =
        serde_json::from_str(&row.body).unwrap_or_else(|_| Deed { command: row.body.clone(), ..Deed::default() });
    let unfinished = |_| {
        vec![Results { outcome: Outcome::Unknown.as_str().to_owned(), exit_code: None, targets: deed.targets.clone() }]
    };
    let results: Vec<Results> = serde_json::from_str(&row.results).unwrap_or_else(unfinished);
    let record = |Results { outcome, exit_code, mut targets }| {
        targets.retain(|name| wanted.is_none_or(|wanted| wanted.contains(name)));
        (wanted.is_none() || !targets.is_empty()).then(|| proto::AuditRecord {
            time_ms: row.key.time_ms,
            user: row.user.clone(),
            actor: deed.actor.clone(),
            session: row.key.session.clone(),
            tool: deed.tool.clone(),
            command: deed.command.clone(),
            targets,
            approved_by: deed.approved_by.clone().unwrap_or_default(),
            outcome,
            exit_code,
        })
    };
    results.into_iter().filter_map(record).collect()
}
