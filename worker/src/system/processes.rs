//! The process table, as `/proc` shows it.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    /// It has ended, and only waits to be reaped.
    pub dead: bool,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(pid, &read_text(pid, "stat")?)
    }

    fn parse(pid: u32, stat: &str) -> Option<Self> {
        // The name comes before these fields, and may hold spaces and brackets.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
        // A process whose first thread has ended looks like a zombie while its other threads run.
        let dead = fields.first() == Some(&"Z") && number(17)? <= 1;
        Some(Self { pid, parent: number(1)?, group: number(2)?, session: number(3)?, dead })
    }
}

/// The living descendants of this process.
pub fn descendants() -> Vec<Process> {
    let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = Vec::new();
    let mut parents = vec![std::process::id()];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            parents.push(child.pid);
            found.extend((!child.dead).then_some(child));
        }
    }
    found
}

/// The ids of the processes above this one, and of their sessions' leaders, which are known even when hidden.
pub fn lineage(pid: u32) -> Vec<u32> {
    const DEEPEST: usize = 1024;
    let chain = std::iter::successors(Process::read(pid), |process| Process::read(process.parent));
    chain.take(DEEPEST).flat_map(|process| [process.parent, process.session]).collect()
}

pub fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

pub fn exists(pid: u32) -> bool {
    to_pid(pid).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// The `status` file of a process.
pub struct Status(String);

impl Status {
    pub fn read(pid: impl Display) -> Option<Self> {
        read_text(pid, "status").map(Self)
    }

    pub fn name(&self) -> Option<&str> {
        self.field("Name")
    }

    /// Whether any of its user ids is root's.
    pub fn holds_root(&self) -> bool {
        self.field("Uid").is_some_and(|ids| ids.split_whitespace().any(|id| id == "0"))
    }

    /// How many process namespaces it is in, counting from the one that `/proc` shows.
    pub fn namespace_depth(&self) -> usize {
        self.field("NSpid").map_or(1, |ids| ids.split_whitespace().count())
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }
}

fn read_text(pid: impl Display, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat = "7 (a) Z 1 1 (b) S 5 6 4 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 9";
        assert_eq!(Process::parse(7, stat), Some(Process { pid: 7, parent: 5, group: 6, session: 4, dead: false }));
    }

    #[test]
    fn a_zombie_with_running_threads_is_alive() {
        let dead = |threads| Process::parse(7, &format!("7 (a) Z 5 6 4 0 -1 0 1 0 0 0 0 0 0 0 20 0 {threads} 0 9"));
        assert!(dead(1).unwrap().dead);
        assert!(!dead(3).unwrap().dead);
    }
}
