use std::os::unix::fs::MetadataExt;
use std::path::Path;

use posel_config::{Config, Profile};
use posel_proto::{DiagnoseRequest, Finding, Health};
use serde_json::json;

use crate::client::Context;
use crate::error::{Error, Result, success_if};
use crate::render::screen::STDOUT;
use crate::render::style::{BAD, DIM, GOOD, paint};
use crate::render::table::Format;
use crate::render::{json, text};

/// The permission bits of everybody but the owner.
const OTHERS: u32 = 0o077;

#[derive(clap::Args)]
#[command(after_help = "It sends each model one short request, and starts each MCP server and the browser. \
                        It exits 1 if a check fails.")]
pub struct Args {
    /// Try these targets, containers and sandboxes too [default: the inventory and the default target]
    #[arg(long, value_name = "SELECTOR")]
    on: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let profile = context.profile()?;
        let mut report = Report { is_json: self.format.json, findings: Vec::new() };
        report.add(config(&profile))?;
        let can_start = report.is_well() || context.is_remote();
        permissions(&profile).into_iter().try_for_each(|finding| report.add(finding))?;
        if can_start {
            match diagnose(context, self.on.unwrap_or_default(), &mut report).await {
                Err(error @ (Error::Usage(_) | Error::Failed(_))) => {
                    let fix = match context.is_remote() {
                        true => "see that it runs, and `posel login` with an admin's token",
                        false => "correct that, or stop this profile's `posel serve` and try again",
                    };
                    report.add(finding("controller", Health::Failed, error.to_string(), fix))?;
                }
                other => other?,
            }
        }
        report.end()
    }
}

async fn diagnose(context: &Context, on: String, report: &mut Report) -> Result<()> {
    let request = DiagnoseRequest { caller: Some(context.caller()), on };
    let mut findings = context.client().await?.diagnose(request).await?.into_inner();
    while let Some(finding) = findings.message().await? {
        report.add(finding)?;
    }
    Ok(())
}

fn config(profile: &Profile) -> Finding {
    let path = profile.config_path();
    match Config::load(profile) {
        Ok(_) if path.exists() => finding("config", Health::Ok, format!("{} loads", path.display()), ""),
        Ok(_) => finding("config", Health::Ok, format!("there is no {}, so defaults apply", path.display()), ""),
        Err(error) => {
            finding("config", Health::Failed, error.to_string(), "correct that line; the other checks need the file")
        }
    }
}

/// The directory shields what is in it. Credentials must be private themselves too, since files get copied.
fn permissions(profile: &Profile) -> Vec<Finding> {
    let login = profile.dir().join("login.json");
    let private = [profile.dir(), &profile.env_path(), &profile.key_path(), &profile.database_path(), &login];
    let findings: Vec<_> = private.into_iter().filter_map(exposure).collect();
    let all_private = finding("files", Health::Ok, format!("{} is private", profile.dir().display()), "");
    if findings.is_empty() { vec![all_private] } else { findings }
}

fn exposure(path: &Path) -> Option<Finding> {
    let metadata = path.metadata().ok()?;
    let shown = path.to_string_lossy();
    let quoted = shlex::try_quote(&shown).ok()?;
    let me = rustix::process::geteuid();
    let (fault, fix) = if metadata.mode() & OTHERS != 0 {
        (format!("is open to other users (mode {:o})", metadata.mode() & 0o777), format!("chmod go-rwx {quoted}"))
    } else if metadata.uid() != me.as_raw() && !me.is_root() {
        ("belongs to another user".to_owned(), format!("sudo chown -R {} {quoted}", me.as_raw()))
    } else {
        return None;
    };
    Some(finding("files", Health::Failed, format!("{shown} {fault}"), &fix))
}

fn finding(subject: &str, health: Health, detail: String, fix: &str) -> Finding {
    Finding { subject: subject.to_owned(), health: health.into(), detail, fix: fix.to_owned() }
}

/// Prints findings as they come, since some checks wait for the network.
struct Report {
    is_json: bool,
    findings: Vec<Finding>,
}

impl Report {
    fn add(&mut self, finding: Finding) -> Result<()> {
        if !self.is_json {
            let (style, status) = status(&finding);
            let (detail, fix) = (text::one_line(&finding.detail), text::one_line(&finding.fix));
            STDOUT.line(&format!("{} {:10} {detail}", paint(style, format!("{status:6}")), finding.subject))?;
            if !fix.is_empty() {
                STDOUT.line(&format!("{:17} {} {fix}", "", paint(style, "fix:")))?;
            }
        }
        self.findings.push(finding);
        Ok(())
    }

    fn is_well(&self) -> bool {
        self.findings.iter().all(|finding| finding.health() != Health::Failed)
    }

    fn end(self) -> Result<u8> {
        if self.is_json {
            let entry = |finding: &Finding| {
                let (status, fix) = (status(finding).1, json::optional(&finding.fix));
                json!({"check": finding.subject, "status": status, "detail": finding.detail, "fix": fix})
            };
            json::print(&self.findings.iter().map(entry).collect())?;
        }
        Ok(success_if(self.is_well()))
    }
}

fn status(finding: &Finding) -> (anstyle::Style, &'static str) {
    match finding.health() {
        Health::Ok => (GOOD, "ok"),
        Health::Off | Health::Unspecified => (DIM, "off"),
        Health::Failed => (BAD, "failed"),
    }
}
