//! `posel sessions`, and going on with a session.

use posel_tests::{Rig, Signal, Step, Value, assert_contains, eventually, json, process};

fn finished_session(rig: &Rig, task: &str) -> String {
    rig.script([Step::run("echo output$((6 * 7))"), Step::say("The answer.")]);
    rig.posel(["run", "--json", task]).ok().session()
}

fn listed(rig: &Rig, field: &str) -> Vec<Value> {
    let sessions = rig.posel(["sessions", "list", "--json"]).ok().json();
    sessions.as_array().unwrap().iter().map(|session| session[field].clone()).collect()
}

#[test]
fn sessions_are_listed_shown_exported_and_removed() {
    let rig = Rig::new();
    assert!(listed(&rig, "id").is_empty());
    let (first, second) = (finished_session(&rig, "first task"), finished_session(&rig, "second task"));
    assert_eq!(listed(&rig, "id"), [json!(second), json!(first)]);
    assert_eq!(listed(&rig, "status"), ["completed", "completed"]);
    rig.posel(["sessions", "list"]).ok().prints("first task");

    rig.posel(["sessions", "show", &first[..first.len() - 2]])
        .ok()
        .prints("first task")
        .prints("output42")
        .prints("The answer.");
    let export = rig.posel(["sessions", "export", &first]).ok();
    assert_eq!((export.session(), &export.end()["answer"]), (first.clone(), &json!("The answer.")));
    assert_contains(&export.events("tool_result")[0], "output42");

    rig.posel(["sessions", "rm", &first]).ok();
    assert_eq!(listed(&rig, "id"), [json!(second)]);
    for command in [["sessions", "show"], ["sessions", "rm"], ["run", "--resume"]] {
        rig.posel(command.into_iter().chain([first.as_str()])).exits(2).says(&first);
    }
}

#[test]
fn an_id_is_not_a_pattern() {
    let rig = Rig::new();
    finished_session(&rig, "task");
    for id in ["%", "_", "*", "' or 1=1 --"] {
        rig.posel(["sessions", "rm", id]).exits(2);
    }
    assert_eq!(listed(&rig, "id").len(), 1);
}

#[test]
fn continue_takes_the_latest_agent_session_with_its_history() {
    let rig = Rig::new();
    rig.model();
    rig.posel(["run", "--continue", "more"]).exits(2);
    finished_session(&rig, "old task");
    let latest = finished_session(&rig, "new task");
    rig.sh("true");
    let model = rig.script([Step::say("More.").usage(1, 1000)]);
    let output = rig.posel(["run", "--json", "--continue", "more"]).ok();
    assert_eq!(output.session(), latest);
    assert_eq!(output.end()["usage"]["output_tokens"], 1020);
    assert_eq!(model.last().user_texts(), ["new task", "more"]);
    assert_contains(model.last().last_result(), "output42");
}

#[test]
fn resuming_a_completed_session_repeats_its_answer_and_nothing_else() {
    let rig = Rig::new();
    let session = finished_session(&rig, "task");
    assert_eq!(rig.posel(["run", "--resume", &session]).ok().stdout, "The answer.\n");
    assert_eq!(rig.model().requests().len(), 2);
}

#[test]
fn a_running_session_is_not_removed() {
    let rig = Rig::new();
    let model = rig.script([Step::say("").stall()]);
    let run = rig.spawn(["run", "--json", "go"]);
    model.wait_for_requests(1);
    assert_eq!(listed(&rig, "status"), ["running"]);
    rig.posel(["sessions", "rm", &run.session()]).exits(2).says("running");
}

#[test]
fn many_first_runs_share_a_new_profile() {
    let rig = Rig::new();
    rig.model().script_by_turn([Step::run("echo x >> log"), Step::say("done")]);
    let runs: Vec<_> = (0..8).map(|_| rig.spawn(["run", "--yes", "go"])).collect();
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    assert_eq!((rig.read("log").lines().count(), listed(&rig, "id").len()), (8, 8));
}

#[test]
fn a_session_is_interrupted_as_soon_as_its_controller_is_dead_and_is_not_removed_from_under_its_command() {
    let rig = Rig::new();
    rig.script([Step::run("touch begun; sleep $((600 + 2))")]);
    let run = rig.spawn(["run", "--json", "--yes", "go"]);
    let session = run.session();
    run.until("the command", || rig.exists("begun").then_some(()));
    // Nobody waits for it, so its process id stays taken.
    process::signal(run.pid(), Signal::KILL);
    eventually("its death", || !process::is_alive(run.pid()));
    assert_eq!(listed(&rig, "status"), ["interrupted"]);

    rig.posel(["sessions", "rm", &session]).exits(2).says("sessions cancel");
    rig.posel(["sessions", "cancel", &session]).ok();
    rig.posel(["sessions", "rm", &session]).ok();
    assert_eq!(rig.processes_with("sleep 602"), [0; 0]);
}

#[test]
fn a_profile_that_lies_too_deep_for_a_socket_address_is_served() {
    let rig = Rig::new();
    let profile = rig.root().join("deep".repeat(30));
    let server = rig.env("POSEL_HOME", &profile).spawn(["serve"]);
    server.until("the socket", || rig.exists(profile.join("controller.sock")).then_some(()));
    let running = rig.spawn(["exec", "--", "touch begun; sleep 600"]);
    running.until("the start", || rig.exists("begun").then_some(()));
    server.kill();
    // It went through the server, and not through a controller of its own.
    running.wait().exits(255);
}
