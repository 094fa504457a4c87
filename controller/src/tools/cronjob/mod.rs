//! The agent's way to scheduled jobs. All but a listing needs approval.

mod draft;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, excerpt};
use crate::{
    cron::{self, Job, Jobs, Overlap, Work},
    door::Call,
    session::Session,
};

const PREVIEW_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CronjobManage {
    action: Verb,
    job_id: Option<String>,
    name: Option<String>,
    /// Cron expression, `every 2h`; once: `30m`, ISO time
    schedule: Option<String>,
    timezone: Option<String>,
    prompt: Option<String>,
    /// Shell command, in place of prompt
    #[serde(alias = "command")]
    script: Option<String>,
    on: Option<String>,
    enabled_toolsets: Option<Vec<String>>,
    verify: Option<Vec<String>>,
    repeat: Option<u32>,
    /// Webhook URL
    deliver: Option<String>,
    failures_only: Option<bool>,
    catch_up: Option<bool>,
    overlap: Option<Overlap>,
    /// Hermes wants it beside `script`.
    #[schemars(skip)]
    no_agent: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Create,
    List,
    Update,
    Pause,
    Resume,
    Remove,
    Run,
}

impl Builtin for CronjobManage {
    const NAME: &str = "cronjob_manage";
    const TOOLSET: &str = "cronjob";
    const DESCRIPTION: &str = "Schedule jobs. Each run is a new, unattended session that knows only its prompt.";
}

fn jobs(session: &Session) -> Jobs<'_> {
    Jobs { controller: &session.controller, user: &session.setup.user, grant: &session.setup.grant }
}

#[async_trait]
impl Tool for CronjobManage {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let verb = match self.action {
            Verb::List => return Ok(Plan::look()),
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Pause => "pause",
            Verb::Resume => "resume",
            Verb::Remove => "remove",
            Verb::Run => "run",
        };
        let text = match self.action {
            Verb::Create | Verb::Update => self.describe(&self.draft(session).await?, session),
            _ => {
                let spec = self.named(session).await?.spec;
                // A session that `--on` confines must not act elsewhere through a job.
                if session.setup.scope.is_some() {
                    let targets = match &spec.on {
                        Some(on) => session.inventory.select(on).map_err(ToolError::failed)?,
                        None => vec![session.inventory.default_target()],
                    };
                    session.select(Some(&draft::selector(&targets)))?;
                }
                spec.name
            }
        };
        let (text, reason) =
            (format!("cron {verb} {text}"), "a scheduled job acts after this session, with nobody watching");
        Ok(Plan { targets: Vec::new(), action: Action::Sensitive { text, reason } })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let (session, jobs) = (&call.session, jobs(&call.session));
        if call.resumed && matches!(self.action, Verb::Create | Verb::Run) {
            return Err(ToolError::failed(
                "the outcome is unknown, since the controller was restarted: list the jobs to see",
            ));
        }
        let job = match self.action {
            Verb::List => {
                let mut listed = Vec::new();
                for job in jobs.list().await? {
                    listed.push(summary(session, &job).await?);
                }
                return Ok(ToolOutput::new(json!({ "success": true, "count": listed.len(), "jobs": listed }), false));
            }
            Verb::Run => return self.try_now(call).await,
            Verb::Create => {
                let spec = self.draft(session).await?;
                let rights = self.rights(call, &spec)?;
                jobs.add(spec, rights).await?
            }
            Verb::Update => {
                let spec = self.draft(session).await?;
                let rights = self.rights(call, &spec)?;
                jobs.replace(&self.named(session).await?.id, spec, rights).await?
            }
            Verb::Pause => jobs.pause(self.job_name()?).await?,
            Verb::Resume => jobs.resume(self.job_name()?).await?,
            Verb::Remove => {
                let removed = jobs.remove(self.job_name()?).await?;
                return Ok(ToolOutput::new(json!({ "success": true, "removed": removed.id }), false));
            }
        };
        let mut result = summary(session, &job).await?;
        result["success"] = json!(true);
        if let Some(absence) = cron::absence(&session.controller).await.filter(|_| job.due_ms().is_some()) {
            session.progress(absence);
            result["warning"] = json!(absence);
        }
        Ok(ToolOutput::new(result, false))
    }
}

impl CronjobManage {
    fn job_name(&self) -> Result<&str, ToolError> {
        self.job_id.as_deref().or(self.name.as_deref()).ok_or_else(|| ToolError::failed("this action needs `job_id`"))
    }

    async fn named(&self, session: &Session) -> Result<Job, ToolError> {
        Ok(jobs(session).find(self.job_name()?).await?)
    }

    async fn try_now(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let (started, mut task) = jobs(&call.session).run(self.job_name()?).await?;
        let ended = match call.cancel.run_until_cancelled(&mut task).await {
            Some(ended) => ended,
            None => {
                call.session.controller.live_session(&started.session).inspect(|run| run.stop(false));
                task.await
            }
        };
        let run = ended.map_err(ToolError::failed)??;
        let (failed, status) = (run.status.is_failure(), run.status.as_str());
        let result = json!({ "success": !failed, "job_id": run.job, "status": status, "reason": run.reason, "output": run.output });
        Ok(ToolOutput::new(result, failed))
    }
}

async fn summary(session: &Session, job: &Job) -> Result<Value, ToolError> {
    let (spec, last) = (&job.spec, jobs(session).history(job, None, 1).await?.pop());
    let (kind, work) = match &spec.work {
        Work::Prompt(prompt) => ("prompt", prompt),
        Work::Command(command) => ("script", command),
    };
    Ok(json!({
        "job_id": job.id,
        "name": spec.name,
        "schedule": spec.schedule.text,
        kind: excerpt::start(&session.masker().display(work), PREVIEW_BYTES),
        "on": spec.on,
        "repeat": spec.repeat,
        "state": job.state(),
        "enabled": job.due_ms().is_some(),
        "next_run_at": job.due_ms().map(|time| spec.schedule.show(time)),
        "last_run_at": last.as_ref().map(|run| spec.schedule.show(run.slot_ms)),
        "last_status": last.as_ref().map(|run| run.status.as_str()),
        "last_error": last.as_ref().map(|run| &run.reason).filter(|reason| !reason.is_empty()),
    }))
}
