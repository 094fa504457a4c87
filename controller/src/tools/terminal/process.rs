use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use indexmap::IndexMap;
use posel_inventory::{Target, fold_names};
use posel_proto::{Follow, JobInput, work::Kind};
use posel_store::JobFilter;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    door::Call,
    fleet::{
        self, Order, Rollout,
        fold::{self, Body},
    },
    jobs::{self, Job, JobStatus, Log},
    journal::now_ms,
    session::Session,
    tools::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, excerpt},
};

const POLL_BYTES: usize = 1000;
const WAIT_BYTES: usize = 2000;
const LOG_LINES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    action: Verb,
    /// The job
    session_id: Option<String>,
    /// Only these targets
    on: Option<String>,
    /// For write and submit
    data: Option<String>,
    /// Seconds
    timeout: Option<u64>,
    /// First log line; default: its end
    offset: Option<usize>,
    /// Lines, default 200
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
}

impl Builtin for Process {
    const NAME: &str = "process";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Manage background jobs: write, submit (write, then Enter) and close act on stdin.";
}

#[async_trait]
impl Tool for Process {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        let jobs = self.jobs(session).await?;
        let job_command = jobs.first().map(|job| job.command.clone()).unwrap_or_default();
        let action = match self.action {
            Verb::List => return Ok(Plan::look()),
            Verb::Poll | Verb::Log => Action::Look,
            Verb::Wait => Action::Wait,
            Verb::Kill => Action::Change(format!("kill the job `{job_command}`")),
            Verb::Write | Verb::Submit | Verb::Close => {
                Action::Type { job_command, text: self.data.clone().unwrap_or_default() }
            }
        };
        Ok(Plan { targets: session.revealed(jobs.into_iter().map(|job| job.target)), action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let session = &call.session;
        let controller = &session.controller;
        let jobs = self.jobs(session).await?;
        // A job from before a resume has nobody to answer it yet.
        jobs.iter().filter(|job| job.may_be_running()).for_each(|job| jobs::attend(call, &job.id));
        let jobs = match self.action {
            Verb::Write | Verb::Submit | Verb::Close => return self.write(call, &jobs).await,
            Verb::Kill => jobs::kill(controller, jobs).await?,
            Verb::Wait => self.wait(call, jobs).await?,
            Verb::List | Verb::Poll | Verb::Log => jobs::refresh(controller, jobs).await?,
        };

        let on_all_targets = self.on.is_none() && self.session_id.as_ref().is_some_and(|id| !id.contains('@'));
        if self.action != Verb::List && on_all_targets && !jobs.iter().any(Job::may_be_running) {
            jobs.iter().for_each(|job| session.watchers.saw_end(&job.id));
        }

        let mut groups = IndexMap::<String, (Value, Vec<&Job>)>::new();
        for (job, state) in jobs.iter().zip(try_join_all(jobs.iter().map(|job| self.describe(call, job))).await?) {
            groups.entry(state.to_string()).or_insert((state, Vec::new())).1.push(job);
        }
        let mut results: Vec<_> = groups.into_values().map(|(state, jobs)| self.headed(state, &jobs)).collect();
        let result = match (self.action, results.as_mut_slice()) {
            (Verb::List, _) => json!({ "processes": results }),
            (_, [only]) => only.take(),
            _ => json!({ "results": results }),
        };
        let failed = |job: &Job| match job.status {
            JobStatus::Lost | JobStatus::Unreachable => self.action != Verb::List,
            status => status == JobStatus::Running && self.action == Verb::Kill,
        };
        Ok(ToolOutput::new(result, jobs.iter().any(failed)))
    }
}

impl Process {
    /// An agent has the jobs of its own session and its sub-agents. An operator has all of theirs.
    async fn jobs(&self, session: &Session) -> Result<Vec<Job>, ToolError> {
        let (controller, agent) = (&session.controller, session.setup.kind.has_agent());
        session.journal.sync().await?;
        let mut jobs = match (self.action, self.session_id.as_deref()) {
            (Verb::List, _) if agent => jobs::stored(controller, JobFilter::Session(&session.id)).await?,
            (Verb::List, _) => jobs::stored(controller, jobs::recent()).await?,
            (_, Some(id)) => jobs::find(controller, id).await?,
            (_, None) => return Err(ToolError::failed("this action needs a session_id")),
        };
        jobs.retain(|job| {
            if agent {
                job.session.strip_prefix(&session.id).is_some_and(|below| below.is_empty() || below.starts_with('.'))
            } else {
                job.user == session.setup.user || session.setup.grant.is_admin()
            }
        });
        if let Some(on) = self.on.as_deref().filter(|on| !on.is_empty()) {
            let targets = session.select(Some(on))?;
            let names: std::collections::HashSet<_> = targets.iter().map(|target| &target.name).collect();
            jobs.retain(|job| names.contains(&job.target.name));
        }
        if jobs.is_empty() && self.action != Verb::List {
            return Err(ToolError::failed("this session has no such job there"));
        }
        Ok(jobs)
    }

    async fn wait(&self, call: &Call, jobs: Vec<Job>) -> Result<Vec<Job>, ToolError> {
        let session = &call.session;
        let controller = &session.controller;
        let timeout = Duration::from_secs(self.timeout.unwrap_or(session.config().terminal.timeout));
        let end = async |job: &Job| {
            if let Ok(mut log) = Log::silent(controller, job).await {
                while let Ok(Some(_)) = log.next().await {}
            }
        };
        let all_ended = tokio::time::timeout(timeout, join_all(jobs.iter().map(end)));
        call.cancel.run_until_cancelled(all_ended).await;
        Ok(jobs::refresh(controller, jobs).await?)
    }

    async fn write(&self, call: &Call, jobs: &[Job]) -> Result<ToolOutput, ToolError> {
        let Some(job) = jobs.first() else { return Err(ToolError::failed("there is no such job")) };
        let input = |_: &Target| {
            Kind::JobInput(JobInput {
                session: job.session.clone(),
                call: job.ticket().call,
                data: self.data.clone().unwrap_or_default().into(),
                submit: self.action == Verb::Submit,
                close: self.action == Verb::Close,
            })
        };
        let reports = fleet::fan_out(call, &Order::new(&job.command, input), &Rollout::default()).await?;
        Ok(fold::present(call, &reports, Body::Output).await?)
    }

    /// Says whose state it is. What differs from target to target is added only now, so that equal states fold.
    fn headed(&self, mut state: Value, jobs: &[&Job]) -> Value {
        let [job] = jobs else {
            state["targets"] = fold_names(&jobs.iter().map(|job| job.target.name.as_str()).collect::<Vec<_>>()).into();
            return state;
        };
        (state["target"], state["pid"]) = (job.target.name.as_str().into(), job.pid.into());
        if self.action == Verb::List {
            state["uptime_seconds"] = ((job.ended_ms.unwrap_or_else(now_ms) - job.started_ms) / 1000).into();
        }
        state
    }

    async fn describe(&self, call: &Call, job: &Job) -> Result<Value, ToolError> {
        let session = &call.session;
        let mut state = json!({ "session_id": job.id, "status": job.status });
        for (name, number) in [("exit_code", job.exit_code), ("signal", job.signal)] {
            if let Some(number) = number {
                state[name] = number.into();
            }
        }
        if !job.error.is_empty() {
            state["error"] = job.error.clone().into();
        }
        if matches!(self.action, Verb::List | Verb::Kill) {
            state["command"] = excerpt::start(&job.command, 200).into();
            return Ok(state);
        }

        let log = match self.action {
            Verb::Log => Log::open(&session.controller, job, Follow::None, 0).await?,
            _ => Log::end(&session.controller, job).await?,
        };
        let log = log.read().await;
        let output = excerpt::readable(session.masker(), log.unwrap_or_default());
        match self.action {
            Verb::Log => {
                let (total, limit) = (output.lines().count(), self.limit.unwrap_or(LOG_LINES));
                let skipped = self.offset.and_then(|line| line.checked_sub(1)).unwrap_or(total.saturating_sub(limit));
                state["output"] = output.split_inclusive('\n').skip(skipped).take(limit).collect::<String>().into();
                state["total_lines"] = total.into();
                state["showing"] =
                    format!("{}-{}", total.min(skipped.saturating_add(1)), total.min(skipped.saturating_add(limit)))
                        .into();
            }
            Verb::Wait => {
                state["output"] = excerpt::end(&output, WAIT_BYTES).into();
                if job.is_running() {
                    state["status"] = if call.cancel.is_cancelled() { "interrupted" } else { "timeout" }.into();
                }
            }
            _ => state["output_preview"] = excerpt::end(&output, POLL_BYTES).into(),
        }
        Ok(state)
    }
}
