//! The agent loop, against a model that answers at once.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use posel_tests::{Request, Rig, SshLab, Step, eventually, json};

use crate::{
    goals,
    measure::{Times, peak_memory, print_memory, time},
    peers,
};

const STEPS: usize = 50;
const RUNS: usize = 3;

/// With masking and approvals on, and ten secrets to look for.
fn rig() -> Rig {
    let rig = Rig::new();
    let secrets: String = (0..10).map(|n| format!("SECRET_{n}=benchmark-{n}-c41d8e07f2\n")).collect();
    rig.write(rig.profile().join(".env"), secrets);
    rig.model().lenient();
    rig.config(json!({"model": {"context_length": 2_000_000}, "agent": {"max_turns": 2000}}));
    rig
}

fn is_turn(request: &Request) -> bool {
    ["/completions", "/responses"].iter().any(|path| request.path.ends_with(path))
}

/// For each step of one run but the first: from the model's reply until it has read the next request.
/// Step `n` must bring back `marker-n;`.
fn run_steps(rig: &Rig, command: Command, steps: usize, call: fn(usize) -> Step) -> Vec<Duration> {
    let (turn, earlier) = (AtomicUsize::new(0), rig.model().requests().len());
    rig.model().respond(move |request| match is_turn(request).then(|| turn.fetch_add(1, Ordering::Relaxed)) {
        Some(turn) if turn <= steps => call(turn),
        Some(_) => Step::say("done"),
        None => Step::error(404, "not found"),
    });
    time(command, |answer| answer.contains("done"));
    let requests: Vec<_> =
        rig.model().requests().into_iter().skip(earlier).filter(|request| is_turn(request)).collect();
    for n in 0..=steps {
        let (request, marker) = (&requests[n + 1], format!("marker-{n};"));
        assert!(
            memchr::memmem::rfind(&request.bytes, marker.as_bytes()).is_some(),
            "no {marker} in {}",
            request.text()
        );
    }
    requests[1..=steps + 1].windows(2).map(|pair| pair[1].received - *pair[0].answered.get().unwrap()).collect()
}

fn steps(rig: &Rig, command: impl Fn() -> Command, call: fn(usize) -> Step) -> Times {
    (0..RUNS).flat_map(|_| run_steps(rig, command(), STEPS, call)).collect()
}

/// The marker is not in the command, so only its output can bring it back.
fn echo(n: usize) -> String {
    format!("echo marker-{n}\\;")
}

fn terminal(n: usize) -> Step {
    Step::run(&echo(n))
}

pub fn step() {
    let rig = rig();
    let posel = steps(&rig, || rig.command(["run", "go"]), terminal).print("posel: `echo` step");
    steps(&rig, || peers::codex(&rig), |n| Step::call("exec_command", json!({"cmd": echo(n)})))
        .print_against("Codex", &posel, 2.5);
    assert!(rig.model().last().headers.contains_key("upgrade"), "Codex fell back to HTTP");
    steps(&rig, || peers::hermes(&rig), terminal).print_against("Hermes", &posel, 25.0);
}

pub fn ssh_step() {
    let rig = rig();
    let lab = SshLab::new(&rig).unwrap();
    let server = lab.server("web").start();
    let posel =
        steps(&rig, || rig.command(["run", "go", "--on", "web"]), terminal).print("posel: `echo` step over SSH");
    let hermes = || {
        // Its ssh would otherwise add the host's key to this machine's own known_hosts.
        let wrapper = format!("#!/bin/sh\nexec /usr/bin/ssh -F {} \"$@\"\n", lab.path("config").display());
        let wrapper = rig.write(rig.root().join("bin/ssh"), wrapper);
        std::fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let mut hermes = peers::hermes(&rig);
        hermes.env("PATH", format!("{}:/usr/bin:/bin", wrapper.parent().unwrap().display()));
        hermes.envs([("TERMINAL_ENV", "ssh"), ("TERMINAL_SSH_HOST", "web"), ("TERMINAL_SSH_USER", SshLab::USER)]);
        hermes.env("TERMINAL_SSH_PORT", server.address().port().to_string());
        hermes
    };
    steps(&rig, hermes, terminal).print_against("Hermes", &posel, 25.0);
}

pub fn read_step() {
    let rig = rig();
    for n in 0..=STEPS {
        rig.write(format!("file-{n}.txt"), format!("marker-{n};\n{}", "a line of some thirty letters\n".repeat(34)));
    }
    let read = |n| Step::call("read_file", json!({"path": format!("file-{n}.txt")}));
    let posel = steps(&rig, || rig.command(["run", "go"]), read).print("posel: `read_file` step, 1 KB");
    steps(&rig, || peers::hermes(&rig), read).print_against("Hermes", &posel, 50.0);
}

pub fn long_session() {
    let rig = rig();
    let times = run_steps(&rig, rig.command(["run", "go"]), 2000 - 2, terminal);
    for from in [0, 950, 1900] {
        let request = rig.model().requests()[from + STEPS].bytes.len() / 1000;
        let name = format!("posel: steps {}-{}, {request} KB a request", from + 1, from + STEPS);
        times[from..from + STEPS].iter().copied().collect::<Times>().print(&name);
    }
    Times::of(5, || time(rig.command(["run", "--continue"]), |answer| answer.contains("done")))
        .print("posel: resuming it");
}

pub fn start() {
    let rig = Arc::new(rig());
    rig.model().respond(|request| if is_turn(request) { Step::say("done") } else { Step::error(404, "not found") });
    let run =
        |runs, command: &dyn Fn() -> Command| Times::of(runs, || time(command(), |answer| answer.contains("done")));
    let posel = run(50, &|| rig.command(["run", "go"])).print("posel: a run with no tool call");
    Times::of(50, || time(rig.command(["exec", "--", "echo hi"]), |out| out == "hi\n"))
        .print("posel: `exec -- echo hi`");
    run(15, &|| peers::codex(&rig)).print_against("Codex", &posel, 2.5);
    run(3, &|| peers::hermes(&rig)).print_beside("Hermes", &posel);

    // Read while the agent waits for its reply. Posel's figure includes the worker that `exec` left, once idle.
    eventually("the worker to rest", || rig.processes_with(" supervise").is_empty());
    let agents =
        [("posel", rig.command(["run", "go"])), ("Codex", peers::codex(&rig)), ("Hermes", peers::hermes(&rig))];
    let [posel, codex, hermes] = agents.map(|(name, command)| {
        let (peak, watched) = (Arc::new(AtomicU64::new(0)), Arc::downgrade(&rig));
        let (seen, others) = (peak.clone(), if name == "posel" { 0 } else { peak_memory(&rig) });
        rig.model().respond(move |_| {
            seen.fetch_max(peak_memory(&watched.upgrade().unwrap()) - others, Ordering::Relaxed);
            Step::say("done")
        });
        time(command, |answer| answer.contains("done"));
        print_memory(&format!("{name}: peak memory"), peak.load(Ordering::Relaxed))
    });
    goals::require("peak memory, against the smaller peer", codex.min(hermes) / posel, 3.0);
}
