//! What a user can do with jobs. The API and the agent's tool both come through here.

use tokio::task::JoinHandle;

use super::{Job, Overlap, Rights, Run, Spec, Work, runner, scheduler};
use crate::{
    Controller, RequestError,
    journal::{Grant, conceal, now_ms},
    session::new_id,
    tools::Toolbox,
};

const MAX_NAME_CHARACTERS: usize = 64;
const MAX_JOB_BYTES: usize = 256 << 10;

/// The jobs, as one user has them.
pub struct Jobs<'a> {
    pub controller: &'a Controller,
    pub user: &'a str,
    pub grant: &'a Grant,
}

impl Jobs<'_> {
    pub async fn list(&self) -> Result<Vec<Job>, RequestError> {
        self.visible(None).await
    }

    /// By id or name. Of several with one name, the user's own is meant.
    pub async fn find(&self, name: &str) -> Result<Job, RequestError> {
        let mut jobs = if name.is_empty() { Vec::new() } else { self.visible(Some(name)).await? };
        let meant =
            jobs.iter().position(|job| job.id == name).or_else(|| jobs.iter().position(|job| job.user == self.user));
        match (meant, jobs.len()) {
            (Some(at), _) => Ok(jobs.swap_remove(at)),
            (None, 0) => Err(RequestError::NotFound(format!("there is no job `{name}`"))),
            (None, 1) => Ok(jobs.swap_remove(0)),
            (None, _) => Err(RequestError::Invalid(format!("several people have a job `{name}`: use its id"))),
        }
    }

    /// The last runs with a number below `before`, newest first.
    pub async fn history(&self, job: &Job, before: Option<i64>, count: u32) -> Result<Vec<Run>, RequestError> {
        self.controller
            .store
            .cron_runs(&job.id, before.unwrap_or(i64::MAX), count)
            .await?
            .iter()
            .map(Run::read)
            .collect()
    }

    pub async fn add(&self, spec: Spec, rights: Rights) -> Result<Job, RequestError> {
        let mut job = Job::new(new_id()?, self.user.to_owned(), spec, rights);
        job.plan_after(now_ms())?;
        let job = self.checked(job).await?;
        match self.controller.store.write_cron_job(&job.row(), &[]).await? {
            true => Ok(job),
            false => Err(taken(&job.spec.name)),
        }
    }

    /// Gives one of the user's own jobs a new spec, and the rights that come with it.
    pub async fn replace(&self, id: &str, spec: Spec, rights: Rights) -> Result<Job, RequestError> {
        let old = self.find(id).await?;
        if old.user != self.user {
            return Err(RequestError::Denied(format!("only {} may change what that job does", old.user)));
        }
        if self.visible(Some(&spec.name)).await?.iter().any(|job| job.user == self.user && job.id != old.id) {
            return Err(taken(&spec.name));
        }
        let read_only = rights.read_only || old.rights.read_only;
        if read_only && matches!(spec.work, Work::Command(_)) {
            return Err(RequestError::Invalid("that job is read-only, which only a prompt can be".to_owned()));
        }
        let rights = Rights { read_only, ..rights };
        let new = self.checked(Job { spec, rights, ..old }).await?;
        self.change(id, |job| {
            let is_retimed = (&job.spec.schedule, job.spec.repeat) != (&new.spec.schedule, new.spec.repeat);
            (job.spec, job.rights) = (new.spec.clone(), new.rights.clone());
            if is_retimed { job.plan_after(now_ms()) } else { Ok(()) }
        })
        .await
    }

    pub async fn pause(&self, name: &str) -> Result<Job, RequestError> {
        self.change(name, |job| {
            job.paused = true;
            Ok(())
        })
        .await
    }

    /// The slots of the pause are not made up for. Its user goes on with the token that they have now.
    pub async fn resume(&self, name: &str) -> Result<Job, RequestError> {
        self.change(name, |job| {
            if job.user == self.user {
                job.rights.grant = self.grant.clone();
            }
            if std::mem::take(&mut job.paused) { job.plan_after(now_ms()) } else { Ok(()) }
        })
        .await
    }

    pub async fn remove(&self, name: &str) -> Result<Job, RequestError> {
        let job = self.own(name).await?;
        self.controller.store.remove_cron_job(&job.id).await?;
        Ok(job)
    }

    /// Starts a run in this controller, whatever the schedule says. The task gives the run as it ended.
    pub async fn run(&self, name: &str) -> Result<(Run, JoinHandle<Result<Run, RequestError>>), RequestError> {
        let controller = self.controller;
        loop {
            let (mut job, now_ms) = (self.own(name).await?, now_ms());
            let open = scheduler::open_runs(controller).await?.remove(&job.id).unwrap_or_default();
            let is_busy = |run: &&Run| run.status.is_active() && !scheduler::is_abandoned(controller, run, now_ms);
            if let Some(Run { number, session, .. }) =
                open.iter().find(is_busy).filter(|_| job.spec.overlap != Overlap::Allow)
            {
                return Err(RequestError::Invalid(format!(
                    "run {number} of that job has not ended (session {session})"
                )));
            }
            let mut run = Run { manual: true, ..Run::next(&mut job, now_ms) };
            run.take(controller.holder(), now_ms);
            if controller.store.write_cron_job(&job.row(), &[run.row()]).await? {
                return Ok((run.clone(), tokio::spawn(runner::attend(controller.clone(), job, run))));
            }
        }
    }

    async fn visible(&self, name: Option<&str>) -> Result<Vec<Job>, RequestError> {
        let rows = self.controller.store.cron_jobs(name).await?;
        rows.iter().filter(|row| self.grant.sees_all() || row.user == self.user).map(Job::read).collect()
    }

    async fn own(&self, name: &str) -> Result<Job, RequestError> {
        let job = self.find(name).await?;
        match job.user == self.user || self.grant.is_admin() {
            true => Ok(job),
            false => Err(RequestError::Denied("this token may not change or run other people's jobs".to_owned())),
        }
    }

    async fn change(
        &self,
        name: &str,
        edit: impl Fn(&mut Job) -> Result<(), RequestError>,
    ) -> Result<Job, RequestError> {
        loop {
            let mut job = self.own(name).await?;
            edit(&mut job)?;
            if self.controller.store.write_cron_job(&job.row(), &[]).await? {
                return Ok(job);
            }
            // A claim came between, unless the job is as it was.
            if self.own(&job.id).await?.revision == job.revision {
                return Err(taken(&job.spec.name));
            }
        }
    }

    /// Refuses now what would otherwise fail at night, and conceals the job's secrets.
    async fn checked(&self, mut job: Job) -> Result<Job, RequestError> {
        let (snapshot, invalid) = (self.controller.snapshot()?, |why: &str| Err(RequestError::Invalid(why.to_owned())));
        let Spec { name, work, .. } = &job.spec;
        let is_plain = !name.contains(char::is_control) && snapshot.masker.mask(name) == *name;
        if !(1..=MAX_NAME_CHARACTERS).contains(&name.trim().chars().count()) || !is_plain {
            return invalid("a job's name is one line of up to 64 characters, with no secret in it");
        }
        if work.text().trim().is_empty() {
            return invalid("the job has nothing to do: give it a prompt or a command");
        }
        if job.row().body.len() > MAX_JOB_BYTES {
            return invalid("a job takes at most 256 KiB");
        }
        Toolbox::check_names(snapshot.config(), job.spec.toolsets.as_deref().unwrap_or_default())?;
        if let Some(webhook) = &job.spec.webhook {
            webhook.check().await?;
        }
        job.texts().for_each(|text| conceal(&snapshot.masker, text));
        runner::open(self.controller, &job, new_id()?).await?;
        Ok(job)
    }
}

fn taken(name: &str) -> RequestError {
    RequestError::Invalid(format!("there is a job `{name}` already"))
}
