use posel_proto::{ListTargetsRequest, ListTargetsResponse, TargetCheck, TargetSummary};
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Result, success_if};
use crate::render::json::optional;
use crate::render::screen;
use crate::render::style::BAD;
use crate::render::table::{Format, Table};
use crate::session::login::log_in;

const EXAMPLES: &str = "\
Examples:
  posel targets 'role=web,&env=prod,!web03'    see what a selector means
  posel -i hosts.ini targets @db --check";
const NONE: &str = "No targets.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only these targets
    selector: Option<String>,
    /// Connect to each one, and show its system and latency; exits 1 if any is unreachable
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let on = self.selector.unwrap_or_default();
        let request = ListTargetsRequest { caller: Some(context.caller()), on, check: self.check };
        let mut client = context.client().await?;
        let ListTargetsResponse { mut targets, warnings } = client.list_targets(request.clone()).await?.into_inner();
        warnings.iter().for_each(|warning| screen::warning(warning));
        let refused = targets.iter().filter(|target| target.check.as_ref().is_some_and(|check| check.refused));
        if log_in(&client, context.caller(), refused.map(|target| target.name.as_str()).collect()).await? {
            targets = client.list_targets(request).await?.into_inner().targets;
        }
        self.format.list(&targets, as_json, if self.check { checks } else { inventory })?;
        Ok(success_if(targets.iter().flat_map(|target| &target.check).all(|check| check.reachable)))
    }
}

fn as_json(target: &TargetSummary) -> Value {
    let mut entry = json!({"name": target.name, "backend": target.backend, "labels": target.labels});
    if let Some(live) = target.live {
        entry["live"] = live.into();
    }
    if let Some(check) = &target.check {
        entry["reachable"] = check.reachable.into();
        entry["system"] = optional(&check.system);
        entry["latency_ms"] = latency(check).into();
        entry["error"] = optional(&check.error);
    }
    entry
}

/// A sandbox that is not running is checked without a round trip to a worker.
fn latency(check: &TargetCheck) -> Option<f64> {
    Some(check.latency_ms).filter(|latency| *latency > 0.0)
}

fn inventory(targets: &[TargetSummary]) -> Table {
    let mut table = Table::new(&["NAME", "BACKEND", "GROUPS", "LABELS"], NONE);
    for target in targets {
        let labels: Vec<String> = target.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let backend = format!("{}{}", target.backend, if target.live() { " (live)" } else { "" });
        table.row(&[&target.name, &backend, &target.groups.join(","), &labels.join(" ")]);
    }
    table
}

fn checks(targets: &[TargetSummary]) -> Table {
    let mut table = Table::new(&["NAME", "BACKEND", "STATE", "LATENCY", "SYSTEM"], NONE).uncut();
    for (target, check) in targets.iter().filter_map(|target| Some((target, target.check.as_ref()?))) {
        if check.reachable {
            let latency = latency(check).map_or("-".to_owned(), |latency| format!("{latency:.1} ms"));
            table.row(&[&target.name, &target.backend, "ok", &latency, &check.system]);
        } else {
            table.styled_row(BAD, &[&target.name, &target.backend, "unreachable", "-", &check.error]);
        }
    }
    table
}
