//! Long sessions stay inside the model's window. The scripted model refuses orphaned calls and results.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use posel_tests::{Request, Rig, Step, assert_contains, json};

const WINDOW: usize = 16_000;
const SUMMARY: &str = "Summary: all is well so far.";

fn tokens(request: &Request) -> usize {
    request.bytes.len() / 4
}

/// A model with a small window, which takes these steps and summarises whenever it may not call tools.
fn small_model(rig: &Rig, steps: Vec<Step>) {
    let taken = Arc::new(AtomicUsize::new(0));
    rig.model().respond(move |request| match tokens(request) {
        size if size > WINDOW => {
            Step::error(400, &format!("This model's maximum context length is {WINDOW} tokens. You sent {size}."))
        }
        _ if !request.allows_calls() => Step::say(SUMMARY),
        _ => steps.get(taken.fetch_add(1, Ordering::SeqCst)).cloned().unwrap_or(Step::say("done")),
    });
}

fn tell_window(rig: &Rig) {
    rig.config(json!({"model": {"context_length": WINDOW}}));
}

fn wordy(number: usize) -> String {
    format!("echo {number} >> log; seq {number}0000 {number}0400")
}

fn groups_of_three(count: usize) -> Vec<Step> {
    let call = |step: Step, number| step.and_call("terminal", json!({"command": wordy(number)}));
    (0..count).map(|group| (1..=3).map(|nth| group * 3 + nth).fold(Step::say(""), call)).collect()
}

fn numbers(up_to: usize) -> String {
    (1..=up_to).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_long_session_is_compacted_between_whole_groups_and_resumes_compacted() {
    let rig = Rig::new();
    small_model(&rig, groups_of_three(12));
    tell_window(&rig);
    let session = rig.posel(["run", "--json", "--yes", "the original task"]).ok().session();
    assert_eq!(rig.read("log"), numbers(36));
    let requests = rig.model().requests();
    assert!(requests.iter().all(|request| tokens(request) <= WINDOW));
    let last = rig.model().last();
    assert_contains(last.text(), SUMMARY);
    assert_contains(last.text(), "the original task");
    assert_contains(last.last_result(), "360400");

    rig.config(json!({"model": {"context_length": 10 * WINDOW}}));
    rig.posel(["run", "--resume", &session, "more"]).ok();
    assert_contains(rig.model().last().text(), last.text().strip_suffix("]}").unwrap());
    let export = rig.posel(["sessions", "export", &session]);
    assert_eq!(export.events("tool_result").len(), 36);
    assert_eq!(export.end()["usage"]["output_tokens"], 10 * rig.model().requests().len(), "summaries count too");
}

#[test]
fn an_unknown_window_is_learnt_from_the_overflow() {
    let rig = Rig::new();
    small_model(&rig, groups_of_three(12));
    rig.posel(["run", "--yes", "go"]).ok().prints("done");
    assert_eq!(rig.read("log"), numbers(36));
    assert_eq!(rig.model().requests().iter().filter(|request| tokens(request) > WINDOW).count(), 1);
}

#[test]
fn a_call_that_is_still_running_is_delivered_before_the_cut() {
    let rig = Rig::new();
    let gated = "echo began >> gate; until [ -e go ]; do sleep 0.02; done; echo result$((6 * 7))";
    let mut steps = groups_of_three(2);
    steps.push(
        Step::run(&wordy(7))
            .and_call("terminal", json!({"command": gated}))
            .and_call("terminal", json!({"command": wordy(8)})),
    );
    small_model(&rig, steps);
    let run = rig.spawn(["run", "--json", "--yes", "go"]);
    run.until("the gated call", || rig.exists("gate").then_some(()));
    let session = run.kill().session();
    rig.config(json!({"model": {"context_length": WINDOW}, "compression": {"threshold": 0.2}}));
    let resumed = rig.spawn(["run", "--json", "--resume", &session]);
    resumed.session();
    rig.write("go", "");
    resumed.wait().ok();
    assert_contains(rig.model().last().text(), SUMMARY);
    assert_contains(rig.model().last().text(), "result42");
    assert_eq!((rig.read("gate"), rig.read("log")), ("began\n".to_owned(), numbers(8)));
}

#[test]
fn results_larger_than_the_window_are_cut_to_fit_and_the_rest_can_be_read() {
    for window_is_known in [true, false] {
        let rig = Rig::new();
        let large = json!({"command": "echo ran >> log; seq 1 200000"});
        let read_on = Step::with(|request| {
            let text = request.last_result().to_string();
            let handle = text
                .split("out_")
                .nth(1)
                .unwrap_or_default()
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .next();
            Step::call(
                "read_output",
                json!({"handle": format!("out_{}", handle.unwrap()), "offset": 100_000, "limit": 3}),
            )
        });
        small_model(&rig, vec![Step::call("terminal", large.clone()).and_call("terminal", large), read_on]);
        if window_is_known {
            tell_window(&rig);
        }
        rig.posel(["run", "--yes", "go"]).ok().prints("done");
        assert_contains(rig.model().last().last_result(), "100001");
        assert_eq!(rig.read("log"), "ran\nran\n");
    }
}

#[test]
fn oversized_arguments_are_cut_without_a_summary() {
    let rig = Rig::new();
    let content = "a line of a large file\n".repeat(40_000);
    rig.agent([Step::call("write_file", json!({"path": "large", "content": content}))]);
    assert!(rig.read("large") == content);
    let requests = rig.model().requests();
    assert_eq!(requests.len(), 2);
    assert!(tokens(&requests[1]) < WINDOW);
    assert_eq!(requests[1].calls()[0].1["path"], "large");
}

#[test]
fn another_bad_request_surfaces_and_starts_no_compaction() {
    let rig = Rig::new();
    let mut steps = groups_of_three(3);
    steps.push(Step::error(400, "messages[2].tool_calls[0].function.arguments is malformed"));
    let model = rig.script(steps);
    rig.posel(["run", "--yes", "go"]).exits(1).says("arguments is malformed");
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_task_that_can_never_fit_fails_with_the_servers_words() {
    let rig = Rig::new();
    small_model(&rig, Vec::new());
    rig.posel(["run", &"word ".repeat(WINDOW)]).exits(1).says("maximum context length");
    assert_eq!(rig.model().requests().len(), 1);
}

#[test]
fn a_summary_that_fails_does_not_end_the_run() {
    let (rig, summariser) = (Rig::new(), posel_tests::ScriptedModel::start());
    summariser.respond(|_| Step::error(404, "no such model"));
    small_model(&rig, groups_of_three(8));
    tell_window(&rig);
    rig.config(json!({"auxiliary": {"compression": summariser.config()}}));
    rig.posel(["run", "--yes", "the original task"]).ok().prints("done");
    assert!(!summariser.requests().is_empty());
    assert_contains(rig.model().last().text(), "the original task");
    assert_eq!(rig.read("log"), numbers(24));
}
