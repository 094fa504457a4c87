//! Kills a supervisor's tree: TERM, a grace period, then KILL, and through sudo what belongs to root.
//!
//! A supervisor that was told to kill exits the moment that its tree is empty, so the waits here last only while something resists.

use std::collections::BTreeSet;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Signal, getpgrp, kill_process, kill_process_group, test_kill_process};

use super::launch;
use super::messages::Launch;
use crate::system::processes::{self, Process, descendants, to_pid};

const GRACE: Duration = Duration::from_secs(1);
/// How long KILL may take, which a process in uninterruptible sleep or a slow sudo uses up.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);
/// A root process can fork between the listing and the kill.
const SUDO_ATTEMPTS: usize = 3;

pub struct Killer {
    /// For its environment, which leads sudo to the askpass.
    launch: Launch,
}

impl Killer {
    pub fn new(launch: Launch) -> Self {
        Self { launch: Launch { program: None, ..launch } }
    }

    /// Returns what survives.
    pub fn kill_tree(&self) -> Vec<u32> {
        // sudo passes TERM on to its command, and a stopped process handles it only once it is continued.
        let tree = descendants();
        signal(&tree, Signal::TERM);
        signal(&tree, Signal::CONT);
        sleep(GRACE);

        kill_what_is_permitted();
        for _ in 0..SUDO_ATTEMPTS {
            let tree = descendants();
            if tree.is_empty() || tree.iter().all(is_permitted) || !self.kill_through_sudo(&tree) {
                break;
            }
        }
        kill_what_is_permitted();
        // Lets the main thread reap the last ones and exit, which says more than an empty list.
        sleep(PAUSE * 10);
        descendants().iter().map(|process| process.pid).collect()
    }

    /// Whether they are gone.
    fn kill_through_sudo(&self, tree: &[Process]) -> bool {
        let Ok(sudo) = launch::find(&self.launch, "sudo".as_ref()) else { return false };
        let mut command = Command::new(sudo);
        command.envs(launch::environment(&self.launch)).current_dir("/");
        command.args(["-A", "/bin/sh", "-c", r#"kill -KILL "$@""#, "sh"]);
        let Ok(sudo) = command.args(tree.iter().map(|process| process.pid.to_string())).spawn() else { return false };
        // The main thread reaps it.
        wait_until(|| !processes::exists(sudo.id()));
        sleep(PAUSE);
        tree.iter().all(|process| Process::read(process.pid).is_none_or(|process| process.dead))
    }
}

pub fn kill_group(leader: u32) {
    if let Some(group) = to_pid(leader) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

fn kill_what_is_permitted() {
    wait_until(|| {
        let tree = descendants();
        signal(&tree, Signal::KILL);
        !tree.iter().any(is_permitted)
    });
}

/// Signals whole groups where it can, since that also reaches a child that is being forked.
fn signal(tree: &[Process], signal: Signal) {
    let own_group = Some(getpgrp());
    let (beside_us, apart): (Vec<&Process>, _) = tree.iter().partition(|process| to_pid(process.group) == own_group);
    let groups: BTreeSet<u32> = apart.iter().map(|process| process.group).collect();
    for group in groups.into_iter().filter_map(to_pid) {
        let _ = kill_process_group(group, signal);
    }
    for pid in beside_us.iter().filter_map(|process| to_pid(process.pid)) {
        let _ = kill_process(pid, signal);
    }
}

fn is_permitted(process: &Process) -> bool {
    to_pid(process.pid).is_some_and(|pid| test_kill_process(pid) != Err(Errno::PERM))
}

fn wait_until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() && began.elapsed() < PATIENCE {
        sleep(PAUSE);
    }
}
