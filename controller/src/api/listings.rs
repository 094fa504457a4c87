use std::{sync::Arc, time::Instant};

use posel_backend::{ConnectError, Operator};
use posel_inventory::Target;
use posel_proto as proto;

use super::Principal;
use crate::{
    Controller, RequestError,
    fleet::{self, Census, Unattended},
    guard::Confinement,
    journal::Role,
};

pub async fn targets(
    controller: &Controller,
    principal: Principal,
    request: proto::ListTargetsRequest,
) -> Result<proto::ListTargetsResponse, RequestError> {
    let snapshot = controller.snapshot()?;
    let sources = request.caller.unwrap_or_default().inventory;
    principal.check_inventory(&sources)?;
    principal.require(!request.check || principal.grant.role >= Role::Operator, "connect to targets")?;
    let inventory = controller.inventory(&snapshot, &sources).await?;
    let confinement = Confinement::of(&principal.grant);
    let targets = match request.on.as_str() {
        "" => {
            confinement.confine(inventory.list()?.into_iter().filter(|target| confinement.permits(target)).collect())?
        }
        on => confinement.select(&inventory, on)?,
    };
    let operator: Arc<dyn Operator> = Arc::new(Unattended);
    let mask = |(name, value): (&String, &String)| (name.clone(), snapshot.masker.mask(value).into_owned());
    let census = Census::take(controller, &targets).await;
    let summarise = async |target: &Arc<Target>| proto::TargetSummary {
        name: target.name.clone(),
        backend: target.settings.backend.to_string(),
        labels: target.labels.iter().map(mask).collect(),
        groups: target.groups.iter().cloned().collect(),
        live: census.is_live(target),
        check: match request.check {
            true => {
                Some(check(controller, target, operator.clone()).await.unwrap_or_else(|error| proto::TargetCheck {
                    error: snapshot.masker.mask(&error.to_string()).into_owned(),
                    refused: matches!(error, ConnectError::Refused(_)) && target.refusal.is_none(),
                    ..Default::default()
                }))
            }
            false => None,
        },
    };
    fleet::allow_connections(targets.len());
    let targets = futures::future::join_all(targets.iter().map(summarise)).await;
    let failures = census.failures().map(|failure| snapshot.masker.mask(&failure).into_owned());
    Ok(proto::ListTargetsResponse { targets, warnings: inventory.notices().iter().cloned().chain(failures).collect() })
}

pub async fn check(
    controller: &Controller,
    target: &Target,
    operator: Arc<dyn Operator>,
) -> Result<proto::TargetCheck, ConnectError> {
    if let Some(refusal) = &target.refusal {
        return Err(ConnectError::Refused(refusal.clone()));
    }
    // A sandbox costs money. That its vendor answers, and accepts the credentials, has to do.
    let dial = fleet::dial(target, "check", !target.settings.backend.is_cloud(), operator);
    let link = match controller.links.get(&dial).await {
        Err(ConnectError::Gone(_)) if !dial.provision => {
            let system = "no sandbox now: one is made on first use".to_owned();
            return Ok(proto::TargetCheck { reachable: true, system, ..Default::default() });
        }
        link => link?,
    };
    let started = Instant::now();
    let described = link.client().describe(proto::DescribeRequest {}).await;
    let latency_ms = started.elapsed().as_secs_f64() * 1000.0;
    if dial.owner.is_some() {
        controller.links.release(&dial).await;
    }
    let info = described.map_err(|status| ConnectError::Unavailable(status.message().to_owned()))?.into_inner();
    let kernel = format!("{} {} {}", info.system, info.release, info.architecture);
    let system = if info.distribution.is_empty() { kernel } else { format!("{}, {kernel}", info.distribution) };
    Ok(proto::TargetCheck { reachable: true, system, latency_ms, ..Default::default() })
}
