//! The loop that `posel serve` runs: once a second it claims the slots that have come and moves open runs on.
//! In a cluster, only the leader does.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use tokio::sync::watch;

use super::{
    Job,
    run::{Delivery, Run, Status},
    runner, slots, webhook,
};
use crate::{Controller, RequestError, journal::now_ms};

const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn keep_schedules(controller: &Controller) -> Infallible {
    let (ticked, ticks) = watch::channel(());
    let ticking = async {
        let mut trouble = Trouble::new("scheduled jobs");
        loop {
            let leads = controller.cluster().is_none_or(|cluster| cluster.leads());
            if leads && trouble.note(tick(controller, now_ms()).await.map_err(|error| error.to_string())) {
                ticked.send_replace(());
            }
            tokio::time::sleep(Duration::from_millis(1000 - now_ms().unsigned_abs() % 1000)).await;
        }
    };
    tokio::select! {
        never = ticking => never,
        never = heartbeat(controller, ticks, Trouble::new("cron.heartbeat_url")) => never,
    }
}

/// What to tell whoever makes a job, if nothing is there to run it.
pub async fn absence(controller: &Controller) -> Option<&'static str> {
    tokio::net::UnixStream::connect(controller.profile.socket_path()).await.is_err().then_some(
        "no controller is running, so no job will: start `posel serve`, or `systemctl enable --now` its unit",
    )
}

/// One job's trouble does not hold up the others.
async fn tick(controller: &Controller, now_ms: i64) -> Result<(), RequestError> {
    let mut result = Ok(());
    // Jobs before runs: a run that is added in between changes its job, whose claim is then refused.
    let due = controller.store.due_cron_jobs(now_ms).await?;
    let mut open = open_runs(controller).await?;
    for row in &due {
        let claim = async {
            let (mut job, open) = (Job::read(row)?, open.entry(row.id.clone()).or_default());
            let runs = slots::claim(&mut job, open, now_ms)?;
            if controller.store.write_cron_job(&job.row(), &runs.iter().map(Run::row).collect::<Vec<_>>()).await? {
                runs.iter().filter(|run| !run.status.is_active()).for_each(Run::count_end);
                open.extend(runs);
            }
            Ok(())
        };
        result = result.and(claim.await);
    }
    for (job, runs) in &open {
        result = result.and(advance(controller, job, runs, now_ms).await);
    }
    result
}

/// By job.
pub(super) async fn open_runs(controller: &Controller) -> Result<BTreeMap<String, Vec<Run>>, RequestError> {
    let mut open = BTreeMap::<_, Vec<_>>::new();
    for row in controller.store.open_cron_runs().await? {
        open.entry(row.job.clone()).or_default().push(Run::read(&row)?);
    }
    Ok(open)
}

pub(super) fn is_abandoned(controller: &Controller, run: &Run, now_ms: i64) -> bool {
    run.status == Status::Running && (run.lease_ms < now_ms || controller.is_alive(&run.holder) == Some(false))
}

async fn advance(controller: &Controller, id: &str, open: &[Run], now_ms: i64) -> Result<(), RequestError> {
    let is_undelivered = |run: &Run| matches!(run.delivery, Some(Delivery::Pending { due_ms, .. }) if due_ms <= now_ms);
    let wants =
        |run: &&Run| run.status == Status::Queued || is_abandoned(controller, run, now_ms) || is_undelivered(run);
    for mut run in open.iter().filter(wants).cloned() {
        let rows = controller.store.cron_jobs(Some(id)).await?;
        let Some(job) = rows.iter().find(|row| row.id == id).map(Job::read).transpose()? else { break };
        let controller = controller.clone();
        match run.status {
            Status::Queued if job.paused => {
                run.end(&job, Status::Skipped, "the job was paused".to_owned(), now_ms);
                if run.write(&controller.store).await? {
                    run.count_end();
                }
            }
            Status::Queued if !slots::may_start(&job, &run, open) => {}
            Status::Queued | Status::Running => {
                run.late |= run.status == Status::Queued && slots::is_late(&job, run.slot_ms, now_ms);
                run.take(controller.holder(), now_ms);
                if run.write(&controller.store).await? {
                    // If it breaks off its lease runs out, and it is taken up again.
                    tokio::spawn(runner::attend(controller, job, run));
                }
            }
            _ => drop(tokio::spawn(async move { webhook::deliver(&controller, &job, &mut run).await })),
        }
    }
    Ok(())
}

/// A beat needs a tick that worked, so a controller that is alive but cannot run jobs is missed too.
async fn heartbeat(controller: &Controller, mut ticks: watch::Receiver<()>, mut trouble: Trouble) -> Infallible {
    let mut last_ms = None;
    loop {
        drop(ticks.changed().await);
        let Ok(snapshot) = controller.snapshot() else { continue };
        let (config, now_ms) = (&snapshot.config().cron, now_ms());
        let Some(url) = config.heartbeat_url.as_deref().filter(|url| !url.is_empty()) else { continue };
        if last_ms.is_none_or(|last: i64| (now_ms / 1000).abs_diff(last / 1000) >= config.heartbeat_seconds) {
            last_ms = Some(now_ms);
            trouble.note(beat(url).await);
        }
    }
}

async fn beat(url: &str) -> Result<(), String> {
    let url = webhook::address(url).map_err(|error| error.to_string())?;
    let request =
        async { posel_http::client_for(&url).timeout(HEARTBEAT_TIMEOUT).build()?.get(url.clone()).send().await };
    let status = request.await.map_err(webhook::cause)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("the server answered {status}")) }
}

/// Logs an error once, however often it recurs.
struct Trouble {
    subject: &'static str,
    last: Option<String>,
}

impl Trouble {
    fn new(subject: &'static str) -> Self {
        Self { subject, last: None }
    }

    /// Says whether all is well.
    fn note(&mut self, result: Result<(), String>) -> bool {
        let error = result.err();
        if let Some(error) = error.as_ref().filter(|_| error != self.last) {
            tracing::warn!("{}: {error}", self.subject);
        }
        self.last = error;
        self.last.is_none()
    }
}
