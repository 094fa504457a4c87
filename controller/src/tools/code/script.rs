//! Running a script. To the fleet it is a command like any other, so it starts at most once and is found again.

use std::{sync::Arc, time::Duration};

use posel_inventory::Target;
use posel_proto::{process::Program, work::Kind};
use serde_json::json;
use tokio::sync::mpsc;

use super::calls::Calls;
use crate::{
    door::Call,
    fleet::{
        self, Delivery, Order, Rollout,
        fold::{self, Body},
    },
    journal::{Outcome, Report},
    tools::{Action, Definition, Enabled, Plan, ToolError, ToolOutput, search},
};

const RUNNER: &str = include_str!("posel.py");
const MOST_CODE_BYTES: usize = 1 << 20;
const NO_PYTHON: &str = "the script did not run: this target has no Python 3 on its PATH; use the terminal tool";
/// No script gets these: they run scripts or agents themselves, or wait for a person. The runner opens `tool_call`.
const NEVER_OFFERED: [&str; 5] = ["execute_code", "browser_exec", "delegate_task", "clarify", "tool_call"];

pub struct Script<'a> {
    pub code: &'a str,
    /// Which of the session's enabled tools are its functions.
    pub offers: fn(&dyn Definition) -> bool,
    /// In place of `code_execution.timeout`.
    pub seconds: Option<u64>,
}

impl Script<'_> {
    pub fn plan(&self, targets: Vec<Arc<Target>>) -> Result<Plan, ToolError> {
        match self.code.trim().len() {
            0 => Err(ToolError::failed("the script is empty")),
            1..=MOST_CODE_BYTES => Ok(Plan { targets, action: Action::Script(self.code.to_owned()) }),
            _ => Err(ToolError::failed(format!("a script may have at most {MOST_CODE_BYTES} bytes"))),
        }
    }

    pub async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let session = &call.session;
        let Enabled { tools: mut enabled, arrangement, .. } = session.toolbox.enabled().await?;
        enabled.extend(search::definitions().into_iter().filter(|_| arrangement.searchable));
        let functions: Vec<_> = enabled.iter().filter(|tool| self.may_call(tool.as_ref())).cloned().collect();
        let command = self.command(&functions.iter().map(|tool| tool.name()).collect::<Vec<_>>());
        let timeout = Duration::from_secs(self.seconds.unwrap_or(session.config().code_execution.timeout));
        let work = |_: &Target| Kind::Process(Order::process(Program::Command(command.clone()), Some(timeout)));
        let (asker, asked) = mpsc::unbounded_channel();
        let order = Order { delivery: Delivery::Shown, tool_calls: Some(asker), ..Order::new(self.code, work) };

        let withheld = enabled.iter().filter(|tool| !self.may_call(tool.as_ref())).map(|tool| tool.name());
        let calls = Calls { call, functions: &functions, withheld: withheld.chain(NEVER_OFFERED).collect() };
        let mut reports = calls.serve(asked, fleet::fan_out(call, &order, &Rollout::default())).await??;
        reports.iter_mut().for_each(|report| explain(report, timeout));

        let mut output = fold::present(call, &reports, Body::Output).await?;
        let result = &mut output.result;
        result["status"] = status(&reports).into();
        let (made, failed) = calls.counts();
        result["tool_calls_made"] = made.into();
        if failed > 0 {
            result["tool_calls_failed"] = failed.into();
        }
        result["duration_seconds"] =
            json!(reports.iter().map(|report| report.duration_ms as f64 / 1000.0).reduce(f64::max));
        Ok(output)
    }

    fn may_call(&self, tool: &dyn Definition) -> bool {
        (self.offers)(tool) && !NEVER_OFFERED.contains(&tool.name())
    }

    /// The source goes through a pipe from a shell builtin: no file holds it, nor any process's arguments.
    fn command(&self, functions: &[&str]) -> String {
        // JSON's strings and lists are Python's too.
        let source = format!("{RUNNER}\nrun({}, {})\n", json!(self.code), json!(functions)).replace('\'', r"'\''");
        format!(
            "if command -v python3 >/dev/null; then set -- python3\n\
             elif python -c 'import sys; sys.exit(sys.version_info < (3, 6))' 2>/dev/null; then set -- python\n\
             else echo '{NO_PYTHON}'; exit 127; fi\n\
             printf %s '{source}' | PYTHONIOENCODING=utf-8 \"$1\" -B -u -"
        )
    }
}

fn explain(report: &mut Report, timeout: Duration) {
    if report.exit_code == Some(127) && report.stdout.inline().trim_end() == NO_PYTHON {
        (report.error, report.exit_code, report.stdout) = (NO_PYTHON.to_owned(), None, Default::default());
    } else if report.outcome == Outcome::TimedOut {
        report.error += &format!(" (a script has {} s)", timeout.as_secs());
    }
}

/// In Hermes's words.
fn status(reports: &[Report]) -> &'static str {
    match reports.iter().map(|report| report.outcome).find(|outcome| *outcome != Outcome::Ok) {
        None => "success",
        Some(Outcome::TimedOut) => "timeout",
        Some(Outcome::Cancelled) => "interrupted",
        Some(_) => "error",
    }
}
