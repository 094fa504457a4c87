//! Ways to run this binary again that still work after its file was deleted or replaced.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};

pub const PATH: &str = "/proc/self/exe";

pub fn command(mode: &str) -> Command {
    let mut command = Command::new(PATH);
    command.arg0("posel-worker").arg(mode);
    command
}

/// Names this process for `ps` and `top`, which would show "exe".
pub fn set_process_name(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

/// A path by which this user's other processes can run the binary, for as long as this process lives.
pub fn shared_path() -> String {
    format!("/proc/{}/exe", std::process::id())
}

pub fn is_shared_path(path: &OsStr) -> bool {
    let pid = path.to_str().and_then(|path| path.strip_prefix("/proc/")?.strip_suffix("/exe"));
    pid.is_some_and(|pid| pid.parse::<u32>().is_ok())
}

/// A path by which root can run the binary. Root may be unable to read an NFS home, and in a container it is
/// not allowed into another user's `/proc` entries.
pub fn path_for_root() -> PathBuf {
    let reaches_proc = capability_is_in_bounding_set(CapabilitySet::SYS_PTRACE).unwrap_or(false);
    fs::read_link(PATH).ok().filter(|file| !reaches_proc && file.exists()).unwrap_or_else(|| shared_path().into())
}

pub fn is_run_by(pid: u32) -> bool {
    let file = |path: &str| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    file(PATH).is_some_and(|own| Some(own) == file(&format!("/proc/{pid}/exe")))
}
