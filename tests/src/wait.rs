//! Waiting for conditions, and saying so when a test cannot run.

use std::io::Write;
use std::time::{Duration, Instant};

/// How long anything may take. It only bounds a failing test, so it is generous.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Waits until `condition` holds, and fails naming `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_some(what, || condition().then_some(()));
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(DEADLINE, probe) else { panic!("waited {DEADLINE:?} in vain for {what}") };
    value
}

pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match probe() {
            Some(value) => return Some(value),
            None if start.elapsed() > limit => return None,
            None => {
                std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)))
            }
        }
    }
}

/// Says that this test is not run, and why: `return skip("no Docker engine")`.
pub fn skip(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    // Unlike `eprintln!`, this is not captured.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
