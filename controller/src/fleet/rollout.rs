//! When each target's turn comes: all at once, or in batches that stop at too many failures.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use posel_inventory::{Target, fold_names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    Order, allow_connections,
    check::{Checks, await_reboot},
    dial,
    dispatch::{Connection, Dispatch, Finished},
};
use crate::{
    door::Call,
    journal::{JournalError, Outcome, Report},
    session::Session,
    tools::ToolError,
};

const VERIFY_PATIENCE: Duration = Duration::from_secs(30);
const REBOOT_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollout {
    /// `N` or `N%`.
    pub batch: Option<String>,
    pub canary: Option<u32>,
    /// `N` or `N%`.
    pub max_fail: Option<String>,
    pub verify: Vec<String>,
    pub verify_timeout_ms: Option<u64>,
    pub reboot: bool,
    pub reboot_timeout_ms: Option<u64>,
    pub dry_run: bool,
    pub parallel: Option<u32>,
}

/// Targets that run together, and the number of failures so far after which the next batch still starts.
type Batch<'a> = (&'a [Arc<Target>], usize);

impl Rollout {
    pub fn batches<'a>(&self, session: &Session, targets: &'a [Arc<Target>]) -> Result<Vec<Batch<'a>>, ToolError> {
        let amount =
            |name, text: &Option<String>| text.as_ref().map(|text| share(name, text, targets.len())).transpose();
        let tolerated = amount("max-fail", &self.max_fail)?;
        let size = match amount("batch", &self.batch)? {
            Some(0) if self.batch.as_ref().is_some_and(|batch| batch.trim_matches(['0', '%', ' ']).is_empty()) => {
                return Err(ToolError::failed("batch must be more than 0"));
            }
            // Failures can only stop targets that have not started.
            None if tolerated.is_some() => self.at_once(session),
            None => targets.len(),
            Some(size) => size,
        };
        let (canary, rest) = targets.split_at((self.canary.unwrap_or(0) as usize).min(targets.len()));
        let rest = rest.chunks(size.max(1)).map(|batch| (batch, tolerated.unwrap_or(0)));
        Ok([(canary, 0)].into_iter().filter(|_| !canary.is_empty()).chain(rest).collect())
    }

    /// Each batch as a selector.
    pub fn selectors(&self, call: &Call) -> Result<Vec<String>, ToolError> {
        Ok(self.batches(&call.session, &call.targets)?.into_iter().map(|(batch, _)| selector(batch)).collect())
    }

    fn at_once(&self, session: &Session) -> usize {
        self.parallel.map_or(session.config().fleet.parallel, |parallel| parallel as usize)
    }
}

fn selector(targets: &[Arc<Target>]) -> String {
    fold_names(&targets.iter().map(|target| target.name.as_str()).collect::<Vec<_>>())
}

/// A percentage rounds down, so that no more than it is ever affected.
fn share(name: &str, text: &str, total: usize) -> Result<usize, ToolError> {
    let parsed = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse::<usize>().ok().filter(|n| *n <= 100).map(|n| total * n / 100),
        None => text.trim().parse().ok(),
    };
    parsed.ok_or_else(|| ToolError::failed(format!("{name} must be a whole number or a percentage, not `{text}`")))
}

/// Runs the order on the call's targets, and returns exactly one report for each, in their order.
pub async fn fan_out(call: &Call, order: &Order<'_>, rollout: &Rollout) -> Result<Vec<Report>, ToolError> {
    let session = &call.session;
    let batches = rollout.batches(session, &call.targets)?;
    let _under_way = (batches.len() > 1).then(|| session.rolling_out());
    if rollout.max_fail.is_some() && batches.len() == 1 && call.targets.len() > 1 {
        session.progress("all targets start at once, so a failure stops none of them: give a batch size");
    }
    allow_connections(call.targets.len());

    let slots = Semaphore::new(rollout.at_once(session).clamp(1, call.targets.len().max(1)));
    let turns = Turns { call, order, rollout, slots };
    let later = batches.iter().skip(1).flat_map(|(batch, _)| *batch);
    let asks_ahead = batches.len() > 1 && call.operator.attended() && !rollout.dry_run;
    tokio::select! {
        biased;
        reports = turns.take_all(&batches) => Ok(reports?),
        never = ask_ahead(call, later.collect()), if asks_ahead => match never {},
    }
}

/// Has later batches put their host keys and passwords into the first one's questions, so that the operator is asked
/// once and can then leave.
async fn ask_ahead(call: &Call, targets: Vec<&Arc<Target>>) -> Infallible {
    let session = &call.session;
    let wanted = targets.into_iter().filter(|target| target.refusal.is_none());
    let dials: Vec<_> = wanted.map(|target| dial(target, &session.id, true, call.operator.clone())).collect();
    futures::future::join_all(dials.iter().map(|dial| session.controller.links.ask_ahead(dial))).await;
    pending().await
}

struct Turns<'a> {
    call: &'a Call,
    order: &'a Order<'a>,
    rollout: &'a Rollout,
    slots: Semaphore,
}

impl Turns<'_> {
    async fn take_all(&self, batches: &[Batch<'_>]) -> Result<Vec<Report>, JournalError> {
        let session = &self.call.session;
        let mut reports = Vec::with_capacity(self.call.targets.len());
        let mut stopped = self.rollout.dry_run.then(|| "this is a dry run".to_owned());
        let mut failures = 0;
        for (number, (batch, tolerated)) in (1..).zip(batches) {
            if stopped.is_none() && number > 1 && session.halt.is_cancelled() {
                stopped = Some("the rollout was interrupted".to_owned());
            }
            if stopped.is_none() && batches.len() > 1 {
                session.progress(&format!("batch {number} of {}: {}", batches.len(), selector(batch)));
            }
            let ended =
                futures::future::try_join_all(batch.iter().map(|target| self.take(target, stopped.as_deref()))).await?;
            failures += ended.iter().filter(|report| !report.is_ok()).count();
            reports.extend(ended);
            if stopped.is_none() && failures > *tolerated && !session.halt.is_cancelled() {
                stopped = Some(format!("the rollout stopped after {failures} failed, with {tolerated} tolerated"));
            }
        }
        Ok(reports)
    }

    async fn take(&self, target: &Arc<Target>, stopped: Option<&str>) -> Result<Report, JournalError> {
        let Self { call, order, .. } = *self;
        let recorded = call
            .session
            .journal
            .view()
            .calls
            .get(&call.position)
            .and_then(|call| call.reports.get(&target.name).cloned());
        if let Some(report) = recorded {
            return Ok(report);
        }
        let dispatch = Dispatch { call, target, order };
        let observed = dispatch.observe(posel_telemetry::Purpose::Work);
        observed.0.over(self.carry_out(&dispatch, stopped)).await.inspect(|report| observed.end(report))
    }

    async fn carry_out(&self, dispatch: &Dispatch<'_>, stopped: Option<&str>) -> Result<Report, JournalError> {
        let (&Dispatch { call, target, order }, rollout) = (dispatch, self.rollout);
        let unstarted = |outcome, why| Ok(Finished::from(Report::new(&target.name, outcome, why)).record(call));
        if let Some(why) = stopped.filter(|_| dispatch.recorded_worker().is_none()) {
            return unstarted(Outcome::Skipped, why);
        }
        // Connecting takes no slot, so that a dead host delays no other.
        let mut connection = dispatch.connect().await;
        let _slot = self.slots.acquire().await;
        if matches!(&connection, Ok(Connection::New(link)) if link.is_closed() || call.cancel.is_cancelled()) {
            connection = dispatch.connect().await;
        }
        let connection = match connection {
            Ok(connection) => connection,
            Err(report) => return unstarted(report.outcome, &report.error),
        };

        let mut finished = dispatch.run(connection, rollout.reboot.then_some(Duration::ZERO)).await?;
        let patience = rollout.verify_timeout_ms.map(Duration::from_millis);
        if rollout.reboot {
            let patience = rollout.reboot_timeout_ms.map(Duration::from_millis).or(patience);
            await_reboot(call, target, &mut finished, patience.unwrap_or(REBOOT_PATIENCE)).await;
        }
        if finished.report.is_ok() {
            let patience = patience.unwrap_or(VERIFY_PATIENCE);
            let checks = Checks { commands: &rollout.verify, sudo: order.sudo, patience, timeout: None };
            checks.apply(call, target, &mut finished.report).await?;
        }
        Ok(finished.record(call))
    }
}
