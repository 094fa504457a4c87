//! Background jobs as the operator sees them, through `posel jobs`.

use posel_tests::process::{self, Signal};
use posel_tests::{Launch, Rig, assert_contains, conformance, eventually};
use serde_json::Value;

use crate::process::{GATE, await_output, start};

conformance!(logs_follow_a_job_to_its_end, attach_pipes_input_and_exits_as_the_job_does);

fn listed(rig: &Rig) -> Value {
    rig.posel(["jobs", "list", "--json"]).ok().json()[0].take()
}

fn logs_follow_a_job_to_its_end(rig: &Rig) {
    rig.posel(["exec", "--background", "--", &format!("echo first; {GATE}; echo second >&2; exit 3")]).ok();
    let job = listed(rig);
    assert_eq!(job["status"], "running");
    let id = job["id"].as_str().unwrap();
    let follower = rig.spawn(["jobs", "logs", "-f", id]);
    follower.wait_for("first");
    rig.sh("touch go");
    assert_eq!(follower.wait().ok().stdout, "first\nsecond\n");

    assert_eq!((&listed(rig)["status"], &listed(rig)["exit_code"]), (&"exited".into(), &3.into()));
    assert_eq!(rig.posel(["jobs", "logs", &id[..9]]).ok().stdout, "first\nsecond\n");
    rig.posel(["jobs", "kill", id]).ok().says("exited 3");
}

fn attach_pipes_input_and_exits_as_the_job_does(rig: &Rig) {
    let job = start(rig, "tr a-z A-Z; exit 9", false);
    assert_eq!(rig.command(["jobs", "attach", &job]).run_with("quiet\n").exits(9).stdout, "QUIET\n");
}

#[test]
fn a_terminal_attaches_to_a_pty_job_and_leaves_it_running() {
    let rig = Rig::new();
    let job = start(&rig, r#"while read -p 'name? ' x; do echo "hello $x"; done"#, true);
    let mut terminal = rig.terminal(["jobs", "attach", &job]);
    terminal.wait_for("name?");
    terminal.send("Ada\r");
    terminal.wait_for("hello Ada");
    terminal.send("\x1d");
    assert_eq!(terminal.wait(), 0);
    assert_eq!(listed(&rig)["status"], "running");
}

#[test]
fn what_exec_left_running_never_waits_for_a_reader() {
    let rig = Rig::new();
    let text = format!("({GATE}; echo out; echo err >&2; echo more; head -c 40M /dev/zero; touch over) & echo started");
    assert_eq!(rig.sh(&text), "started\n");
    let job = listed(&rig);
    assert_eq!(job["status"], "running");
    rig.write("go", "");
    eventually("it has printed everything", || rig.exists("over"));
    let log = await_output(&rig, job["id"].as_str().unwrap(), "err\n");
    assert_contains(&log[..200], "out\n");
    assert_contains(&log[..200], "more\n");
}

#[test]
fn a_job_whose_worker_was_killed_is_dead_and_reported_lost() {
    let rig = Rig::new();
    let job = start(&rig, "echo $$ $(cut -d ' ' -f 4 /proc/$PPID/stat) up; sleep 300", false);
    let pids: Vec<u32> = await_output(&rig, &job, "up").split(' ').filter_map(|word| word.parse().ok()).collect();
    process::signal(pids[1], Signal::KILL);
    eventually("the job is dead", || !process::is_alive(pids[0]));
    assert_eq!(listed(&rig)["status"], "lost");
    rig.posel(["jobs", "logs", &job]).exits(1).says("lost");
}

#[test]
fn an_unknown_job_is_named() {
    let rig = Rig::new();
    for verb in ["logs", "attach", "kill"] {
        assert_ne!(rig.posel(["jobs", verb, "nothing"]).says("no job `nothing`").code(), 0);
    }
}
