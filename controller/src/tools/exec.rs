//! What the operator's `exec` and `cp` and a run's `--verify` are, as calls at the door.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use posel_inventory::Target;
use posel_proto::{self as proto, OutputMode, Process, work::Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Builtin, Plan, Tool, ToolError, ToolOutput};
use crate::{
    door::Call,
    fleet::{
        self, Delivery, Order, Rollout,
        fold::{self, Body},
    },
    session::Session,
};

/// A failed check goes back to the agent, so it is tried again only long enough for a service to come up.
const VERIFY_PATIENCE: Duration = Duration::from_secs(3);

/// It runs on the session's targets.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub program: Program,
    pub rollout: Rollout,
    pub sudo: bool,
    pub timeout_ms: Option<u64>,
    pub background: bool,
    pub stdin: bool,
    /// It repeats a command that was fed input, which is not stored. With none, `cat > file` would empty the file.
    pub needs_input: bool,
    /// With one target, and with several.
    pub delivery: (Delivery, Delivery),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Command(String),
    Pack(String),
    Unpack(String),
}

impl Program {
    pub fn describe(&self) -> String {
        match self {
            Self::Command(command) => command.clone(),
            Self::Pack(path) => format!("copy from {path}"),
            Self::Unpack(path) => format!("copy to {path}"),
        }
    }
}

impl Exec {
    /// A retry with another command is as careful as the first try, unless it says otherwise.
    pub fn paced_as(self, earlier: Self) -> Self {
        let (now, then) = (self.rollout, earlier.rollout);
        let rollout = Rollout {
            batch: now.batch.or(then.batch),
            canary: now.canary.or(then.canary),
            max_fail: now.max_fail.or(then.max_fail),
            verify: if now.verify.is_empty() { then.verify } else { now.verify },
            verify_timeout_ms: now.verify_timeout_ms.or(then.verify_timeout_ms),
            reboot_timeout_ms: now.reboot_timeout_ms.or(then.reboot_timeout_ms),
            parallel: now.parallel.or(then.parallel),
            ..now
        };
        Self { rollout, ..self }
    }

    /// A retry of the same command, with the same options but for those that it gives.
    pub fn repeating(self, earlier: Self) -> Self {
        let again = Self {
            program: earlier.program.clone(),
            rollout: Rollout { reboot: self.rollout.reboot || earlier.rollout.reboot, ..self.rollout },
            sudo: self.sudo || earlier.sudo,
            timeout_ms: self.timeout_ms.or(earlier.timeout_ms),
            background: self.background || earlier.background,
            needs_input: earlier.needs_input,
            ..self
        };
        again.paced_as(earlier)
    }
}

impl Builtin for Exec {
    const NAME: &str = "exec";
    const TOOLSET: &str = "";
    const DESCRIPTION: &str = "";
}

#[async_trait]
impl Tool for Exec {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let action = match &self.program {
            Program::Command(command) => {
                let commands = [command].into_iter().chain(&self.rollout.verify).cloned().collect();
                Action::Run { commands, workdir: None, sudo: self.sudo }
            }
            copy => Action::Change(copy.describe()),
        };
        Ok(Plan { targets: session.select(None)?, action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let delivery = if call.targets.len() == 1 { self.delivery.0 } else { self.delivery.1 };
        let delivery = if self.background { Delivery::Collected } else { delivery };
        let stdin = self.stdin && !self.background;
        let program = match self.program.clone() {
            Program::Command(command) => proto::process::Program::Command(command),
            Program::Pack(path) => proto::process::Program::Pack(path),
            Program::Unpack(path) => proto::process::Program::Unpack(path),
        };
        let process = Process {
            output: if delivery.is_lossless() { OutputMode::Lossless } else { OutputMode::Retained }.into(),
            merge_stderr: self.background,
            open_stdin: stdin || self.background,
            ..Order::process(program, self.timeout_ms.map(Duration::from_millis))
        };
        let description = self.program.describe();
        let order = Order::new(&description, |_: &Target| Kind::Process(process.clone()));
        let order = Order { sudo: self.sudo, background: self.background, stdin, delivery, ..order };
        call.session.input.open(call.targets.len());
        let awaits_input = self.needs_input && !self.rollout.dry_run && !call.resumed;
        if awaits_input && !(stdin && has_input(&call.session).await) {
            return Err(ToolError::failed("the command read stdin, which is not stored: pipe it into the retry too"));
        }

        let reports = tokio::select! {
            biased;
            reports = fleet::fan_out(call, &order, &self.rollout) => reports?,
            never = outlast_client(&call.session), if stdin && call.session.tether.holds => match never {},
        };
        let mut output = fold::tally(&reports);
        if self.rollout.dry_run {
            output.result["batches"] = self.rollout.selectors(call)?.into();
            output.failed = false;
        }
        Ok(output)
    }
}

/// Input that breaks off in a cluster may be taken up again, until its client has been away for too long.
async fn outlast_client(session: &Session) -> std::convert::Infallible {
    session.tether.given_up().await;
    session.abandon_input();
    std::future::pending().await
}

async fn has_input(session: &Session) -> bool {
    let first = session.cancel.run_until_cancelled(session.input.read(0)).await;
    matches!(first, Some(Ok(chunk)) if !chunk.data.is_empty())
}

/// Runs the session's `--verify` commands on its default targets.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    pub commands: Vec<String>,
}

impl Builtin for Verify {
    const NAME: &str = "verify";
    const TOOLSET: &str = "";
    const DESCRIPTION: &str = "";
}

#[async_trait]
impl Tool for Verify {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let action = Action::Run { commands: self.commands.clone(), workdir: None, sudo: false };
        Ok(Plan { targets: session.select(None)?, action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let reports = fleet::verify(call, &self.commands, VERIFY_PATIENCE).await?;
        Ok(fold::present(call, &reports, Body::Output).await?)
    }
}
