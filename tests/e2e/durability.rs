//! Controllers and workers are killed; nothing is lost, and nothing runs twice.

use std::time::Duration;

use posel_store::{Lease, Store, Write};
use posel_tests::{Launch, Rig, Running, Signal, Step, assert_contains, eventually, json, process};

/// Notes that it began, and ends when the file `go` appears.
const GATED: &str = "echo began >> log; until [ -e go ]; do sleep 0.02; done; echo result$((6 * 7)); exit 3";

/// A run whose gated command is in flight.
fn run_in_flight(rig: &Rig) -> Running {
    rig.model().script_by_turn([Step::run(GATED), Step::run("echo after >> log"), Step::say("done")]);
    let run = rig.spawn(["run", "--json", "--yes", "go"]);
    run.session();
    run.until("the command", || rig.exists("log").then_some(()));
    run
}

fn kill_all(rig: &Rig) {
    eventually("the end of the worker and its commands", || {
        let pids = rig.processes();
        pids.iter().for_each(|pid| process::signal(*pid, Signal::KILL));
        pids.is_empty()
    });
}

#[test]
fn a_command_in_flight_is_reattached() {
    for ends_meanwhile in [false, true] {
        let rig = Rig::new();
        let session = run_in_flight(&rig).kill().session();
        assert_eq!(rig.posel(["sessions", "list", "--json"]).json()[0]["status"], "interrupted");
        if ends_meanwhile {
            rig.write("go", "");
            eventually("the command's end", || rig.processes_with("echo began").is_empty());
        }
        let resumed = rig.spawn(["run", "--json", "--resume", &session]);
        resumed.session();
        rig.write("go", "");
        assert_eq!(resumed.wait().ok().end()["answer"], "done");
        let result = &rig.model().last().results()[0];
        assert_contains(result, "result42");
        assert_eq!(result["exit_code"], 3);
        assert_eq!(rig.read("log"), "began\nafter\n");
    }
}

#[test]
fn after_a_worker_restart_the_outcome_is_unknown_and_the_command_is_not_repeated() {
    for new_worker_first in [false, true] {
        let rig = Rig::new();
        let session = run_in_flight(&rig).kill().session();
        kill_all(&rig);
        rig.write("go", "");
        if new_worker_first {
            rig.sh("true");
        }
        rig.posel(["run", "--resume", &session]).ok();
        assert_contains(&rig.model().last().results()[0], "unknown");
        assert_eq!(rig.read("log"), "began\nafter\n");
    }
}

#[test]
fn a_worker_that_dies_under_a_live_run_is_replaced() {
    let rig = Rig::new();
    let run = run_in_flight(&rig);
    for pid in rig.processes().into_iter().filter(|pid| *pid != run.pid()) {
        process::signal(pid, Signal::KILL);
    }
    run.wait().ok();
    assert_contains(&rig.model().last().results()[0], "unknown");
    assert_eq!(rig.read("log"), "began\nafter\n");
}

#[test]
fn directory_exports_and_jobs_survive() {
    let rig = Rig::new();
    let job = "echo $$ >> ../pids; until [ -e ../go ]; do sleep 0.02; done; echo job$((1 + 1)); exit 5";
    let model = rig.script([
        Step::run("mkdir sub; cd sub; export COLOUR='dark blue'"),
        Step::call("terminal", json!({"command": job, "background": true})),
        Step::say("").stall(),
        Step::run("echo \"$COLOUR in ${PWD##*/}\"; touch ../go"),
        Step::with(|request| {
            Step::call("process", json!({"action": "wait", "session_id": request.results()[1]["session_id"]}))
        }),
        Step::say("done"),
    ]);
    let run = rig.spawn(["run", "--json", "--yes", "go"]);
    model.wait_for_requests(3);
    rig.posel(["run", "--resume", &run.kill().session()]).ok();
    let results = model.last().results();
    assert_contains(&results[2], "dark blue in sub");
    assert_contains(&results[3], "job2");
    assert_eq!(results[3]["exit_code"], 5);
    assert_eq!(rig.read("pids").lines().count(), 1);
}

#[test]
fn racing_resumes_run_everything_once() {
    for original_lives in [false, true, false, true] {
        let rig = Rig::new();
        let mut original = run_in_flight(&rig);
        let session = original.session();
        if !original_lives {
            original.signal(Signal::KILL);
        }
        let mut runs: Vec<_> = (0..3).map(|_| rig.spawn(["run", "--json", "--resume", &session])).collect();
        eventually("each resume to start or give up", || {
            runs.iter_mut().all(|run| !run.stdout().is_empty() || !run.is_running())
        });
        rig.write("go", "");
        let outputs: Vec<_> = runs.into_iter().chain([original]).map(Running::wait).collect();
        let all = outputs.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        assert!(outputs.iter().any(|output| output.code() == 0), "{all}");
        assert_eq!(rig.read("log"), "began\nafter\n", "{all}");
        assert_contains(&rig.model().last().results()[0], "result42");
        assert_eq!(rig.posel(["sessions", "export", &session]).ok().events("tool_result").len(), 2);
    }
}

/// Kills the controller again and again, at seeded moments, until the run completes.
fn kill_until_done(seed: u64) {
    const STEPS: usize = 24;
    let rig = Rig::new();
    let log = rig.work().join("log");
    let step = |number: usize| {
        let command = format!("export N=$((N + 1)); mkdir d; cd d; echo $N >> {}; echo step-$N-", log.display());
        Step::run(&command).and_call("write_file", json!({"path": "file", "content": number.to_string()}))
    };
    let model = rig.model().script_by_turn((1..=STEPS).map(step).chain([Step::say("done")]));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut run = rig.spawn(["run", "--json", "--yes", "go"]);
    let session = run.session();
    let mut kills = 0;
    loop {
        // Two kills in three follow a request, so that the run gets on; the third lands in start-up or recovery.
        let seen = model.requests().len();
        if kills % 3 != 2 {
            eventually("a request", || model.requests().len() > seen || !run.is_running());
        }
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        let output = run.kill();
        if output.stdout.contains(r#""type":"end""#) || !output.stderr.is_empty() || output.code() != 137 {
            assert_eq!(output.end()["answer"], "done", "seed {seed}\n{output}");
            break;
        }
        kills += 1;
        run = rig.spawn(["run", "--json", "--resume", &session]);
    }
    assert!(kills > 0);
    assert_eq!(rig.read("log"), (1..=STEPS).map(|number| format!("{number}\n")).collect::<String>(), "seed {seed}");
    let results = model.last().results();
    assert_eq!(results.len(), 2 * STEPS);
    for (number, pair) in (1..).zip(results.chunks(2)) {
        assert_contains(&pair[0], &format!("step-{number}-"));
        assert!(pair[1]["error"].is_null(), "seed {seed}: {}", pair[1]);
        assert_eq!(rig.read(format!("{}file", "d/".repeat(number))), number.to_string());
    }
}

#[test]
fn a_kill_at_any_moment_loses_nothing_and_repeats_nothing() {
    (0..6).for_each(kill_until_done);
}

#[test]
fn a_run_in_a_killed_server_is_resumed_without_one() {
    let rig = Rig::new();
    rig.model();
    let server = rig.serve();
    let run = run_in_flight(&rig);
    server.kill();
    let session = run.wait().session();
    rig.write("go", "");
    rig.posel(["run", "--resume", &session]).ok().prints("done");
    assert_contains(&rig.model().last().results()[0], "result42");
    assert_eq!(rig.read("log"), "began\nafter\n");
}

#[test]
fn an_interrupted_exec_is_resumed_too() {
    let rig = Rig::new();
    let exec = rig.spawn(["exec", "--json", "--", GATED]);
    exec.until("the command", || rig.exists("log").then_some(()));
    exec.kill();
    rig.write("go", "");
    let listed = rig.posel(["sessions", "list", "--json"]).json();
    rig.posel(["run", "--resume", listed[0]["id"].as_str().unwrap()]).prints("result42");
    assert_eq!(rig.read("log"), "began\n");
}

/// Appends what a controller would have, had it lived to journal the end of its call but not to tell the worker.
async fn journal_the_result(rig: &Rig, session: &str) {
    let store = Store::open(&rig.profile().join("posel.db")).await.unwrap();
    let events = store.events(session, 0).await.unwrap();
    let mut entry: serde_json::Value = serde_json::from_str(events.last().unwrap()).unwrap();
    let (position, call) = (events.len() as u64 + 1, entry["event"]["dispatched"]["call"].take());
    entry["position"] = position.into();
    entry["event"] = json!({"target_finished": {"call": call, "report": {"target": "local", "outcome": "ok"}}});
    let event = Write::Event { position, body: entry.to_string() };
    store.append(&Lease::first(session.to_owned()), 0, vec![event]).await.unwrap();
    store.close().await;
}

#[test]
fn a_result_that_was_journalled_but_not_acknowledged_is_released() {
    let rig = Rig::new();
    let session = run_in_flight(&rig).kill().session();
    rig.write("go", "");
    eventually("the command's end", || rig.processes_with("echo began").is_empty());
    let shell = |script| rig.program("sh").current_dir(rig.profile()).args(["-c", script]).start().wait().ok();
    shell("mkdir saved; cp posel.db* saved");
    tokio::runtime::Runtime::new().unwrap().block_on(journal_the_result(&rig, &session));
    rig.posel(["run", "--resume", &session]).ok();

    // The journal as it was before asks the worker for that result.
    shell("rm posel.db*; mv saved/* .");
    rig.posel(["run", "--resume", &session]).ok();
    assert_contains(&rig.model().last().results()[0], "no longer holds");
}
