//! Scheduled jobs, on the real clock. What needs hours or a change of the clocks is tested beside `cron/slots`.

mod rights;
mod slots;
mod webhooks;

use posel_tests::{Output, Rig, Value, eventually_some};

/// It has no slot during a test.
const YEARLY: &str = "every 52w";

#[track_caller]
fn add(rig: &Rig, name: &str, schedule: &str, rest: &[&str]) -> Output {
    rig.posel([&["cron", "add", name, schedule], rest].concat()).ok()
}

/// Oldest first.
fn history(rig: &Rig, name: &str) -> Vec<Value> {
    let runs = rig.posel(["cron", "history", name, "--json", "--limit", "2000"]).ok().json();
    runs.as_array().unwrap().iter().rev().cloned().collect()
}

/// The job's runs, once one of them is as wanted.
#[track_caller]
fn history_with(rig: &Rig, name: &str, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    eventually_some(&format!("a run of {name}"), || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        Some(history(rig, name)).filter(|runs| runs.iter().any(&wanted))
    })
}

fn try_now(rig: &Rig, name: &str) -> Value {
    rig.posel(["cron", "run", name, "--json"]).json()
}
