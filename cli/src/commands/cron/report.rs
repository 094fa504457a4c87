//! Jobs and their runs, for people and for programs. People are shown times in the job's own zone.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use posel_proto::cron_spec::Work;
use posel_proto::{CronJob, CronRun, CronSpec};
use serde_json::{Value, json};

use crate::render::json::optional;
use crate::render::style::{BAD, BOLD, PLAIN, paint};
use crate::render::table::Table;
use crate::render::text;

pub fn job_json(job: &CronJob) -> Value {
    let mut fields = settings(job);
    fields["next_run_ms"] = json!(nonzero(job.next_run_ms));
    fields["last_run"] = json!(job.last_run.as_ref().map(run_json));
    fields
}

fn settings(job: &CronJob) -> Value {
    let spec = spec(job);
    let (prompt, command) = match &spec.work {
        Some(Work::Command(command)) => (None, Some(command)),
        Some(Work::Prompt(prompt)) => (Some(prompt), None),
        None => (None, None),
    };
    let webhook = spec.webhook.clone().unwrap_or_default();
    json!({
        "id": job.id,
        "name": spec.name,
        "user": job.user,
        "state": job.state,
        "schedule": spec.schedule,
        "timezone": spec.timezone,
        "prompt": prompt,
        "command": command,
        "on": optional(&spec.on),
        "verify": spec.verify,
        "toolsets": spec.toolsets,
        "model": optional(&spec.model),
        "allow": spec.allow,
        "yes": spec.yes,
        "read_only": spec.read_only,
        "repeat": nonzero(spec.repeat),
        "catch_up": spec.catch_up,
        "overlap": spec.overlap().as_str_name().trim_start_matches("CRON_OVERLAP_").to_lowercase(),
        "grace_seconds": spec.grace_seconds,
        "timeout_seconds": nonzero(spec.timeout_seconds),
        "webhook": optional(&webhook.url),
        "failures_only": webhook.failures_only,
        "template": optional(&webhook.template),
    })
}

pub fn run_json(run: &CronRun) -> Value {
    json!({
        "number": run.number,
        "slot_ms": run.slot_ms,
        "status": run.status,
        "reason": optional(&run.reason),
        "late": run.late,
        "manual": run.manual,
        "session": optional(&run.session),
        "started_ms": nonzero(run.started_ms),
        "ended_ms": nonzero(run.ended_ms),
        "output": run.output,
        "delivery": optional(&run.delivery),
        "delivery_error": optional(&run.delivery_error),
    })
}

pub fn jobs(jobs: &[CronJob]) -> Table {
    let mut table = Table::new(&["NAME", "ID", "SCHEDULE", "NEXT", "LAST"], "No jobs.");
    for job in jobs {
        let (spec, last) = (spec(job), job.last_run.as_ref());
        let next = nonzero(job.next_run_ms).map_or_else(|| job.state.clone(), |next| time(&spec, next));
        let cells = [&spec.name, &job.id, &spec.schedule, &next, &last.map(result).unwrap_or_default()];
        table.styled_row(if last.is_some_and(is_bad) { BAD } else { PLAIN }, &cells.map(String::as_str));
    }
    table
}

pub fn runs(job: &CronJob, runs: &[CronRun]) -> Table {
    let (spec, mut table) = (spec(job), Table::new(&["RUN", "SLOT", "SESSION", "RESULT"], "It has not run yet."));
    for run in runs {
        let cells = [&run.number.to_string(), &time(&spec, run.slot_ms), &run.session, &result(run)];
        table.styled_row(if is_bad(run) { BAD } else { PLAIN }, &cells.map(String::as_str));
    }
    table
}

/// The settings that are set, and then the last result.
pub fn job(job: &CronJob) -> String {
    let (spec, mut fields) = (spec(job), settings(job));
    fields["next run"] = json!(nonzero(job.next_run_ms).map(|next| time(&spec, next)));
    fields["last run"] =
        json!(job.last_run.as_ref().map(|run| format!("{}  {}", time(&spec, run.slot_ms), result(run))));
    let mut lines = Vec::new();
    for (name, value) in
        fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != false)
    {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let value = value.as_str().map_or_else(|| value.to_string(), text::visible);
            lines.push(format!("{}{value}", paint(BOLD, format!("{name:17}"))));
        }
    }
    let output = job.last_run.iter().filter(|run| !run.output.is_empty());
    lines.extend(output.map(|run| format!("\n{}", text::clean(&run.output).trim_end())));
    lines.join("\n")
}

/// What a job will do next.
pub fn outlook(job: &CronJob) -> String {
    let spec = spec(job);
    text::one_line(&match nonzero(job.next_run_ms) {
        Some(next) => format!("posel: {} runs next at {}", spec.name, time(&spec, next)),
        None => format!("posel: {} is {}", spec.name, job.state),
    })
}

/// How a run went, on one line.
pub fn result(run: &CronRun) -> String {
    let marks = [(run.late, " (late)"), (run.manual, " (manual)")].map(|(holds, mark)| if holds { mark } else { "" });
    let mut line = format!("{}{}", run.status, marks.concat());
    let parts = [(": ", &run.reason), ("; webhook ", &run.delivery), (": ", &run.delivery_error)];
    line.extend(parts.iter().filter(|(_, part)| !part.is_empty()).flat_map(|(lead, part)| [*lead, part.as_str()]));
    text::one_line(&line)
}

fn is_bad(run: &CronRun) -> bool {
    ["failed", "missed"].contains(&run.status.as_str()) || run.delivery == "failed"
}

fn spec(job: &CronJob) -> CronSpec {
    job.spec.clone().unwrap_or_default()
}

fn nonzero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}

fn time(spec: &CronSpec, time_ms: i64) -> String {
    let zone = TimeZone::get(&spec.timezone).unwrap_or(TimeZone::UTC);
    let time = Timestamp::from_millisecond(time_ms).unwrap_or_default().to_zoned_datetime(zone);
    time.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}
