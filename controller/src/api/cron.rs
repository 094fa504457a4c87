//! Scheduled jobs.

use futures::{StreamExt, stream};
use posel_guard::Masker;
use posel_proto::{self as proto, CronChange, CronOverlap, cron_spec};

use super::{Principal, Stream, given, status};
use crate::{
    Controller, RequestError,
    cron::{self, Delivery, Job, Jobs, Overlap, Rights, Run, Schedule, Spec, Webhook, Work},
    journal::now_ms,
    snapshot::Snapshot,
};

const DEFAULT_RUNS: u32 = 20;
const MAX_RUNS: u32 = 1000;

fn jobs<'a>(controller: &'a Controller, principal: &'a Principal) -> Jobs<'a> {
    Jobs { controller, user: &principal.name, grant: &principal.grant }
}

pub async fn create(
    controller: &Controller,
    principal: Principal,
    request: proto::CreateCronJobRequest,
) -> Result<proto::CronJobs, RequestError> {
    principal.check_inventory(&request.inventory)?;
    let (snapshot, asked) = (controller.snapshot()?, request.spec.unwrap_or_default());
    let work = match asked.work {
        Some(cron_spec::Work::Prompt(prompt)) => Work::Prompt(prompt),
        Some(cron_spec::Work::Command(_)) if asked.read_only => {
            return Err(RequestError::Invalid("only a prompt can be held to read-only".to_owned()));
        }
        Some(cron_spec::Work::Command(command)) => Work::Command(command),
        None => Work::Prompt(String::new()),
    };
    let zone = given(asked.timezone.as_str()).or(snapshot.config().timezone());
    let plain = Spec::new(asked.name.trim().to_owned(), Schedule::parse(&asked.schedule, zone, now_ms())?, work);
    let spec = Spec {
        on: given(asked.on),
        verify: asked.verify,
        toolsets: given(asked.toolsets),
        model: given(asked.model),
        repeat: given(asked.repeat),
        catch_up: asked.catch_up,
        overlap: match CronOverlap::try_from(asked.overlap).unwrap_or_default() {
            CronOverlap::Skip => Overlap::Skip,
            CronOverlap::Queue => Overlap::Queue,
            CronOverlap::Allow => Overlap::Allow,
        },
        grace_seconds: given(asked.grace_seconds).unwrap_or(plain.grace_seconds),
        timeout_seconds: given(asked.timeout_seconds),
        webhook: asked.webhook.map(|asked| webhook(asked, &principal, &snapshot)).transpose()?,
        ..plain
    };
    let rights = Rights {
        grant: principal.grant.clone(),
        directory: if principal.token.is_none() { request.directory } else { String::new() },
        inventory: request.inventory,
        toolsets: spec.toolsets.clone(),
        allow: asked.allow,
        yes: asked.yes,
        read_only: asked.read_only,
        ..Rights::default()
    };
    let job = jobs(controller, &principal).add(spec, rights).await?;
    audit(controller, &principal, "cron add", &job).await?;
    listing(controller, &principal, vec![job]).await
}

fn webhook(asked: proto::CronWebhook, principal: &Principal, snapshot: &Snapshot) -> Result<Webhook, RequestError> {
    let url = match asked.url.strip_prefix("${").and_then(|name| name.strip_suffix('}')) {
        Some(name) => {
            principal.require(principal.grant.is_admin(), "name the profile's variables")?;
            snapshot.loaded.variables.get(name).ok_or_else(|| RequestError::Invalid(format!("{name} is not set")))?
        }
        None => asked.url,
    };
    let public_only = !principal.grant.is_admin();
    Ok(Webhook { url, failures_only: asked.failures_only, template: given(asked.template), public_only })
}

pub async fn list(
    controller: &Controller,
    principal: Principal,
    request: proto::ListCronJobsRequest,
) -> Result<proto::CronJobs, RequestError> {
    let jobs = jobs(controller, &principal);
    let listed = if request.job.is_empty() { jobs.list().await? } else { vec![jobs.find(&request.job).await?] };
    listing(controller, &principal, listed).await
}

pub async fn change(
    controller: &Controller,
    principal: Principal,
    request: proto::ChangeCronJobRequest,
) -> Result<proto::CronJobs, RequestError> {
    let jobs = jobs(controller, &principal);
    let (deed, job) = match request.change() {
        CronChange::Pause => ("cron pause", jobs.pause(&request.job).await?),
        CronChange::Resume => ("cron resume", jobs.resume(&request.job).await?),
        CronChange::Remove => ("cron rm", jobs.remove(&request.job).await?),
    };
    audit(controller, &principal, deed, &job).await?;
    listing(controller, &principal, if request.change() == CronChange::Remove { Vec::new() } else { vec![job] }).await
}

pub async fn run(
    controller: &Controller,
    principal: Principal,
    request: proto::RunCronJobRequest,
) -> Result<Stream<proto::CronRun>, RequestError> {
    let (started, task) = jobs(controller, &principal).run(&request.job).await?;
    controller.audit(&principal.name, "cron run", &request.job, Vec::new()).await?;
    let controller = controller.clone();
    let first = proto::CronRun { session: started.session.clone(), ..shown_run(started, &controller.masker()) };
    let ended = async move {
        let ended = task.await.unwrap_or_else(|error| Err(RequestError::Unavailable(error.to_string())));
        ended.map(|run| shown_run(run, &controller.masker())).map_err(|error| status(&controller, &error))
    };
    Ok(stream::iter([Ok(first)]).chain(stream::once(ended)).boxed())
}

pub async fn history(
    controller: &Controller,
    principal: Principal,
    request: proto::ListCronRunsRequest,
) -> Result<proto::ListCronRunsResponse, RequestError> {
    let (jobs, masker) = (jobs(controller, &principal), controller.snapshot()?.masker.clone());
    let (before, count) = (given(request.before).and_then(|before| before.try_into().ok()), given(request.limit));
    let runs =
        jobs.history(&jobs.find(&request.job).await?, before, count.unwrap_or(DEFAULT_RUNS).min(MAX_RUNS)).await?;
    Ok(proto::ListCronRunsResponse { runs: runs.into_iter().map(|run| shown_run(run, &masker)).collect() })
}

async fn audit(controller: &Controller, principal: &Principal, deed: &str, job: &Job) -> Result<(), RequestError> {
    let Spec { name, schedule, work, .. } = &job.spec;
    let what = format!("{name} ({}): {}", schedule.text, controller.masker().display(work.text()));
    controller.audit(&principal.name, deed, &what, Vec::new()).await
}

async fn listing(
    controller: &Controller,
    principal: &Principal,
    listed: Vec<Job>,
) -> Result<proto::CronJobs, RequestError> {
    let (masker, mut listing) = (controller.snapshot()?.masker.clone(), proto::CronJobs::default());
    if listed.iter().any(|job| job.due_ms().is_some()) {
        listing.warning = cron::absence(controller).await.unwrap_or_default().to_owned();
    }
    for job in listed {
        let last_run =
            jobs(controller, principal).history(&job, None, 1).await?.pop().map(|run| shown_run(run, &masker));
        let (id, user, state) = (job.id.clone(), job.user.clone(), job.state().to_owned());
        let next_run_ms = job.due_ms().unwrap_or_default();
        listing.jobs.push(proto::CronJob {
            id,
            user,
            state,
            next_run_ms,
            last_run,
            spec: Some(shown_spec(job, &masker)),
        });
    }
    Ok(listing)
}

fn shown_spec(mut job: Job, masker: &Masker) -> proto::CronSpec {
    let server = job.spec.webhook.as_ref().map(|webhook| webhook.server(masker)).unwrap_or_default();
    job.texts().for_each(|text| *text = masker.display(text).into_owned());
    let Job { spec, rights, .. } = job;
    let overlap = match spec.overlap {
        Overlap::Skip => CronOverlap::Skip,
        Overlap::Queue => CronOverlap::Queue,
        Overlap::Allow => CronOverlap::Allow,
    };
    proto::CronSpec {
        name: spec.name,
        schedule: spec.schedule.text,
        timezone: spec.schedule.zone,
        work: Some(match spec.work {
            Work::Prompt(prompt) => cron_spec::Work::Prompt(prompt),
            Work::Command(command) => cron_spec::Work::Command(command),
        }),
        on: spec.on.unwrap_or_default(),
        verify: spec.verify,
        toolsets: spec.toolsets.or(rights.toolsets).unwrap_or_default(),
        model: spec.model.unwrap_or_default(),
        allow: rights.allow,
        yes: rights.yes,
        read_only: rights.read_only,
        repeat: spec.repeat.unwrap_or_default(),
        catch_up: spec.catch_up,
        overlap: overlap.into(),
        grace_seconds: spec.grace_seconds,
        timeout_seconds: spec.timeout_seconds.unwrap_or_default(),
        webhook: spec.webhook.map(|Webhook { failures_only, template, .. }| proto::CronWebhook {
            url: server,
            failures_only,
            template: template.unwrap_or_default(),
        }),
    }
}

fn shown_run(run: Run, masker: &Masker) -> proto::CronRun {
    let delivery = run.delivery.map_or("", |delivery| match delivery {
        Delivery::Pending { .. } => "pending",
        Delivery::Sent => "sent",
        Delivery::Failed => "failed",
    });
    proto::CronRun {
        number: run.number.unsigned_abs(),
        slot_ms: run.slot_ms,
        status: run.status.as_str().to_owned(),
        reason: masker.mask(&run.reason).into_owned(),
        late: run.late,
        manual: run.manual,
        session: if run.begun { run.session } else { String::new() },
        started_ms: run.started_ms.unwrap_or_default(),
        ended_ms: run.ended_ms.unwrap_or_default(),
        output: masker.mask(&run.output).into_owned(),
        delivery: delivery.to_owned(),
        delivery_error: run.delivery_error,
    }
}
