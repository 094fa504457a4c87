//! Each way to install Posel gives one that works away from the checkout. `tests/install` also runs the ignored tests.

use std::path::{Path, PathBuf};
use std::time::Duration;

use posel_tests::{Launch, Rig, SshLab, Step, assert_contains, docker, json, repository};

const BUILD_DEADLINE: Duration = Duration::from_secs(3600);

/// Has the `posel` under `prefix` run an agent's task here, on an SSH host and in a busybox container.
fn assert_works(rig: &Rig, prefix: &Path) {
    let (Some(lab), Some(image)) = (SshLab::new(rig), docker::busybox()) else { return };
    let _sshd = lab.server("remote").start();
    rig.config(json!({"targets": {"remote": {"backend": "ssh"}, "box": {"backend": "docker", "docker_image": image}}}));
    let model = rig.script([Step::run("echo \"hello from $POSEL_TARGET\""), Step::say("All three answered.")]);

    let mut posel = rig.program(prefix.join("bin/posel"));
    posel.env_remove("POSEL_WORKERS").args(["run", "--on", "local,remote,box", "greet me"]);
    posel.run().ok().prints("All three answered.");
    for target in ["local", "remote", "box"] {
        assert_contains(model.last().text(), &format!("hello from {target}"));
    }
}

/// The directory of the release's packages, or else of ones made from the `posel` under test.
fn packages(rig: &Rig) -> PathBuf {
    std::env::var_os("POSEL_DIST").map(PathBuf::from).unwrap_or_else(|| {
        let mut package = rig.program(repository().join("deploy/package"));
        package.env("COMPRESSION", "1").arg(rig.binary()).arg("dist").start().wait_within(BUILD_DEADLINE).ok();
        rig.work().join("dist")
    })
}

/// Unpacks the archive as the manual says, and gives the prefix.
fn unpack_archive(rig: &Rig, packages: &Path) -> PathBuf {
    let prefix = rig.home().join("my tools");
    let script = r#"mkdir "$2" && tar -xzf "$1"/posel-*.tar.gz --strip-components 1 -C "$2""#;
    rig.program("sh").args(["-c", script, "sh"]).args([packages, &prefix]).run().ok();
    prefix
}

#[test]
fn the_archive_and_the_deb_hold_a_working_posel_and_its_manual() {
    let Some(image) = docker::debian() else { return };
    let rig = docker::rig();
    let packages = packages(&rig);
    rig.program("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&packages).run().ok();

    let prefix = unpack_archive(&rig, &packages);
    assert_works(&rig, &prefix);
    rig.program("zcat").arg(prefix.join("share/man/man1/posel-exec.1.gz")).run().ok().prints(r"\-\-canary");
    assert_contains(rig.read(prefix.join("share/bash-completion/completions/posel")), "--max-fail");
    assert_contains(rig.read(prefix.join("share/doc/posel/LICENSE")), "Apache License");

    let container =
        docker::start(&rig, ["--volume", &format!("{}:/dist:ro", packages.display()), image, "sleep", "1h"]);
    let script = "dpkg --install /dist/posel_*.deb && posel exec -- 'echo $((6 * 7))'";
    docker::cli(["exec", &container, "sh", "-c", script]).ok().prints("\n42\n");
    let installed = docker::rig();
    installed.write("bin/posel", "");
    docker::cli(["cp", &format!("{container}:/usr/bin/posel"), &installed.work().join("bin").to_string_lossy()]).ok();
    assert_works(&installed, &installed.work());
}

#[test]
#[ignore = "a build from nothing: tests/install runs it"]
fn cargo_install_from_a_git_url_needs_only_rust_and_a_c_compiler() {
    let rig = docker::rig();
    let prefix = rig.home().join(".cargo");
    let mut cargo = std::process::Command::new("cargo");
    cargo.args(["install", "--locked", "--git", &format!("file://{}", repository().display()), "posel", "--root"]);
    cargo.arg(&prefix).current_dir(rig.work()).env_remove("POSEL_WORKERS").env("PROTOC", "/bin/false");
    // Optimising would take three times as long, and the packages show that it works.
    cargo.arg("--debug");
    cargo.start().wait_within(BUILD_DEADLINE).ok();
    assert_works(&rig, &prefix);
}

/// Runs an SSH session's command as on an arm64 machine. QEMU is registered in a namespace, and not for the machine.
const AS_ARM64: &str = r#"#!/bin/sh
exec unshare --map-root-user --mount sh -ec '
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s ":arm64:M:18:\\xb7\\x00::$0:PF" >/proc/sys/fs/binfmt_misc/register
echo aarch64 >"$HOME/arch"
mount --bind "$HOME/arch" /proc/sys/kernel/arch
exec sh -c "$SSH_ORIGINAL_COMMAND"' "$1"
"#;

#[test]
#[ignore = "it needs the release's arm64 worker: tests/install runs it"]
fn one_command_of_a_release_covers_x86_64_and_arm64_hosts() {
    let rig = Rig::new();
    let Some(lab) = SshLab::new(&rig) else { return };
    let wrapper = lab.write("as-arm64", AS_ARM64);
    // The servers see little of this machine but the rig.
    let qemu = lab.path("qemu");
    rig.program("sh").args(["-c", r#"cp "$(command -v qemu-aarch64)" "$0""#]).arg(&qemu).run().ok();
    let _intel = lab.server("intel").start();
    let _arm = lab.server("arm").config(&format!("ForceCommand sh {} {}", wrapper.display(), qemu.display())).start();

    let mut posel = rig.program(unpack_archive(&rig, &packages(&rig)).join("bin/posel"));
    // Bytes 18 and 19 of an ELF file name its machine.
    let machine = "od -An -j18 -N2 -tu2 ~/.cache/posel-bin-*/worker-*";
    let mut lines = posel
        .env_remove("POSEL_WORKERS")
        .args(["exec", "--json", "--on", "arm,intel", "--", machine])
        .run()
        .ok()
        .lines();
    lines.sort_by_key(|line| line["target"].to_string());
    let machines: Vec<_> = lines.iter().map(|line| line["stdout"].as_str().unwrap().trim()).collect();
    assert_eq!(machines, ["183", "62"]);
}
