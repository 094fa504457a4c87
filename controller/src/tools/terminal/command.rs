use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use posel_inventory::Target;
use posel_proto::{Process, process::Program, work::Kind};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    door::Call,
    fleet::{
        self, Delivery, Order, Rollout,
        fold::{self, Body},
    },
    jobs::{self, Watchers},
    journal::{Actor, Event, Watch},
    session::Session,
    tools::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, schema::one_or_many},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    command: String,
    /// Target selector
    on: Option<String>,
    /// Seconds until it is killed
    timeout: Option<u64>,
    /// For this command only
    workdir: Option<String>,
    /// Returns a session_id for `process`
    #[serde(default)]
    background: bool,
    /// For interactive programs
    #[serde(default)]
    pty: bool,
    /// Tell me when the job ends
    #[serde(default)]
    notify_on_complete: bool,
    /// Tell me when the job prints one
    #[serde(default)]
    watch_patterns: Vec<String>,
    /// Targets at a time: N or N%
    #[schemars(with = "Option<String>")]
    batch: Option<Amount>,
    /// Targets to try first
    canary: Option<u32>,
    /// Failures tolerated: N or N%, default 0
    #[schemars(with = "Option<String>")]
    max_fail: Option<Amount>,
    /// Commands that must then pass on each target; retried for 30 s
    #[serde(default, deserialize_with = "one_or_many")]
    verify: Vec<String>,
    /// It reboots the host; wait for that
    #[serde(default)]
    reboot: bool,
    /// Only list the batches
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a whole number or a percentage")]
enum Amount {
    Count(u32),
    Text(String),
}

impl Amount {
    fn text(&self) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

impl Builtin for Terminal {
    const NAME: &str = "terminal";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Run a bash command on one or many targets. stdout and stderr are merged; \
        equal results are grouped. Directory and exports persist \
        on each target. There is no stdin or editor: use background for servers and interactive programs.";
}

impl Terminal {
    fn rollout(&self) -> Rollout {
        let amount = |amount: &Option<Amount>| amount.as_ref().map(Amount::text).filter(|text| !text.is_empty());
        Rollout {
            batch: amount(&self.batch),
            canary: self.canary,
            max_fail: amount(&self.max_fail),
            verify: self.verify.clone(),
            reboot: self.reboot,
            dry_run: self.dry_run,
            ..Rollout::default()
        }
    }

    fn workdir(&self) -> Option<&str> {
        self.workdir.as_deref().filter(|workdir| !workdir.is_empty())
    }

    fn work(&self, target: &Target) -> Kind {
        let default = (!self.background).then_some(target.settings.timeout);
        let timeout = self.timeout.filter(|seconds| *seconds > 0).or(default).map(Duration::from_secs);
        Kind::Process(Process {
            open_stdin: self.background,
            pty: self.pty,
            // Of a job, only a failure to start is heard, which may say that its directory is gone.
            collect_state: true,
            ..Order::process(Program::Command(self.command.clone()), timeout)
        })
    }
}

#[async_trait]
impl Tool for Terminal {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.command.trim().is_empty() {
            return Err(ToolError::failed("the command is empty"));
        }
        let targets = session.select(self.on.as_deref())?;
        self.rollout().batches(session, &targets)?;
        let commands = [&self.command].into_iter().chain(&self.verify).cloned().collect();
        let run = Action::Run { commands, workdir: self.workdir().map(str::to_owned), sudo: false };
        Ok(Plan { targets, action: if self.dry_run { Action::Look } else { run } })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let order = Order {
            workdir: self.workdir(),
            background: self.background,
            delivery: Delivery::Shown,
            ..Order::new(&self.command, |target| self.work(target))
        };
        let rollout = self.rollout();
        let reports = fleet::fan_out(call, &order, &rollout).await?;
        if self.dry_run {
            return Ok(ToolOutput::new(serde_json::json!({ "batches": rollout.selectors(call)? }), false));
        }

        let mut output = fold::present(call, &reports, Body::Output).await?;
        let Some(job) = reports.iter().find_map(|report| report.job.clone()) else { return Ok(output) };
        jobs::attend(call, &job);
        if !self.background {
            output.result["left_running"] = "what it started goes on as the job with this session_id".into();
        }
        let patterns: Vec<_> = self.watch_patterns.iter().filter(|pattern| !pattern.is_empty()).cloned().collect();
        let session = &call.session;
        if (self.notify_on_complete || !patterns.is_empty()) && !session.journal.view().watches.contains_key(&job) {
            let watch = Watch { job, patterns, on_exit: self.notify_on_complete, offsets: Default::default() };
            session.journal.record(Actor::Model, Event::Watching(watch.clone()));
            Watchers::start(session, watch);
        }
        Ok(output)
    }
}
