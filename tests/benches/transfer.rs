//! Moving and searching a lot of bytes.

use std::time::Duration;

use posel_tests::{Relay, Rig, SshLab, Step, json};

use crate::{
    goals,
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

/// Measures a quarter of a GiB, then a whole one, which may take a quarter more memory at most.
fn with_flat_memory(rig: &Rig, work: &str, measure: impl Fn(u64) -> Times) -> Times {
    let [(_, less), (times, more)] = [GIB / 4, GIB].map(|bytes| {
        let times = measure(bytes).print(&format!("posel: {work}, {} MiB", bytes / MIB));
        (times, print_memory("posel: peak memory, with the worker", peak_memory(rig)))
    });
    goals::require(&format!("{work}: memory for 1024 MiB, against that for 256"), less / more, 0.8);
    times
}

pub fn local_output() {
    let rig = Rig::new();
    rig.model();
    let _serve = rig.serve();
    for bytes in [MIB, 100 * MIB, GIB] {
        Times::of(3, || drain(&rig, "$0 exec --", bytes)).print(&format!("posel: {} MiB through `exec`", bytes / MIB));
        print_memory("posel: peak memory, with the worker", peak_memory(&rig));
    }
    for bytes in [100 * MIB, GIB] {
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
    let _serve = rig.serve();
    let output = |bytes| Times::of(3, || drain(&rig, "$0 exec --on web --", bytes));
    let posel = with_flat_memory(&rig, "output over SSH", output);
    Times::of(3, || drain(&rig, &format!("ssh -F {} web", lab.path("config").display()), GIB))
        .print_against("ssh", &posel, 1.0);
}

pub fn copy() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let server = lab.server("web").config("Subsystem sftp internal-sftp").start();
    let _serve = rig.serve();
    let (scp, home) = (format!("scp -r -F {}", lab.path("config").display()), server.home().display().to_string());
    let copy = |program: &str, source: &str| {
        Times::of(3, || {
            let elapsed = time(shell(&rig, &format!("{program} {source} web:copy")), |_| true);
            time(shell(&rig, &format!("diff -r {source} {home}/copy && rm -r {home}/copy && sync")), |_| true);
            elapsed
        })
    };
    let posel = with_flat_memory(&rig, "`cp`", |bytes| {
        time(shell(&rig, &format!("head -c {bytes} /dev/urandom > large && sync")), |_| true);
        copy("$0 cp", "large")
    });
    copy(&scp, "large").print_against("scp", &posel, 1.0);
    (0..10_000).for_each(|n| drop(rig.write(format!("small/{}/{n}", n % 100), format!("file {n}\n").repeat(100))));
    let posel = copy("$0 cp", "small").print("posel: `cp` of 10,000 small files");
    copy(&scp, "small").print_beside("scp", &posel);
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
        Times::of(10, || time(ripgrep(), |found| found.lines().count() == lines)).print_against(
            "ripgrep",
            &posel,
            1.0 / 1.2,
        );
    }
}
