//! Taking one run through its session: a new one, or the one that an earlier controller left.

use std::{future::pending, time::Duration};

use posel_store::SessionRow;

use super::{
    Job, Jobs, Work,
    run::{LEASE_MS, Run, Status},
    verdict::Verdict,
    webhook,
};
use crate::{
    Controller, RequestError,
    fleet::{Delivery, Rollout},
    journal::{JournalError, Kind, Scheduled, Setup, View, now_ms, reveal},
    session::{Amendments, Client, Opened},
    tools::{Builtin, Clarify, CronjobManage, Exec, Program},
};

const RENEWAL: Duration = Duration::from_millis(LEASE_MS as u64 / 3);
/// How often a session that an operator has taken over is looked at.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// `run` must have been taken by this controller.
/// After an error it is still open, for whichever controller finds it next.
pub async fn attend(controller: Controller, job: Job, run: Run) -> Result<Run, RequestError> {
    let mut runner = Runner { controller: &controller, job: &job, run, timed_out: false };
    let mut verdict = match runner.finish_session().await {
        Ok(()) => {
            Verdict::of(&controller, &runner.run.session, &View::load(&controller.store, &runner.run.session).await?)
                .await?
        }
        Err(error) if error.is_usage() => Verdict::failed(controller.masker().mask(&error.to_string()).into_owned()),
        Err(error) => return Err(error),
    };
    if let Some(seconds) = job.spec.timeout_seconds.filter(|_| runner.timed_out && verdict.failure.is_some()) {
        verdict.failure = Some(format!("timed_out: it was stopped after {seconds} s"));
    }
    let (mut run, status) = (runner.run, if verdict.failure.is_some() { Status::Failed } else { Status::Ran });
    run.end(&job, status, verdict.failure.unwrap_or_default(), now_ms());
    run.delivery = run.delivery.filter(|_| status.is_failure() || !verdict.silent);
    run.output = verdict.output;
    if run.write(&controller.store).await? {
        run.count_end();
        webhook::deliver(&controller, &job, &mut run).await?;
    }
    Ok(run)
}

/// The session that the job would run in. Nothing of it is stored until it runs.
pub async fn open(controller: &Controller, job: &Job, id: String) -> Result<Opened, RequestError> {
    let (snapshot, mut job) = (controller.snapshot()?, job.clone());
    job.spec.webhook = None;
    for text in job.texts() {
        reveal(&snapshot.masker, text).map_err(|error| RequestError::Configuration(error.to_string()))?;
    }
    let (client, Job { spec, rights, .. }) = (client(&job), job);
    let setup = Setup {
        toolsets: rights.toolsets,
        toolset_limits: rights.toolset_limits.into_iter().chain(spec.toolsets).collect(),
        withheld_toolsets: vec![Clarify::TOOLSET.to_owned(), CronjobManage::TOOLSET.to_owned()],
        allow: rights.allow,
        yes: rights.yes,
        read_only: rights.read_only,
        scheduled: Some(Scheduled { unreviewed: rights.unreviewed }),
        ..Setup::default()
    };
    let amendments = Amendments { on: spec.on, model: spec.model, ..Amendments::default() };
    match spec.work {
        Work::Prompt(prompt) => {
            let title = format!("{}: {prompt}", spec.name);
            let amendments = Amendments { task: Some(prompt), verify: spec.verify, ..amendments };
            controller.create_session_from(id, setup, &title, client, amendments).await
        }
        Work::Command(command) => {
            let (setup, title) = (Setup { kind: Kind::Exec, ..setup }, format!("{}: {command}", spec.name));
            let exec = Exec {
                program: Program::Command(command),
                rollout: Rollout { verify: spec.verify, ..Rollout::default() },
                sudo: false,
                timeout_ms: None,
                background: false,
                stdin: false,
                needs_input: false,
                delivery: (Delivery::Collected, Delivery::Collected),
            };
            controller.create_session_from(id, setup, &title, client, amendments).await?.executing(&exec)
        }
    }
}

fn client(job: &Job) -> Client {
    let (user, rights) = (job.user.clone(), job.rights.clone());
    Client { user, grant: rights.grant, directory: rights.directory, inventory: rights.inventory, ..Client::default() }
}

struct Runner<'a> {
    controller: &'a Controller,
    job: &'a Job,
    run: Run,
    timed_out: bool,
}

impl Runner<'_> {
    async fn finish_session(&mut self) -> Result<(), RequestError> {
        let (controller, id) = (self.controller, self.run.session.clone());
        loop {
            let row = controller.store.sessions_starting_with(&id).await?.pop();
            let opened = match row {
                Some(row) if row.status != SessionRow::RUNNING => {
                    self.run.begun = true;
                    return Ok(());
                }
                Some(row) if controller.is_running(&row) => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                    self.renew().await?;
                    continue;
                }
                Some(_) => self.resume(&id).await?,
                None if self.run.begun => {
                    return Err(RequestError::NotFound("unknown: its session was deleted before it ended".to_owned()));
                }
                None => {
                    self.check_token().await?;
                    // Nothing has run, so the failure is reported and not tried again behind the schedule's back.
                    let opened = open(controller, self.job, id.clone()).await;
                    opened.map_err(|error| RequestError::Invalid(error.to_string()))?
                }
            };
            self.follow(opened).await?;
        }
    }

    /// A session that may not go on is cancelled, or a takeover would run what has been reported as failed.
    async fn resume(&mut self, id: &str) -> Result<Opened, RequestError> {
        let (controller, job) = (self.controller, self.job);
        let take = |to_cancel| controller.resume_session(id, client(job), Amendments::default(), to_cancel);
        let resumed = match self.check_token().await {
            Ok(()) => take(false).await,
            Err(refusal) => Err(refusal),
        };
        if resumed.as_ref().is_err_and(RequestError::is_usage)
            && let Ok(cancelled) = take(true).await
        {
            self.follow(cancelled).await?;
        }
        resumed
    }

    /// Runs the session until it ends or is taken over.
    async fn follow(&mut self, opened: Opened) -> Result<(), RequestError> {
        let session = opened.session.clone();
        drop(opened.run());
        self.run.begun |= session.journal.sync().await.is_ok();
        let limit = self.job.spec.timeout_seconds;
        let mut timeout = std::pin::pin!(async {
            match limit {
                Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
                None => pending().await,
            }
        });
        let stopped = loop {
            self.renew().await?;
            tokio::select! {
                stopped = session.journal.broken() => break stopped,
                () = tokio::time::sleep(RENEWAL) => {}
                () = &mut timeout, if !self.timed_out => {
                    self.timed_out = true;
                    session.stop(false);
                }
            }
        };
        let ended = session.journal.view().ending.is_some() && session.journal.sync().await.is_ok();
        if ended || matches!(stopped, JournalError::TakenOver) { Ok(()) } else { Err(stopped.into()) }
    }

    async fn renew(&mut self) -> Result<(), RequestError> {
        self.run.take(self.controller.holder(), now_ms());
        let lost =
            || RequestError::Unavailable("the job was removed, or another controller has taken its run".to_owned());
        self.run.write(&self.controller.store).await?.then_some(()).ok_or_else(lost)
    }

    /// A job has no rights but its token's. Without that it is paused, so that it fails once and not for ever.
    async fn check_token(&self) -> Result<(), RequestError> {
        let Job { user, rights, .. } = self.job;
        let Some(issued_ms) = rights.grant.issued_ms else { return Ok(()) };
        let tokens = self.controller.store.tokens().await?;
        if tokens
            .iter()
            .any(|token| token.name == *user && token.created_ms == issued_ms && token.expires_ms > now_ms())
        {
            return Ok(());
        }
        Jobs { controller: self.controller, user, grant: &rights.grant }.pause(&self.job.id).await?;
        Err(RequestError::Denied(format!(
            "the token of {user} has expired or was revoked, so the job is paused; {user} can resume it with a new one"
        )))
    }
}
