//! Moving and searching a lot of bytes.

use std::time::Duration;

use posel_tests::{Relay, Rig, SshLab, Step, json, process};

use crate::{
    measure::{Times, peak_memory, print_memory, shell, time},
    peers::Masters,
};

const GIB: u64 = 1 << 30;
const MIB: u64 = 1 << 20;

/// How long `runner` takes to deliver so many bytes from a command.
fn drain(rig: &Rig, runner: &str, bytes: u64) -> Duration {
    time(shell(rig, &format!("{runner} 'head -c {bytes} /dev/zero' | wc -c")), |count| {
        count.trim() == bytes.to_string()
    })
}

pub fn local_output() {
    let rig = Rig::new();
    rig.model();
    let _serve = rig.serve();
    for bytes in [MIB, 100 * MIB, GIB] {
        Times::of(3, || drain(&rig, "$0 exec --", bytes)).print(&format!("posel: {} MiB through `exec`", bytes / MIB));
        print_memory("posel: peak memory, with the worker", peak_memory(&rig));
    }
    for bytes in [100 * MIB, GIB, 4 * GIB] {
        let run = || {
            rig.script([Step::run(&format!("yes a line of a log | head -c {bytes}")), Step::say("done")]);
            time(rig.command(["run", "go"]), |_| rig.model().last().last_result()["total_bytes"] == bytes)
        };
        Times::of(3, run).print(&format!("posel: {} MiB in an agent's step", bytes / MIB));
        print_memory("posel: peak memory, with the worker", peak_memory(&rig));
    }
}

pub fn ssh_output() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let _server = lab.server("web").start();
    let serve = rig.serve();
    let posel = Times::of(3, || drain(&rig, "$0 exec --on web --", GIB)).print("posel: 1 GiB of output over SSH");
    print_memory("posel: the controller's peak memory", process::peak_rss(serve.pid()));
    Times::of(3, || drain(&rig, &format!("ssh -F {} web", lab.path("config").display()), GIB))
        .print_beside("ssh", &posel);
}

pub fn copy() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let server = lab.server("web").config("Subsystem sftp internal-sftp").start();
    time(shell(&rig, &format!("head -c {GIB} /dev/urandom > large")), |_| true);
    (0..10_000).for_each(|n| drop(rig.write(format!("small/{}/{n}", n % 100), format!("file {n}\n").repeat(100))));
    let (scp, home) = (format!("scp -r -F {}", lab.path("config").display()), server.home().display().to_string());
    for (source, name) in [("large", "1 GiB"), ("small", "10,000 small files")] {
        let copy = |program: &str| {
            let elapsed = time(shell(&rig, &format!("{program} {source} web:copy")), |_| true);
            time(shell(&rig, &format!("diff -r {source} {home}/copy && rm -r {home}/copy && sync")), |_| true);
            elapsed
        };
        let posel = Times::of(3, || copy("$0 cp")).print(&format!("posel: `cp` of {name}"));
        Times::of(3, || copy(&scp)).print_beside("scp", &posel);
    }
}

pub fn delayed_link() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let server = lab.server("web").start();
    let relay = Relay::delayed(server.address(), Duration::from_millis(50));
    lab.configure(&relay.route("web", &server));
    let (_serve, masters) = (rig.serve(), Masters::new(&rig, &lab));
    let ssh = format!("ssh {} web", masters.options);
    for (bytes, name) in [(3, "a warm command"), (100 * MIB, "100 MiB of output")] {
        let posel =
            Times::of(5, || drain(&rig, "$0 exec --on web --", bytes)).print(&format!("posel: {name}, 50 ms away"));
        Times::of(5, || drain(&rig, &ssh, bytes)).print_beside("ssh with ControlMaster", &posel);
    }
}

/// In the sources of Posel's dependencies.
pub fn search_files() {
    let rig = Rig::new();
    let _serve = rig.serve();
    let tree = std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), Into::into);
    let tree = tree.join("registry/src");
    for pattern in ["SO_PEERCRED", r"fn \w+_timeout\("] {
        let ripgrep = || {
            let mut command = rig.program("rg");
            command.args(["--line-number", pattern]).arg(&tree);
            command
        };
        let mut lines = 0;
        time(ripgrep(), |found| {
            lines = found.lines().count();
            lines > 0
        });
        let arguments = json!({"pattern": pattern, "path": tree, "limit": 2000}).to_string();
        let search = || rig.command(["tools", "call", "search_files", &arguments]);
        let all_found =
            |result: &str| serde_json::from_str::<serde_json::Value>(result).unwrap()["total_count"] == lines;
        let posel = Times::of(10, || time(search(), all_found)).print(&format!("posel: `{pattern}`, {lines} lines"));
        Times::of(10, || time(ripgrep(), |found| found.lines().count() == lines)).print_beside("ripgrep", &posel);
    }
}
