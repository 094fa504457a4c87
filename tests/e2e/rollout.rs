//! Batches, checks, stopping, retrying and resuming.

use posel_tests::{Launch, Rig, Running, Signal, Step, assert_contains, eventually, json, process};

use crate::fan_out::{fleet, offline, outcomes};

const LOG: &str = "echo $POSEL_TARGET >> log";
const WAIT: &str = "until [ -e go ]; do sleep 0.05; done";

/// The targets that have run `LOG`, in the order of their names.
fn logged(rig: &Rig) -> Vec<String> {
    let mut names: Vec<String> = rig.read("log").lines().map(str::to_owned).collect();
    names.sort();
    names
}

fn last_session(rig: &Rig) -> String {
    rig.posel(["sessions", "list", "--json"]).ok().json()[0]["id"].as_str().unwrap().to_owned()
}

/// Four targets in batches of two, with the first batch waiting for the file `go`.
fn held_rollout(rig: &Rig) -> Running {
    let running = rig.spawn(["exec", "-n", "--on", "all", "--batch", "2", "--json", "--", &format!("{LOG}; {WAIT}")]);
    running.until("the first batch", || (logged(rig).len() == 2).then_some(()));
    running
}

#[test]
fn tolerated_failures_are_counted_over_the_whole_rollout() {
    let rig = fleet(10);
    let command = "case $POSEL_TARGET in web01|web03|web05) echo broken; exit 1;; esac";
    let rollout = ["exec", "--on", "all", "--batch", "1", "--max-fail", "2"];
    let output = rig.posel([&rollout[..], &["--json", "--", command]].concat()).exits(1);
    assert_eq!(outcomes(&output), [["failed", "ok", "failed", "ok", "failed"], ["skipped"; 5]].concat());
    rig.posel([&rollout[..], &["--", command]].concat())
        .exits(1)
        .prints("web[01,03,05] (3): failed, exit 1: broken")
        .prints("web[06-10] (5): skipped");
}

#[test]
fn without_batches_failures_stop_the_targets_that_are_still_waiting() {
    let rig = fleet(4);
    let rollout = ["exec", "--on", "all", "--max-fail", "1", "--json", "--", "false"];
    assert_eq!(outcomes(&rig.posel(rollout).says("give a batch size")), ["failed"; 4]);
    rig.config(json!({"fleet": {"parallel": 2}}));
    assert_eq!(outcomes(&rig.posel(rollout).hides("batch size")), ["failed", "failed", "skipped", "skipped"]);
}

#[test]
fn a_host_that_does_not_go_down_fails_its_reboot() {
    let rig = fleet(2);
    let reboot = ["exec", "--on", "all", "--batch", "1", "--reboot", "--reboot-timeout", "0.3", "--json", "--"];
    // The second is how a shell ends when a shutdown kills its child.
    for command in ["true", "exit 143"] {
        let output = rig.posel([&reboot[..], &[command]].concat()).exits(1).prints("it has not rebooted");
        assert_eq!(outcomes(&output), ["failed", "skipped"]);
    }
}

#[test]
fn unreachable_and_unknown_count_as_failures() {
    for (tolerated, later) in [("100%", "ok"), ("0", "skipped")] {
        let rig = Rig::new();
        rig.config(json!({"targets": {"web01": offline(&rig), "web[02-06]": {"backend": "local"}}}));
        let running =
            rig.spawn(["exec", "-n", "--on", "all", "--batch", "2", "--max-fail", tolerated, "--json", "--", DIES]);
        kill_the_waiting_worker(&rig, &running);
        assert_eq!(outcomes(&running.wait().exits(1)), ["unreachable", "unknown", later, later, later, later]);
    }
}

/// On web02 it waits, the first time, for its worker to be killed.
const DIES: &str =
    "echo $POSEL_TARGET >> log; [ $POSEL_TARGET != web02 ] || [ -e shell ] || { echo $$ > shell; sleep 600; }";

fn kill_the_waiting_worker(rig: &Rig, running: &Running) {
    let shell: u32 = running.until("the command on web02", || rig.read("shell").trim().parse().ok());
    let ours = rig.processes();
    let parent = |pid: &u32| rig.read(format!("/proc/{pid}/stat")).rsplit(") ").next()?.split(' ').nth(1)?.parse().ok();
    let is_worker = |pid: &u32| ours.contains(pid) && *pid != running.pid();
    let workers: Vec<u32> = std::iter::successors(parent(&shell), parent).take_while(is_worker).collect();
    assert!(!workers.is_empty());
    workers.into_iter().rev().for_each(|pid| process::signal(pid, Signal::KILL));
}

#[test]
fn a_retry_takes_the_unknown_only_on_request() {
    let rig = fleet(4);
    let command = format!("{DIES}; [ $POSEL_TARGET != web03 ] || [ -e fixed ]");
    let running = rig.spawn(["exec", "-n", "--on", "all", "--", &command]);
    kill_the_waiting_worker(&rig, &running);
    let output = running.wait().exits(1);
    let session = last_session(&rig);
    output.says(&format!("--retry {session}\n")).says("--retry-unknown");

    rig.write("fixed", "");
    rig.write("log", "");
    rig.posel(["exec", "--retry", &session]).ok();
    assert_eq!(logged(&rig), ["web03"]);
    rig.write("log", "");
    rig.posel(["exec", "--retry", &session, "--retry-unknown"]).ok();
    assert_eq!(logged(&rig), ["web02", "web03"]);
}

#[test]
fn a_retry_keeps_the_rollouts_caution() {
    let rig = fleet(4);
    rig.posel(["exec", "--on", "all", "--batch", "1", "--", "false"]).exits(1);
    let session = last_session(&rig);
    for changes in [&[][..], &["--verify", "true"], &["--", "exit 2"]] {
        let output = rig.posel([&["exec", "--json", "--retry", &session], changes].concat()).exits(1);
        assert_eq!(outcomes(&output), ["failed", "skipped", "skipped", "skipped"]);
    }
}

#[test]
fn a_retry_does_not_run_without_the_input_of_the_first_try() {
    let rig = fleet(2);
    rig.command(["exec", "--on", "all", "--", "cat > $POSEL_TARGET.conf; test -e fixed"]).run_with("first").exits(1);
    let retry = ["exec", "--retry", &last_session(&rig)];
    rig.write("fixed", "");
    rig.posel(retry).exits(1).says("pipe it into the retry");
    assert_eq!(rig.read("web01.conf"), "first");
    rig.command(retry).run_with("second").ok();
    assert_eq!(rig.read("web01.conf"), "second");
}

#[test]
fn a_dry_run_prints_the_batches_and_runs_nothing() {
    let rig = fleet(9);
    let output = rig.posel(["exec", "--on", "all", "--canary", "1", "--batch", "50%", "--dry-run", "--", LOG]).ok();
    assert_eq!(output.stdout, "batch 1: web01\nbatch 2: web[02-05]\nbatch 3: web[06-09]\n");
    assert!(!rig.exists("log"));
}

#[test]
fn a_canary_must_pass_whatever_is_tolerated() {
    let rig = fleet(3);
    let output = rig.posel(["exec", "--on", "all", "--canary", "1", "--max-fail", "2", "--json", "--", "false"]);
    assert_eq!(outcomes(&output.exits(1)), ["failed", "skipped", "skipped"]);
}

#[test]
fn a_check_is_tried_again_and_gates_the_next_batch() {
    let rig = fleet(2);
    let third_try = "echo check $POSEL_TARGET >> log; [ $(grep -c \"check $POSEL_TARGET\" log) = 3 ]";
    rig.posel(["exec", "--on", "all", "--batch", "1", "--verify", third_try, "--", LOG]).ok();
    let expected = ["web01", "web02"].map(|name| format!("{name}\n{}", format!("check {name}\n").repeat(3)));
    assert_eq!(rig.read("log"), expected.concat());

    let failing = ["--verify", "true", "--verify", "echo not ready; false", "--verify-timeout", "0.5"];
    let output =
        rig.posel([&["exec", "--on", "all", "--batch", "1", "--json"], &failing[..], &["--", "true"]].concat());
    assert_eq!(outcomes(&output), ["failed", "skipped"]);
    assert_contains(&output.exits(1).lines()[0]["error"], "not ready");
}

#[test]
fn the_first_ctrl_c_lets_the_batch_finish() {
    let rig = fleet(4);
    let mut running = held_rollout(&rig);
    running.signal(Signal::INT);
    running.wait_for("no further batch");
    rig.write("go", "");
    assert_eq!(outcomes(&running.wait().exits(1)), ["ok", "ok", "skipped", "skipped"]);
}

#[test]
fn the_second_ctrl_c_kills_what_runs() {
    let rig = fleet(4);
    let mut running = held_rollout(&rig);
    running.signal(Signal::INT);
    running.wait_for("no further batch");
    running.signal(Signal::INT);
    assert_eq!(outcomes(&running.wait().exits(1)), ["cancelled", "cancelled", "skipped", "skipped"]);
    assert_eq!(rig.processes_with(WAIT), [0; 0]);
}

#[test]
fn the_third_ctrl_c_leaves_a_controller_that_does_not_answer() {
    let rig = fleet(4);
    let mut server = rig.serve();
    let mut running = held_rollout(&rig);
    server.signal(Signal::STOP);
    eventually("the exit", || {
        running.signal(Signal::INT);
        !running.is_running()
    });
    running.wait().exits(130);
}

#[test]
fn a_killed_rollout_resumes_and_runs_nothing_twice() {
    let rig = fleet(4);
    held_rollout(&rig).kill();
    rig.write("go", "");
    rig.posel(["run", "--resume", &last_session(&rig)]).ok().prints("web[01-04] (4): ok");
    assert_eq!(logged(&rig), ["web01", "web02", "web03", "web04"]);
}

#[test]
fn the_agent_rolls_out_in_the_same_way() {
    let rig = fleet(5);
    let command = format!("{LOG}; [ $POSEL_TARGET != web03 ]");
    let rollout = json!({"command": command, "on": "all", "canary": 1, "batch": "2", "verify": ["test -s log"]});
    let results = rig.agent([Step::call("terminal", rollout)]);
    assert_eq!(logged(&rig), ["web01", "web02", "web03"]);
    assert_contains(&results[0], "skipped");
    assert_contains(&results[0], "web[04-05]");
}
