//! Tries everything that the controller depends on, all at once, and says what to do about each failure.

mod services;
mod targets;

use futures::{StreamExt, stream};
use posel_proto::{self as proto, Finding, Health};

use super::{Principal, Stream};
use crate::{Controller, RequestError};

pub async fn diagnose(
    controller: &Controller,
    principal: Principal,
    request: proto::DiagnoseRequest,
) -> Result<Stream<Finding>, RequestError> {
    let snapshot = controller.snapshot()?;
    let sources = request.caller.unwrap_or_default().inventory;
    principal.check_inventory(&sources)?;
    let checks = [
        tokio::spawn(services::models(snapshot.clone())),
        tokio::spawn(targets::check(controller.clone(), snapshot.clone(), sources, request.on)),
        tokio::spawn(services::mcp_servers(snapshot.clone())),
        tokio::spawn(services::browser(snapshot.clone())),
    ];
    let masked = move |finding: Finding| {
        let mask = |text: &str| snapshot.masker.mask(text).into_owned();
        Ok(Finding { detail: mask(&finding.detail), fix: mask(&finding.fix), ..finding })
    };
    let findings = stream::iter(checks).then(async |check| stream::iter(check.await.unwrap_or_default())).flatten();
    Ok(findings.map(masked).boxed())
}

fn well(subject: &str, detail: impl ToString) -> Finding {
    finding(subject, Health::Ok, detail, "")
}

fn failed(subject: &str, detail: impl ToString, fix: impl ToString) -> Finding {
    finding(subject, Health::Failed, detail, fix)
}

fn finding(subject: &str, health: Health, detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { subject: subject.to_owned(), health: health.into(), detail: detail.to_string(), fix: fix.to_string() }
}
