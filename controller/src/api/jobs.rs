use futures::{StreamExt, stream};
use posel_proto::{self as proto, Done, Follow, job_event};
use posel_store::JobFilter;
use serde_json::json;

use super::{Principal, Stream, start};
use crate::{
    Controller, RequestError,
    guard::Confinement,
    jobs::{self, Job, JobStatus, Log},
};

pub async fn list(
    controller: &Controller,
    principal: Principal,
    request: proto::ListJobsRequest,
) -> Result<proto::ListJobsResponse, RequestError> {
    let mut found = match request.job.as_str() {
        "" => jobs::stored(controller, if request.all { JobFilter::AliveSince(0) } else { jobs::recent() }).await?,
        name => find(controller, &principal, name).await?,
    };
    found.retain(|job| principal.sees(&job.user));
    if !request.on.is_empty() {
        let targets = controller.inventory(&*controller.snapshot()?, &[]).await?.select(&request.on)?;
        let names: std::collections::HashSet<_> = targets.iter().map(|target| &target.name).collect();
        found.retain(|job| names.contains(&job.target.name));
    }
    Ok(proto::ListJobsResponse { jobs: jobs::refresh(controller, found).await?.iter().map(summary).collect() })
}

pub async fn read(
    controller: &Controller,
    principal: Principal,
    request: proto::ReadJobRequest,
) -> Result<Stream<proto::JobEvent>, RequestError> {
    let job = on_one_target(controller, &principal, &request.job).await?;
    // Cursors count masked bytes, as the store does. A worker's output is read from its start, to be masked alike.
    let (after, from) = (request.after, if job.may_be_running() { 0 } else { request.after });
    let log = Log::open(controller, &job, if request.follow { Follow::Tree } else { Follow::None }, from).await?;
    let output = stream::unfold((log, from), move |(mut log, start)| async move {
        // If the log breaks off, the state that follows says why.
        let masked = log.next().await.ok()??;
        let cursor = start.saturating_add(masked.span());
        let data = masked.skip(after.saturating_sub(start)).into_text();
        let event = Some(job_event::Event::Output(proto::OutputChunk { data, ..Default::default() }));
        Some((Ok(proto::JobEvent { event, cursor: cursor.max(after) }), (log, cursor)))
    });
    let controller = controller.clone();
    let state = stream::once(async move {
        let job = job.refreshed(&controller).await.map_err(|error| tonic::Status::unavailable(error.to_string()))?;
        Ok(proto::JobEvent { event: Some(job_event::Event::State(summary(&job))), cursor: 0 })
    });
    Ok(output.chain(state).boxed())
}

/// Typing into a job can run anything, so it goes through the door and is journalled like a command.
pub async fn write(
    controller: &Controller,
    principal: Principal,
    request: proto::WriteJobRequest,
) -> Result<Done, RequestError> {
    let job = on_one_target(controller, &principal, &request.job).await?;
    let id = format!("{}@{}", job.id, job.target.name);
    let write = json!({ "action": "write", "session_id": id, "data": String::from_utf8_lossy(&request.data) });
    let close = json!({ "action": "close", "session_id": id });
    for arguments in [(!request.data.is_empty()).then_some(write), request.close.then_some(close)].iter().flatten() {
        start::call_and_wait(controller, principal.clone(), "process", arguments).await?;
    }
    Ok(Done {})
}

pub async fn kill(
    controller: &Controller,
    principal: Principal,
    request: proto::KillJobRequest,
) -> Result<proto::ListJobsResponse, RequestError> {
    let found = find(controller, &principal, &request.job).await?;
    let confinement = Confinement::of(&principal.grant);
    found.iter().try_for_each(|job| confinement.check(&job.target))?;
    let killed = jobs::kill(controller, found).await?;
    let dead: Vec<_> = killed.iter().filter(|job| job.status == JobStatus::Killed).collect();
    if let Some(job) = dead.first() {
        let targets = dead.iter().map(|job| job.target.name.clone()).collect();
        controller.audit(&principal.name, "jobs kill", &format!("{} {}", job.id, job.command), targets).await?;
    }
    Ok(proto::ListJobsResponse { jobs: killed.iter().map(summary).collect() })
}

async fn find(controller: &Controller, principal: &Principal, name: &str) -> Result<Vec<Job>, RequestError> {
    let found = jobs::find(controller, name).await?;
    principal.require(found.iter().all(|job| principal.sees(&job.user)), "use other people's jobs").map(|()| found)
}

async fn on_one_target(controller: &Controller, principal: &Principal, name: &str) -> Result<Job, RequestError> {
    match <[Job; 1]>::try_from(find(controller, principal, name).await?) {
        Ok([job]) => Ok(job),
        Err(all) => {
            let example = all.first().map(|job| format!("{}@{}", job.id, job.target.name)).unwrap_or_default();
            Err(RequestError::Invalid(format!("that job is on {} targets: name one, as in {example}", all.len())))
        }
    }
}

fn summary(job: &Job) -> proto::Job {
    proto::Job {
        id: job.id.clone(),
        session: job.session.clone(),
        target: job.target.name.clone(),
        command: job.command.clone(),
        pid: job.pid,
        status: job.status.as_str().to_owned(),
        exit_code: job.exit_code,
        signal: job.signal,
        started_ms: job.started_ms,
        pty: job.pty,
        error: job.error.clone(),
        refused: job.refused,
    }
}
