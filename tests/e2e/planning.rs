//! `todo` and `clarify`.

use posel_tests::{Rig, Step, Value, assert_contains, json};

fn plan() -> Step {
    let item = |id: Value, content| json!({"id": id, "content": content, "status": "pending"});
    Step::call("todo", json!({"todos": [item(json!("a"), "drain the node"), item(json!(2), "patch the kernel")]}))
}

#[test]
fn the_list_is_merged_shown_and_there_after_a_resume() {
    let rig = Rig::new();
    let tick = Step::call("todo", json!({"merge": true, "todos": [{"id": "a", "status": "completed"}]}));
    let nameless = Step::call("todo", json!({"todos": [{"id": "new", "status": "pending"}]}));
    let model =
        rig.script([plan(), tick, nameless, Step::say("later"), Step::call("todo", json!({})), Step::say("done")]);
    let mut terminal = rig.terminal(["run", "patch it"]);
    assert_eq!(terminal.wait(), 0);
    assert_contains(terminal.screen(), "[x] drain the node\n  [ ] patch the kernel");
    assert_contains(&model.last().last_result()["error"], "needs `content`");

    rig.posel(["run", "--continue", "what is left?"]).ok();
    let result = model.last().last_result();
    assert_eq!(result["todos"][1], json!({"id": "2", "content": "patch the kernel", "status": "pending"}));
    assert_eq!(result["summary"], json!({"total": 2, "pending": 1, "in_progress": 0, "completed": 1, "cancelled": 0}));
}

#[test]
fn the_list_is_told_again_after_a_compaction() {
    let rig = Rig::new();
    let model = rig.script([plan()]).respond(|request| match request.text().contains("A summary.") {
        _ if !request.allows_calls() => Step::say("A summary."),
        true => Step::say("done"),
        false => Step::run("seq 10000 11000"),
    });
    rig.config(json!({"model": {"context_length": 16_000}}));
    rig.posel(["run", "-t", "terminal,todo", "patch it"]).ok();
    assert!(model.last().calls().iter().all(|(tool, _)| *tool != "todo"));
    assert_contains(model.last().user_texts().concat(), r#""content":"patch the kernel","status":"pending""#);
}

#[test]
fn a_question_is_answered_in_place_or_at_once_by_nobody() {
    let rig = Rig::new();
    let ask = || Step::call("clarify", json!({"question": "Which colour?", "choices": ["red", "blue", "c", "d", "e"]}));
    let model = rig.script([ask(), Step::say("done"), ask(), Step::say("done"), ask(), Step::say("done")]);
    let mut terminal = rig.terminal(["run", "paint it"]);
    terminal.wait_for("Answer:");
    terminal.send("2\r");
    assert_eq!(terminal.wait(), 0);
    assert_eq!(terminal.screen().matches("blue").count(), 1, "{}", terminal.screen());
    let session = rig.posel(["sessions", "list", "--json"]).json()[0]["id"].take();
    rig.posel(["sessions", "show", session.as_str().unwrap()]).ok().prints("answered: blue\n");
    let expected =
        json!({"question": "Which colour?", "choices_offered": ["red", "blue", "c", "d"], "user_response": "blue"});
    assert_eq!(model.last().last_result(), expected);

    rig.posel(["run", "--yes", "paint it"]).ok();
    assert_contains(&model.last().last_result()["error"], "nobody is there to ask");
    rig.posel(["run", "--detach", "paint it"]).ok();
    model.wait_for_requests(6);
    assert_contains(&model.last().last_result()["error"], "nobody is there to ask");
}
