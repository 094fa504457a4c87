use super::{Status::*, *};
use crate::cron::{Rights, Schedule, Spec, Webhook, Work};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

fn at(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn job(schedule: &str, now: &str) -> Job {
    let schedule = Schedule::parse(schedule, Some("Europe/Prague"), at(now)).unwrap();
    let spec = Spec::new("job".to_owned(), schedule, Work::Command("true".to_owned()));
    let mut job = Job::new("id".to_owned(), "ann".to_owned(), spec, Rights::default());
    job.plan_after(at(now)).unwrap();
    job
}

/// The slots that run while the clock goes on for some hours. Each tick has the job from its row, as after a restart.
fn fired(schedule: &str, from: &str, hours: i64) -> Vec<String> {
    let (mut job, mut fired) = (job(schedule, from), Vec::new());
    for now in (0..hours * 12).map(|tick| at(from) + tick * 5 * MINUTE + 7) {
        job = Job::read(&job.row()).unwrap();
        for run in claim(&mut job, &[], now).unwrap() {
            assert_eq!((run.status, run.late), (Queued, false));
            fired.push(job.spec.schedule.show(run.slot_ms));
        }
        assert!(job.next_ms.is_none_or(|next| next > now));
    }
    fired
}

fn statuses(runs: &[Run]) -> Vec<Status> {
    runs.iter().map(|run| run.status).collect()
}

fn running() -> Run {
    Run { number: 1, status: Running, ..Run::default() }
}

#[test]
fn a_daily_job_runs_once_on_the_days_that_the_clocks_change() {
    let (spring, autumn) = ("2027-03-27T00:00Z", "2027-10-30T00:00Z");
    let expected = ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"];
    assert_eq!(fired("30 2 * * *", spring, 60), expected);
    let expected = ["2027-10-30T02:30:00+02:00", "2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"];
    assert_eq!(fired("30 2 * * *", autumn, 60), expected);
    assert_eq!(fired("0 9 * * *", spring, 48), ["2027-03-27T09:00:00+01:00", "2027-03-28T09:00:00+02:00"]);
    assert_eq!(fired("0 9 * * *", autumn, 48), ["2027-10-30T09:00:00+02:00", "2027-10-31T09:00:00+01:00"]);
    assert_eq!(fired("30 2,14 * * *", "2027-10-31T00:00Z", 20).len(), 2);
}

#[test]
fn an_interval_keeps_to_real_time() {
    let expected = ["2027-10-31T00:30:00+02:00", "2027-10-31T02:30:00+02:00", "2027-10-31T03:30:00+01:00"];
    assert_eq!(fired("every 2h", "2027-10-30T20:30Z", 7), expected);
}

#[test]
fn a_restart_in_the_repeated_hour_does_not_run_a_slot_again() {
    let mut job = job("30 2 * * *", "2027-10-30T12:00Z");
    job.spec.catch_up = true;
    let runs = claim(&mut job, &[], at("2027-10-31T02:45+01:00")).unwrap();
    assert_eq!(runs.iter().map(|run| run.slot_ms).collect::<Vec<_>>(), [at("2027-10-31T02:30+02:00")]);
    assert_eq!(job.next_ms, Some(at("2027-11-01T02:30+01:00")));
}

#[test]
fn delays_and_times_run_once() {
    for schedule in
        ["30m", "in 30 minutes", "2027-01-05 10:30", "2027-01-05T09:30:00Z", "2027-01-05T04:30[America/New_York]"]
    {
        assert_eq!(fired(schedule, "2027-01-05T09:00Z", 30), ["2027-01-05T10:30:00+01:00"], "{schedule}");
    }
    assert_eq!(fired("every hour", "2027-01-05T09:00Z", 3), fired("@hourly", "2027-01-05T09:00Z", 3));
}

#[test]
fn what_is_no_schedule_is_refused() {
    let bad = [
        "",
        "soon",
        "every 0s",
        "every month",
        "-5m",
        "09:00:00",
        "61 * * * *",
        "0 0 30 2 *",
        "*/0 * * * *",
        "2020-01-01",
        "@reboot",
        "every 1000000 weeks",
    ];
    for text in bad {
        assert!(Schedule::parse(text, Some("UTC"), at("2027-01-05T09:00Z")).is_err(), "{text}");
    }
    assert!(Schedule::parse("every 1h", Some("Mars/Olympus"), 0).is_err());
}

#[test]
fn after_an_outage_slots_are_missed_and_at_most_one_catches_up() {
    let back = at("2027-01-05T14:20Z");
    let mut strict = job("0 * * * *", "2027-01-05T09:10Z");
    strict.spec.webhook = Some(Webhook { failures_only: true, ..Webhook::default() });
    let mut catching = Job { spec: Spec { catch_up: true, ..strict.spec.clone() }, ..strict.clone() };

    let runs = claim(&mut strict, &[running()], back).unwrap();
    assert_eq!(statuses(&runs), [Missed; 5]);
    let told: Vec<_> = runs.iter().filter(|run| run.delivery.is_some()).map(|run| &run.reason).collect();
    assert_eq!(told, ["no controller was running: 5 slots were missed, from 2027-01-05T11:00:00+01:00"]);

    let runs = claim(&mut catching, &[running()], back).unwrap();
    assert_eq!(statuses(&runs), [Missed, Missed, Missed, Missed, Queued]);
    assert_eq!((runs[4].slot_ms, runs[4].late), (at("2027-01-05T14:00Z"), true));
    assert!(!may_start(&catching, &runs[4], &[running(), runs[4].clone()]));
    assert!(may_start(&catching, &runs[4], &runs[4..]));
    assert_eq!([strict.next_ms, catching.next_ms], [Some(at("2027-01-05T15:00Z")); 2]);
}

#[test]
fn a_year_of_missed_seconds_takes_a_bounded_number_of_records() {
    let mut job = job("* * * * * *", "2027-01-05T09:00Z");
    let runs = claim(&mut job, &[], at("2028-01-05T09:00Z")).unwrap();
    assert_eq!(statuses(&runs), [[Missed; MISSED_RECORDS + 1].as_slice(), &[Queued]].concat());
    assert!(runs[MISSED_RECORDS].reason.ends_with("until 2028-01-05T10:00:00+01:00 was missed"));
}

#[test]
fn the_overlap_policy_decides_on_slots_during_a_long_run() {
    let during = |overlap| {
        let (mut job, mut open) = (job("* * * * *", "2027-01-05T09:00Z"), vec![running()]);
        (job.spec.overlap, job.runs) = (overlap, 1);
        for minute in 1..=3 {
            open.extend(claim(&mut job, &open, at("2027-01-05T09:00Z") + minute * MINUTE).unwrap());
        }
        open.split_off(1)
    };
    assert_eq!(statuses(&during(Overlap::Skip)), [Skipped; 3]);
    assert_eq!(during(Overlap::Skip)[2].reason, "run 1 was still running");
    assert_eq!(statuses(&during(Overlap::Queue)), [Queued, Skipped, Skipped]);
    assert_eq!(statuses(&during(Overlap::Allow)), [Queued; 3]);
}

#[test]
fn repeat_counts_only_the_slots_that_run() {
    let (mut job, start) = (job("every 1h", "2027-01-05T09:00Z"), at("2027-01-05T09:00Z"));
    job.spec.repeat = Some(2);
    let states = [(1, vec![]), (2, vec![running()]), (3, vec![])].map(|(hour, open)| {
        claim(&mut job, &open, start + hour * HOUR).unwrap();
        job.state()
    });
    assert_eq!(states, ["scheduled", "scheduled", "completed"]);
}
