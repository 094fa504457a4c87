//! Changing files that cannot simply be renamed over, as a user without privileges, and on a full disk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use posel_tests::{Rig, assert_contains, docker, json};

use crate::files::replace;

/// A container in which root has run `setup`, and whose target is user 1000. `/small` holds 64 KiB.
fn container(setup: &str) -> Option<Rig> {
    let image = docker::busybox()?;
    let rig = docker::rig();
    let mounted = rig.write("mounted", "old\n");
    fs::set_permissions(&mounted, Permissions::from_mode(0o666)).unwrap();
    let volume = format!("--volume={}:/open/mounted", mounted.display());
    let id = docker::start(&rig, ["--tmpfs=/small:size=64k,mode=1777", &volume, image, "sleep", "600"]);
    docker::cli(["exec", &id, "sh", "-ec", &format!("mkdir -p /tmp; chmod 777 /tmp /open; cd /open; {setup}")]).ok();
    rig.config(
        json!({"terminal": {"backend": "docker", "docker_container": id, "docker_user": "1000:1000", "cwd": "/open"}}),
    );
    Some(rig)
}

#[test]
fn a_file_that_a_rename_would_harm_is_rewritten_in_place() {
    let setup = "mkdir closed; echo old | tee foreign > closed/file; chmod 666 foreign closed/file; chmod 555 closed";
    let Some(rig) = container(setup) else { return };
    let state = || rig.sh("ls -AR; stat -c '%n %i %a %u %g' foreign mounted closed/file");
    let before = state();
    for path in ["foreign", "mounted", "closed/file"] {
        let result = rig.call("patch", replace(path, "old", "newer"));
        assert_eq!((&result["success"], result.get("notes")), (&json!(true), None), "{result}");
        assert_eq!(rig.sh(&format!("cat {path}")), "newer\n");
    }
    assert_eq!((state(), rig.read("mounted")), (before, "newer\n".into()));
}

#[test]
fn what_may_not_be_written_is_refused_and_what_cannot_be_kept_is_said() {
    let setup = "echo old | tee locked roots > setgid; chown 1000 locked; chmod 444 locked; chmod 2776 setgid";
    let Some(rig) = container(setup) else { return };
    for path in ["locked", "roots"] {
        let result = rig.call("write_file", json!({"path": path, "content": "new"}));
        assert_contains(&result["error"], &format!("cannot write /open/{path}: Permission denied"));
    }
    assert_contains(&rig.call("patch", replace("setgid", "old", "new"))["notes"], "the mode 2776");
    assert_eq!(rig.sh("cat locked roots setgid"), "old\nold\nnew\n");
}

#[test]
fn a_full_disk_leaves_the_original_and_no_stray_file() {
    let Some(rig) = container("cd /small; echo old | tee single > linked; ln linked twin; chown 1000:1000 *") else {
        return;
    };
    // The second fits once, as a draft, but not again in the file itself.
    for (path, size) in [("/small/single", 100 << 10), ("/small/linked", 40 << 10)] {
        let content = "x".repeat(size);
        assert_contains(&rig.call("write_file", json!({"path": path, "content": content}))["error"], "No space left");
        rig.write("upload", content);
        let target = rig.sh("printf %s \"$POSEL_TARGET\"");
        rig.posel(["cp", "upload", &format!("{target}:{path}")]).exits(1).says("No space left");
    }
    assert_eq!(rig.sh("ls -A /small; cat /small/*"), "linked\nsingle\ntwin\nold\nold\nold\n");
}
