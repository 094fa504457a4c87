//! The accounts that real hosts have, and installing the worker in them.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use posel_tests::{Sshd, json, skip};

use super::{exec, reach, refused};

const CACHE: &str = ".cache/posel-bin-tester";
const WORKER_PATH: &str = "readlink /proc/$PPID/exe";

fn cached_files(sshd: &Sshd) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(sshd.home().join(CACHE)).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

fn works_with_login_shell(shell: &str) {
    lab!(rig, lab);
    if !Path::new(shell).exists() {
        return skip(&format!("no {shell}"));
    }
    let sshd = lab.server("host").shell(shell).start();
    assert_eq!(exec(&rig, "host", r#"x=1; echo "${x:-0}""#).ok().stdout, "1\n");

    let content = "it's \"quoted\" \\n \\\\ $HOME `id` !!\n";
    rig.call("write_file", json!({"on": "host", "path": "odd.txt", "content": content}));
    assert_eq!(rig.read(sshd.home().join("odd.txt")), content);
}

#[test]
fn the_login_shell_may_be_fish() {
    works_with_login_shell("/usr/bin/fish");
}

#[test]
fn the_login_shell_may_be_zsh() {
    works_with_login_shell("/usr/bin/zsh");
}

#[test]
fn the_login_shell_may_be_tcsh() {
    works_with_login_shell("/usr/bin/tcsh");
}

#[test]
fn a_start_up_file_may_print_and_read() {
    lab!(rig, lab);
    let sshd = lab.server("host").start();
    rig.write(sshd.home().join(".bashrc"), "echo Welcome; echo warning >&2; printf 'Press Enter: '; read a; read b\n");
    // First with the upload, then from the cache.
    reach(&rig, "host");
    reach(&rig, "host");
}

#[test]
fn busybox_without_gzip_or_sha256sum_is_enough() {
    lab!(rig, lab);
    let only_busybox = r#"
        mkdir /run/bin; cp /bin/busybox /run/bin
        for applet in sh ls id uname mkdir chmod rm head cat wc ln; do ln -s busybox /run/bin/$applet; done
        mount --bind /run/bin /usr/bin"#;
    let _sshd = lab.server("host").shell("/bin/sh").setup(only_busybox).start();
    assert_eq!(exec(&rig, "host", "command -v bash || echo no bash").ok().stdout, "no bash\n");
}

#[test]
fn a_missing_shell_is_reported_with_the_remote_stderr() {
    lab!(rig, lab);
    let _sshd = lab.server("host").config("SetEnv PATH=/nowhere").start();
    refused(&rig, "host").says("did not run `sh`").says("sh: not found");
}

#[test]
fn another_system_or_architecture_is_named() {
    lab!(rig, lab);
    let pretend = |system: &str, machine: &str| {
        format!(
            "mount -t tmpfs tmpfs /proc/sys/kernel; cd /proc/sys/kernel; echo {system} >ostype; echo {machine} >arch"
        )
    };
    let _bsd = lab.server("bsd").setup(&pretend("FreeBSD", "amd64")).start();
    let _mainframe = lab.server("mainframe").setup(&pretend("Linux", "s390x")).start();
    refused(&rig, "bsd").says("only on Linux").says("FreeBSD");
    refused(&rig, "mainframe").says("posel-worker-linux-s390x");
}

#[test]
fn the_worker_goes_wherever_there_is_room_to_run_it() {
    lab!(rig, lab);
    let small = |directory| format!("mount -t tmpfs -o size=64k tmpfs {directory}\n");
    let full = |directory| format!("{}head -c 65536 /dev/zero >{directory}/fill\n", small(directory));
    for (alias, setup, place) in [
        ("read-only", "mount -t tmpfs -o ro tmpfs $HOME".to_owned(), "/var/tmp/"),
        ("noexec", "mount -t tmpfs -o noexec tmpfs $HOME; mount -o remount,noexec /var/tmp".to_owned(), "/tmp/"),
        ("full", small("$HOME") + &full("/var/tmp") + "mount -o remount,size=64k /tmp", "/dev/shm/"),
    ] {
        let _sshd = lab.server(alias).setup(&setup).start();
        exec(&rig, alias, WORKER_PATH).ok().prints(&format!("{place}posel-bin-tester/worker-"));
    }
}

#[test]
fn with_nowhere_to_run_the_worker_each_place_is_explained() {
    lab!(rig, lab);
    let setup =
        "mount -t tmpfs -o ro tmpfs $HOME; for d in /tmp /var/tmp /dev/shm; do mount -o remount,noexec $d; done";
    let _sshd = lab.server("host").setup(setup).start();
    refused(&rig, "host").says("/dev/shm: programs may not run from here").says("no directory can hold the worker");
}

#[test]
fn hosts_that_share_a_home_install_one_worker_and_prune_old_ones() {
    lab!(rig, lab);
    let old_builds = r#"
        cache=$HOME/.cache/posel-bin-tester; mkdir -p -m 700 $cache
        for year in 2001 2002 2003 2004; do touch -d $year-01-01 $cache/worker-z$year; done
        chown -R tester $HOME"#;
    let sshd = lab.server("web").hosts(16).setup(old_builds).start();
    exec(&rig, "web*", "true").ok();

    let files = cached_files(&sshd);
    assert_eq!(files[1..], ["worker-z2003", "worker-z2004"].map(|name| sshd.home().join(CACHE).join(name)));
    let installed = || fs::metadata(&files[0]).map(|file| (file.ino(), file.mtime(), file.mtime_nsec())).unwrap();
    let first = installed();
    exec(&rig, "web*", "true").ok();
    assert_eq!(installed(), first);
}

#[test]
fn a_damaged_worker_is_replaced() {
    lab!(rig, lab);
    let sshd = lab.server("web").hosts(2).start();
    reach(&rig, "web1");
    let worker = cached_files(&sshd).remove(0);
    let whole = fs::read(&worker).unwrap();
    fs::remove_file(&worker).unwrap();
    fs::set_permissions(rig.write(&worker, &whole[..5000]), fs::Permissions::from_mode(0o755)).unwrap();

    reach(&rig, "web2");
    assert!(fs::read(&worker).unwrap() == whole);
}

#[test]
fn a_cache_that_others_could_write_to_is_not_used() {
    lab!(rig, lab);
    let sshd = lab.server("web").hosts(2).start();
    exec(&rig, "web1", WORKER_PATH).ok().prints(CACHE);
    fs::set_permissions(sshd.home().join(CACHE), fs::Permissions::from_mode(0o777)).unwrap();
    exec(&rig, "web2", WORKER_PATH).ok().prints("/var/tmp/");
}

#[test]
fn sent_variables_reach_commands_and_the_umask_is_the_accounts() {
    lab!(rig, lab);
    let sshd = lab.server("host").config("AcceptEnv APP_*").start();
    rig.write(sshd.home().join(".bashrc"), "umask 027\n");
    lab.configure("Host host\nSendEnv APP_S*\nSetEnv APP_FIXED=\"a b\"");
    rig.env("APP_SENT", "yes").env("APP_KEPT", "no");
    assert_eq!(exec(&rig, "host", "echo $APP_SENT,$APP_FIXED,$APP_KEPT; umask").ok().stdout, "yes,a b,\n0027\n");
}
