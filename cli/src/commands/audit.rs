use std::time::Duration;

use futures::TryStreamExt;
use posel_proto::{AuditRecord, ReadAuditRequest};
use serde_json::{Value, json};

use super::token::lifetime;
use crate::client::Context;
use crate::error::{Result, SUCCESS};
use crate::render::json::{self, optional};
use crate::render::table::Table;
use crate::render::text;

const EXAMPLES: &str = "\
Examples:
  posel audit --on db --since 12h
  posel audit --user ci --limit 0 --json       an array, with an object for each call and target";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only this user's calls, and their agents'
    #[arg(long)]
    user: Option<String>,
    /// Only on these targets
    #[arg(long, value_name = "SELECTOR")]
    on: Option<String>,
    /// Only in this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only within this time, such as 30m, 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    since: Option<Duration>,
    /// How many calls, from the newest; 0 for all [default: 100, and all with --json or --since]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let since = self.since.and_then(|since| jiff::Timestamp::now().checked_sub(since).ok());
        let request = ReadAuditRequest {
            user: self.user.unwrap_or_default(),
            on: self.on.unwrap_or_default(),
            session: self.session.unwrap_or_default(),
            since_ms: since.map_or(0, |since| since.as_millisecond()),
            limit: self.limit.unwrap_or(if self.json || self.since.is_some() { 0 } else { 100 }),
        };
        let mut records: Vec<_> = context.client().await?.read_audit(request).await?.into_inner().try_collect().await?;
        records.reverse();
        match self.json {
            true => json::print(&records.iter().flat_map(as_json).collect())?,
            false => table(&records).print()?,
        }
        Ok(SUCCESS)
    }
}

fn time(record: &AuditRecord) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(record.time_ms).unwrap_or_default()
}

fn as_json(record: &AuditRecord) -> impl Iterator<Item = Value> {
    let targets = record.targets.iter().map(Some).chain(record.targets.is_empty().then_some(None));
    targets.map(|target| {
        json!({
            "time": time(record).to_string(),
            "user": record.user,
            "actor": record.actor,
            "session": optional(&record.session),
            "tool": record.tool,
            "command": record.command,
            "target": target,
            "approved_by": optional(&record.approved_by),
            "outcome": record.outcome,
            "exit_code": record.exit_code,
        })
    })
}

fn table(records: &[AuditRecord]) -> Table {
    let headings = ["TIME", "USER", "SESSION", "TARGETS", "OUTCOME", "APPROVED BY", "CALL"];
    let (mut table, zone) = (Table::new(&headings, "Nothing was recorded.").uncut(), jiff::tz::TimeZone::system());
    for record in records {
        let agent = if record.actor == "model" { " (agent)" } else { "" };
        let code = record.exit_code.filter(|code| *code != 0).map(|code| format!(" {code}")).unwrap_or_default();
        table.row(&[
            &time(record).to_zoned_datetime(zone.clone()).strftime("%F %T").to_string(),
            &format!("{}{agent}", record.user),
            &record.session,
            &text::selector(&record.targets),
            &format!("{}{code}", record.outcome),
            &record.approved_by,
            &format!("{}: {}", record.tool, record.command),
        ]);
    }
    table
}
