//! Looking at this machine's processes, and signalling them by id.

use std::fs;
use std::path::Path;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

/// It is no error if the process has ended.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal);
}

/// A zombie is not alive.
pub fn is_alive(pid: u32) -> bool {
    status_field(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// Resident memory, in bytes.
pub fn rss(pid: u32) -> u64 {
    memory(pid, "VmRSS")
}

/// The most that has been resident so far, in bytes.
pub fn peak_rss(pid: u32) -> u64 {
    memory(pid, "VmHWM")
}

/// What all its threads have used so far, to a hundredth of a second.
pub fn cpu_time(pid: u32) -> std::time::Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks =
        stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap());
    std::time::Duration::from_millis(10 * ticks.sum::<u64>())
}

/// The arguments, joined with spaces; empty once the process has ended.
pub fn command_line(pid: u32) -> String {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&arguments).trim_end_matches('\0').replace('\0', " ")
}

fn memory(pid: u32, field: &str) -> u64 {
    let kilobytes = status_field(pid, field).unwrap_or_else(|| panic!("process {pid} has ended"));
    kilobytes.trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}

fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// The processes that a rig started, however they have detached since: those that run a program in its
/// directory or inherited a variable that points into it.
pub(crate) fn started_in(root: &Path) -> Vec<u32> {
    let mark = format!("={}/", root.display());
    let belongs = |pid: &u32| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| program.starts_with(root))
            || fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| String::from_utf8_lossy(&all).contains(&mark))
    };
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(belongs).collect()
}
