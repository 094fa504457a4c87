//! The targets, and the Docker engine that some of them need.

use std::sync::Arc;

use futures::future::join_all;
use indexmap::IndexMap;
use posel_backend::ConnectError;
use posel_config::BackendKind;
use posel_inventory::{Target, fold_names};
use posel_proto::{Finding, Health};

use super::{failed, finding, well};
use crate::{
    Controller, RequestError,
    api::listings,
    fleet::{self, Unattended},
    snapshot::Snapshot,
};

pub async fn check(controller: Controller, snapshot: Arc<Snapshot>, sources: Vec<String>, on: String) -> Vec<Finding> {
    let targets = match chosen(&controller, &snapshot, &sources, &on).await {
        Ok(targets) => targets,
        Err(error) => return vec![failed("targets", error, "correct that, until `posel targets` lists them")],
    };
    let needs_docker = targets.iter().any(|target| target.settings.backend == BackendKind::Docker);
    // Making a machine takes long and may cost money, so it must be asked for by name.
    let (made, standing): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|target| on.is_empty() && target.settings.is_disposable());
    let (mut findings, engine) = tokio::join!(reach(&controller, &standing), docker(needs_docker));
    if !made.is_empty() {
        let names = fold_names(&made.iter().map(|target| target.name.as_str()).collect::<Vec<_>>());
        let fix = format!("`posel doctor --on '{names}'` makes and tries them");
        findings.push(finding("targets", Health::Off, format!("{names}: made on first use, and not tried"), fix));
    }
    findings.push(engine);
    findings
}

async fn chosen(
    controller: &Controller,
    snapshot: &Snapshot,
    sources: &[String],
    on: &str,
) -> Result<Vec<Arc<Target>>, RequestError> {
    let inventory = controller.inventory(snapshot, sources).await?;
    if !on.is_empty() {
        return Ok(inventory.select(on)?);
    }
    // An SSH configuration with no inventory also names hosts that are no targets, such as a Git server.
    let mut targets = if inventory.is_configured() { inventory.list()? } else { Vec::new() };
    let default = inventory.default_target();
    if !targets.iter().any(|target| target.name == default.name) {
        targets.insert(0, default);
    }
    Ok(targets)
}

/// One finding for all that answer, and one for each cause of failure.
async fn reach(controller: &Controller, targets: &[Arc<Target>]) -> Vec<Finding> {
    fleet::allow_connections(targets.len());
    let checks = targets.iter().map(|target| listings::check(controller, target, Arc::new(Unattended)));
    let mut groups: IndexMap<Option<(String, &str)>, Vec<&str>> = IndexMap::new();
    for (target, outcome) in targets.iter().zip(join_all(checks).await) {
        let failure = outcome.err().map(|error| (error.to_string(), fix(target, &error)));
        groups.entry(failure).or_default().push(&target.name);
    }
    groups.sort_by(|a, _, b, _| a.is_some().cmp(&b.is_some()));
    let report = |(failure, names): (Option<(String, &str)>, Vec<&str>)| match failure {
        None => well("targets", format!("{}: reached", fold_names(&names))),
        Some((cause, fix)) => {
            let first = names.first().copied().unwrap_or_default();
            failed("targets", format!("{}: {cause}", fold_names(&names)), fix.replace("NAME", first))
        }
    };
    groups.into_iter().map(report).collect()
}

fn fix(target: &Target, error: &ConnectError) -> &'static str {
    match (target.settings.backend, error) {
        _ if target.refusal.is_some() => "correct its entry in the inventory",
        (BackendKind::Ssh, ConnectError::Refused(_)) => {
            "`posel targets NAME --check`, on a terminal, asks about host keys and passwords; or correct the user and key"
        }
        (BackendKind::Ssh, _) => "see that the host is up, and that its address and port are right",
        (BackendKind::Joined, _) => "run `posel worker join` on that machine again, or `posel worker revoke NAME`",
        (BackendKind::Local, _) => "let the profile's cache directory be written and run programs",
        (BackendKind::Docker, _) => "start its container, or correct its `docker_*` keys",
        _ => "check the vendor's credentials, and the target's entry in config.yaml",
    }
}

async fn docker(needed: bool) -> Finding {
    let fix = "start Docker, and join the `docker` group; or name an engine in DOCKER_HOST";
    match posel_backend::docker_version().await {
        Ok(version) => well("docker", format!("engine {version} answers")),
        Err(error) if needed => failed("docker", error, fix),
        Err(error) => finding("docker", Health::Off, error, fix),
    }
}
