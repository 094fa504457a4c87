//! How a run goes on, and how it ends.

use posel_tests::{Rig, Signal, Step, assert_contains, json};

#[test]
fn text_and_output_arrive_while_they_are_made() {
    let rig = Rig::new();
    rig.script([
        Step::run("echo early$((1 + 1)); until [ -e go ]; do sleep 0.05; done"),
        Step::say("First words, ").stall(),
    ]);
    let mut run = rig.spawn(["run", "--json", "go"]);
    run.wait_for("early2");
    rig.write("go", "");
    run.wait_for("First words");
    run.signal(Signal::INT);
    assert_eq!(run.wait().exits(1).end()["status"], "cancelled");
}

#[test]
fn the_turn_budget_ends_a_run_with_an_account_of_it_and_a_resume_gets_a_new_one() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"max_turns": 3}})).model().respond(|request| match request.allows_calls() {
        true => Step::run(&format!("echo {} >> log", request.turn())),
        false => Step::say("So far, so good."),
    });
    let output = rig.posel(["run", "--json", "go"]).exits(1);
    assert_eq!(
        (&output.end()["status"], &output.end()["answer"]),
        (&json!("out_of_budget"), &json!("So far, so good."))
    );
    assert_eq!(rig.read("log").lines().count(), 3);
    rig.posel(["run", "--resume", &output.session(), "--max-turns", "1"]).exits(1);
    assert_eq!(rig.read("log").lines().count(), 4);
}

#[test]
fn the_same_failure_again_and_again_stops_the_run() {
    for step in [
        Step::run("sleep 0.0$((RANDOM % 5)); exit 3"),
        Step::call("read_file", json!({"path": "nothing"})),
        Step::call("nonesuch", json!({})),
    ] {
        let rig = Rig::new();
        let model = rig.model().respond(move |_| step.clone());
        let end = rig.posel(["run", "--json", "--yes", "go"]).exits(1).end();
        assert_eq!(end["status"], "failed");
        assert_contains(&end["error"], "5 times");
        assert_eq!(model.requests().len(), 5);
    }
}

#[test]
fn a_failure_that_changes_or_has_progress_between_does_not() {
    let rig = Rig::new();
    let changing = std::iter::repeat_n(Step::run("echo x >> log; wc -l < log; false"), 7);
    let fixing = (0..7).flat_map(|number| [Step::run("false"), Step::run(&format!("echo {number}"))]);
    assert_eq!(rig.agent(changing.chain(fixing)).len(), 21);
}

#[test]
fn calls_that_could_conflict_run_in_order() {
    let rig = Rig::new();
    let results = rig.agent([Step::run("sleep 0.3; mkdir sub; cd sub")
        .and_call("write_file", json!({"path": "a.txt", "content": "one\n"}))
        .and_call("patch", json!({"mode": "replace", "path": "./a.txt", "old_string": "one", "new_string": "two"}))
        .and_call("read_file", json!({"path": "../sub/a.txt"}))
        .and_call("terminal", json!({"command": "cat a.txt"}))]);
    assert_contains(&results[3], "two");
    assert_contains(&results[4], "two");
}

#[test]
fn calls_that_cannot_conflict_run_together() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"a": {"backend": "local"}, "b": {"backend": "local"}}}));
    let meet = |on: &str, other: &str| {
        let work = rig.work().display().to_string();
        let command =
            format!("touch {work}/{on}; until [ -e {work}/{other} ]; do sleep 0.05; done; echo met$((1 + 1))");
        json!({"command": command, "on": on, "timeout": 30})
    };
    for result in rig.agent([Step::call("terminal", meet("a", "b")).and_call("terminal", meet("b", "a"))]) {
        assert_contains(result, "met2");
    }
}

#[test]
fn an_answer_that_hits_the_output_limit_is_continued() {
    let rig = Rig::new();
    rig.script([Step::say("The first half").out_of_tokens(), Step::say(" and the second.")]);
    assert_eq!(rig.posel(["run", "go"]).ok().stdout, "The first half and the second.\n");

    let model = rig.script(std::iter::repeat_n(Step::say("on and ").out_of_tokens(), 9));
    rig.posel(["run", "go"]).exits(1).prints("on and on and").says("output limit");
    assert_eq!(model.requests().len(), 2 + 4);
}

#[test]
fn a_refusal_is_not_a_completed_run() {
    let rig = Rig::new();
    rig.script([Step::deltas([json!({"content": "I was about to"})], "content_filter")]);
    assert_eq!(rig.posel(["run", "--json", "go"]).exits(1).end()["status"], "failed");
}

#[test]
fn a_cancelled_run_can_go_on() {
    let rig = Rig::new();
    let model = rig.script([
        Step::run("touch started; sleep 600").and_call("terminal", json!({"command": "touch next"})),
        Step::say("ok"),
    ]);
    let mut run = rig.spawn(["run", "--json", "go"]);
    run.until("the command", || rig.exists("started").then_some(()));
    run.signal(Signal::INT);
    let session = run.wait().exits(1).session();
    rig.posel(["run", "--resume", &session, "do something else"]).ok();
    assert!(!rig.exists("next"));
    assert_eq!(model.last().results().len(), 2);
}
