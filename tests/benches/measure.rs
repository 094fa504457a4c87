//! Taking samples, and printing them.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use posel_tests::{Rig, process};

/// Sorted.
pub struct Times(Vec<Duration>);

impl FromIterator<Duration> for Times {
    fn from_iter<I: IntoIterator<Item = Duration>>(samples: I) -> Self {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort();
        Self(samples)
    }
}

impl Times {
    /// After one run that does not count.
    pub fn of(runs: usize, mut run: impl FnMut() -> Duration) -> Self {
        run();
        (0..runs).map(|_| run()).collect()
    }

    pub fn median(&self) -> Duration {
        self.0[self.0.len() / 2]
    }

    pub fn print(self, name: &str) -> Self {
        println!("  {}", self.line(name));
        self
    }

    /// With how many times as long as Posel it takes.
    pub fn print_beside(&self, name: &str, posel: &Self) {
        println!("  {}  {:.2}x", self.line(name), self.median().div_duration_f64(posel.median()));
    }

    fn line(&self, name: &str) -> String {
        let p95 = self.0[(self.0.len() * 95).div_ceil(100) - 1];
        format!("{name:<44} median {:>9.2?}  p95 {p95:>9.2?}  n={:<4}", self.median(), self.0.len())
    }
}

/// The time from a command's start to its exit. It must succeed, and its stdout must pass `check`.
pub fn time(mut command: Command, check: impl FnOnce(&str) -> bool) -> Duration {
    let started = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap();
    let elapsed = started.elapsed();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && check(&stdout), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    elapsed
}

/// A line of shell in the rig, with `posel` as `$0`.
pub fn shell(rig: &Rig, line: &str) -> Command {
    let mut command = rig.program("bash");
    command.args(["-o", "pipefail", "-c", line]).arg(rig.binary());
    command
}

pub fn print_memory(name: &str, bytes: u64) {
    println!("  {name:<44} {:.1} MiB", bytes as f64 / f64::from(1 << 20));
}

/// The sum of the peaks of the rig's live processes.
pub fn peak_memory(rig: &Rig) -> u64 {
    rig.processes().into_iter().map(process::peak_rss).sum()
}
