//! Taking samples, and printing them.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use posel_tests::{Rig, process};

use crate::goals;

pub struct Times {
    /// Sorted.
    samples: Vec<Duration>,
    /// What they were printed as.
    name: String,
}

impl FromIterator<Duration> for Times {
    fn from_iter<I: IntoIterator<Item = Duration>>(samples: I) -> Self {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort();
        Self { samples, name: String::new() }
    }
}

impl Times {
    /// After one run that does not count.
    pub fn of(runs: usize, mut run: impl FnMut() -> Duration) -> Self {
        run();
        (0..runs).map(|_| run()).collect()
    }

    /// From a program that prints the seconds of each run. The first does not count.
    pub fn printed_by(mut program: Command) -> Self {
        let output = program.stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{program:?}: {}", String::from_utf8_lossy(&output.stderr));
        let seconds = String::from_utf8(output.stdout).unwrap();
        seconds.lines().skip(1).map(|line| Duration::from_secs_f64(line.parse().unwrap())).collect()
    }

    pub fn median(&self) -> Duration {
        self.samples[self.samples.len() / 2]
    }

    pub fn print(self, name: &str) -> Self {
        println!("  {}", self.line(name));
        Self { name: name.to_owned(), ..self }
    }

    /// With how many times as long as Posel it takes.
    pub fn print_beside(&self, name: &str, posel: &Self) {
        println!("  {}  {:.2}x", self.line(name), self.median().div_duration_f64(posel.median()));
    }

    /// The same, where it must take at least `least` times as long.
    pub fn print_against(&self, name: &str, posel: &Self, least: f64) {
        self.print_beside(name, posel);
        let what = format!("{}, against {name}", posel.name.trim_start_matches("posel: "));
        goals::require(&what, self.median().div_duration_f64(posel.median()), least);
    }

    fn line(&self, name: &str) -> String {
        let p95 = self.samples[(self.samples.len() * 95).div_ceil(100) - 1];
        format!("{name:<44} median {:>9.2?}  p95 {p95:>9.2?}  n={:<4}", self.median(), self.samples.len())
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

/// Returns the figure, in MiB.
pub fn print_memory(name: &str, bytes: u64) -> f64 {
    let mebibytes = bytes as f64 / f64::from(1 << 20);
    println!("  {name:<44} {mebibytes:.1} MiB");
    mebibytes
}

/// The sum of the peaks of the rig's live processes.
pub fn peak_memory(rig: &Rig) -> u64 {
    rig.processes().into_iter().map(process::peak_rss).sum()
}
