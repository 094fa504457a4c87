//! Images that need no registry. The engine keeps them between runs: raise a tag when its recipe changes.

use std::fs::File;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use super::cli;
use crate::{Launch, skip};

pub(super) const BUILD_DEADLINE: Duration = Duration::from_secs(900);

/// Each recipe fills the current directory.
pub(super) const BUSYBOX_RECIPE: &str = "
    mkdir bin; cp /bin/busybox bin/
    for applet in $(bin/busybox --list | grep -vx busybox); do ln -s busybox \"bin/$applet\"; done";
const DEBIAN_RECIPE: &str = "
    nice debootstrap --variant=minbase --include=acl,attr,git,openssh-server,procps,sudo bookworm .
    rm -rf var/cache/apt/archives/*.deb var/lib/apt/lists/* usr/share/doc usr/share/locale";

/// Nothing but `/bin`: no bash, no users, no `/tmp`. `None`, after a `skip`, where this machine cannot have it.
pub fn busybox() -> Option<&'static str> {
    static IMAGE: OnceLock<Result<&str, &str>> = OnceLock::new();
    IMAGE.get_or_init(|| obtain("posel-test-busybox:1", BUSYBOX_RECIPE, false)).map_err(skip).ok()
}

/// Debian 12 with bash, git, ps, sshd and sudo. `None`, after a `skip`, where this machine cannot have it.
pub fn debian() -> Option<&'static str> {
    static IMAGE: OnceLock<Result<&str, &str>> = OnceLock::new();
    IMAGE.get_or_init(|| obtain("posel-test-debian:1", DEBIAN_RECIPE, true)).map_err(skip).ok()
}

fn obtain(name: &'static str, recipe: &str, needs_root: bool) -> Result<&'static str, &'static str> {
    if !Command::new("docker").arg("version").output().is_ok_and(|output| output.status.success()) {
        return Err("no Docker engine answers");
    }
    // Several test processes may want it at once.
    let lock = File::create(crate::binary::POSEL.with_file_name(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    if cli(["image", "inspect", name]).code() == 0 {
        return Ok(name);
    }
    if needs_root && !rustix::process::geteuid().is_root() {
        return Err("only root can build the Debian image");
    }
    let root = tempfile::tempdir().unwrap();
    let script = format!("chmod 755 .\n{recipe}\ntar -c . | docker import - {name}");
    let mut build = Command::new("bash");
    build.args(["-eo", "pipefail", "-c", &script]).current_dir(root.path()).start().wait_within(BUILD_DEADLINE).ok();
    Ok(name)
}
