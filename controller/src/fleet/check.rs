//! Checks by something other than the model: `--verify`, and the wait for a reboot.

use std::{sync::Arc, time::Duration};

use posel_inventory::Target;
use posel_proto::{process::Program, work::Kind};
use tokio::time::Instant;

use super::{
    Order,
    dispatch::{Dispatch, Finished},
};
use crate::{
    door::Call,
    journal::{JournalError, Outcome, Report},
    tools::excerpt,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// One try of a check may take this long, even when the deadline is nearer.
const LEAST_TRY: Duration = Duration::from_secs(1);
const QUOTED_BYTES: usize = 1000;
/// How a shell ends when the shutdown has reached its child first, with HUP, KILL or TERM.
const SHUTDOWN_CODES: [i32; 3] = [129, 137, 143];

pub struct Checks<'a> {
    pub commands: &'a [String],
    pub sudo: bool,
    /// For how long a failing check is tried again.
    pub patience: Duration,
    /// For how long one try may run. Without it, until the patience is used up.
    pub timeout: Option<Duration>,
}

impl Checks<'_> {
    /// Runs the checks on a target whose work went well, and fails its report if one does not pass in time.
    pub async fn apply(&self, call: &Call, target: &Arc<Target>, report: &mut Report) -> Result<(), JournalError> {
        let mut retry = Retry::new(self.patience);
        for command in self.commands {
            let (failure, output) = loop {
                let timeout = self.timeout.unwrap_or(retry.left().max(LEAST_TRY));
                let work = |_: &Target| Kind::Process(Order::process(Program::Command(command.clone()), Some(timeout)));
                let order = Order { repeatable: true, sudo: self.sudo, ..Order::new(command, work) };
                let (tried, output) = Dispatch { call, target, order: &order }.now().await?.discard();
                if tried.is_ok() || !retry.pause(call).await {
                    break (tried, output);
                }
            };
            if !failure.is_ok() {
                let why = failure.exit_code.map_or(failure.error, |code| format!("exit status {code}"));
                let output = excerpt::readable(call.session.masker(), output);
                let output = excerpt::end(output.trim_end(), QUOTED_BYTES);
                let colon = if output.is_empty() { "" } else { ": " };
                fail(call, report, format!("the check `{command}` did not pass ({why}){colon}{output}"));
                break;
            }
        }
        Ok(())
    }
}

/// Runs checks on every target of a call that does nothing else.
pub async fn verify(call: &Call, commands: &[String], patience: Duration) -> Result<Vec<Report>, JournalError> {
    let check = async |target: &Arc<Target>| {
        let timeout = Some(Duration::from_secs(target.settings.timeout));
        let mut report = Report::new(&target.name, Outcome::Ok, "");
        Checks { commands, sudo: false, patience, timeout }.apply(call, target, &mut report).await?;
        Ok(Finished::from(report).record(call))
    };
    futures::future::try_join_all(call.targets.iter().map(check)).await
}

/// Waits until a host that was told to go down has booted again. Losing the command on the way is expected.
pub async fn await_reboot(call: &Call, target: &Target, finished: &mut Finished, patience: Duration) {
    let report = &mut finished.report;
    let was_killed = report.signal.is_some() || report.exit_code.is_some_and(|code| SHUTDOWN_CODES.contains(&code));
    let went_down = report.is_ok() || report.outcome == Outcome::Unknown || was_killed;
    let Some(old_boot) = finished.boot_id.as_ref().filter(|_| went_down) else { return };
    let links = &call.session.controller.links;
    let dial = call.session.dial(target, false, call.operator.clone());
    let mut retry = Retry::new(patience);
    let problem = loop {
        let Some(link) = call.cancel.run_until_cancelled(links.get(&dial)).await else {
            break "it has not come back".to_owned();
        };
        let problem = match link {
            Ok(link) if link.info().boot_id != *old_boot => {
                (report.outcome, report.signal, report.error, report.job) = (Outcome::Ok, None, String::new(), None);
                report.exit_code.take_if(|code| *code != 0);
                return;
            }
            Ok(link) => {
                // A host that lost power closes nothing: only traffic shows that its link is dead.
                let probe = async { link.client().describe(posel_proto::DescribeRequest {}).await };
                if !matches!(tokio::time::timeout(LONGEST_PAUSE, probe).await, Ok(Ok(_))) {
                    links.discard(&link);
                }
                "it has not rebooted".to_owned()
            }
            Err(error) => format!("it has not come back: {error}"),
        };
        if !retry.pause(call).await {
            break problem;
        }
    };
    fail(call, report, format!("after {} s {problem}", retry.started.elapsed().as_secs()));
}

fn fail(call: &Call, report: &mut Report, error: String) {
    report.outcome = if call.cancel.is_cancelled() { Outcome::Cancelled } else { Outcome::Failed };
    report.error = error;
}

struct Retry {
    started: Instant,
    patience: Duration,
    pause: Duration,
}

impl Retry {
    fn new(patience: Duration) -> Self {
        Self { started: Instant::now(), patience, pause: FIRST_PAUSE }
    }

    fn left(&self) -> Duration {
        self.patience.saturating_sub(self.started.elapsed())
    }

    /// Waits for the next try, and says whether there is one.
    async fn pause(&mut self, call: &Call) -> bool {
        let pause = self.pause.min(self.left());
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        !pause.is_zero() && call.cancel.run_until_cancelled(tokio::time::sleep(pause)).await.is_some()
    }
}
