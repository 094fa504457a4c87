//! What becomes of the slots that have come. Nothing here reads a clock or the store.

use super::{
    Job, Overlap,
    run::{Run, Status},
};
use crate::RequestError;

/// After a long outage, this many missed slots get a record each, and the rest share one.
const MISSED_RECORDS: usize = 1000;
const NO_CONTROLLER: &str = "no controller was running";

/// Makes a run of every slot up to `now_ms`, and moves the job past them. `open` are its unfinished runs.
pub fn claim(job: &mut Job, open: &[Run], now_ms: i64) -> Result<Vec<Run>, RequestError> {
    let Some(first) = job.due_ms().filter(|due| *due <= now_ms) else { return Ok(Vec::new()) };
    let slots = job.spec.schedule.slots()?;
    let latest = slots.latest(now_ms).unwrap_or(first).max(first);
    let is_wanted = job.spec.catch_up || !is_late(job, latest, now_ms);

    let passed = std::iter::successors(Some(first), |slot| slots.after(*slot));
    let passed = passed.take_while(|slot| *slot < latest || (*slot == latest && !is_wanted));
    let passed: Vec<_> = passed.take(MISSED_RECORDS + 1).collect();
    let mut runs = missed(job, &passed, if is_wanted { latest } else { now_ms }, now_ms);
    if is_wanted {
        let mut run = Run { late: is_late(job, latest, now_ms), ..Run::next(job, latest) };
        // The run that an outage interrupted must not cost the job its catching up.
        let waits = job.spec.overlap == Overlap::Queue || (job.spec.catch_up && (run.late || !runs.is_empty()));
        let obstacle = open.iter().find(|other| other.status == Status::Queued || (other.status.is_active() && !waits));
        match obstacle.filter(|_| job.spec.overlap != Overlap::Allow) {
            Some(Run { number, status, .. }) => {
                run.end(job, Status::Skipped, format!("run {number} was still {}", status.as_str()), now_ms);
            }
            None => job.slots_run = job.slots_run.saturating_add(1),
        }
        runs.push(run);
    }
    job.plan_after(now_ms)?;
    Ok(runs)
}

pub fn is_late(job: &Job, slot_ms: i64, now_ms: i64) -> bool {
    u64::try_from(now_ms.saturating_sub(slot_ms)).is_ok_and(|delay| delay > job.spec.grace_seconds.saturating_mul(1000))
}

/// Whether a queued run's turn has come.
pub fn may_start(job: &Job, run: &Run, open: &[Run]) -> bool {
    let is_ahead =
        |other: &Run| other.status == Status::Running || (other.status.is_active() && other.number < run.number);
    job.spec.overlap == Overlap::Allow || !open.iter().any(is_ahead)
}

/// Only the last of them goes to the webhook, and speaks for all.
fn missed(job: &mut Job, slots: &[i64], until_ms: i64, now_ms: i64) -> Vec<Run> {
    let (Some(first), Some((last, others))) = (slots.first(), slots.split_last()) else { return Vec::new() };
    let schedule = &job.spec.schedule;
    let reason = match others.len() {
        0 => NO_CONTROLLER.to_owned(),
        MISSED_RECORDS => {
            format!(
                "{NO_CONTROLLER}: every slot from {} until {} was missed",
                schedule.show(*first),
                schedule.show(until_ms)
            )
        }
        earlier => format!("{NO_CONTROLLER}: {} slots were missed, from {}", earlier + 1, schedule.show(*first)),
    };
    let mut record = |slot_ms, reason| {
        let mut run = Run::next(job, slot_ms);
        run.end(job, Status::Missed, reason, now_ms);
        run
    };
    let mut runs: Vec<_> =
        others.iter().map(|slot| Run { delivery: None, ..record(*slot, NO_CONTROLLER.to_owned()) }).collect();
    runs.push(record(*last, reason));
    runs
}

#[cfg(test)]
mod tests;
