//! A tree of sub-agents is no way around a limit, a cancellation or a crash.

use posel_tests::{Rig, Running, Signal, Step, assert_contains, eventually, eventually_some, json};

use crate::subagents::{cast, delegate, fleet, requests_of, results_of, statuses, tasks};

fn on(targets: &str, command: &str) -> Step {
    Step::call("terminal", json!({"command": command, "on": targets}))
}

#[test]
fn a_child_has_no_more_tools_than_its_parent() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"disabled_toolsets": ["terminal"]}}));
    let call = delegate(json!({"tasks": [{"goal": "greedy", "toolsets": ["terminal", "todo"]}, {"goal": "plain"}]}));
    cast(&rig, [("root", vec![call]), ("greedy", vec![Step::run("touch marker")])]);
    rig.posel(["run", "--yes", "root"]).ok();
    assert_contains(&results_of(&rig, "greedy")[0]["error"], "disabled");
    assert!(!rig.exists("marker"));
    let has = |task: &str, tool: &str| requests_of(&rig, task)[0].tools().contains(&tool);
    assert!(has("plain", "read_file") && !has("greedy", "read_file") && !has("greedy", "terminal"));
    for tool in ["terminal", "delegate_task", "clarify", "memory", "cronjob_manage"] {
        assert!(!has("plain", tool), "{tool}");
    }
}

#[test]
fn a_child_has_no_more_targets_than_its_parent() {
    let rig = fleet();
    let root = vec![
        delegate(json!({"goal": "outside", "on": "web3"})),
        delegate(json!({"goal": "one", "on": "web1"})),
        tasks(&["both"]),
    ];
    let tries = || ["web2", "web3", "local", "all"].map(|targets| on(targets, "echo $POSEL_TARGET")).to_vec();
    cast(&rig, [("root", root), ("one", tries()), ("both", tries())]);
    rig.posel(["run", "--on", "web1,web2", "root"]).ok();
    assert_contains(&results_of(&rig, "root")[0]["error"], "outside this session's targets");
    let refused = |task| results_of(&rig, task).iter().map(|result| result["error"].is_string()).collect::<Vec<_>>();
    assert_eq!((refused("one"), refused("both")), (vec![true, true, true, false], vec![false, true, true, false]));
    assert_eq!(results_of(&rig, "one")[3]["output"], "web1\n");
}

#[test]
fn a_target_outside_the_inventory_needs_approval_before_it_is_handed_down() {
    let rig = Rig::new();
    cast(&rig, [("root", vec![delegate(json!({"goal": "stray", "on": "docker://never-pulled"}))])]);
    rig.posel(["run", "root"]).ok();
    assert_contains(&results_of(&rig, "root")[0]["error"], "not in the inventory");
    assert!(requests_of(&rig, "stray").is_empty());
}

#[test]
fn read_only_holds_for_children_and_their_checks() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"verify_attempts": 1}}));
    let call = delegate(json!({"goal": "child", "verify": "touch checked"}));
    cast(&rig, [("root", vec![call]), ("child", vec![Step::run("touch changed"), Step::run("echo read")])]);
    rig.posel(["run", "--read-only", "--yes", "root"]).ok();
    let results = results_of(&rig, "child");
    assert_contains(&results[0]["error"], "read-only");
    assert_eq!(results[1]["output"], "read\n");
    assert_eq!(statuses(&results_of(&rig, "root")[0]), ["unverified"]);
    assert!(!rig.exists("changed") && !rig.exists("checked"));
}

#[test]
fn changed_targets_are_counted_over_the_tree() {
    let rig = fleet();
    let call = delegate(json!({"goal": "change", "for_each": "web*"}));
    cast(&rig, [("root", vec![call]), ("change", vec![Step::run("echo $POSEL_TARGET >> changed")])]);
    rig.posel(["run", "root"]).ok();
    assert_eq!(rig.read("changed").lines().count(), 1);
    rig.posel(["run", "--yes", "root"]).ok();
    assert_eq!(rig.read("changed").lines().count(), 4);
}

#[test]
fn approvals_go_up_to_the_operator_and_name_the_child() {
    let rig = fleet();
    let call = delegate(json!({"goal": "clean", "for_each": "web2"}));
    cast(&rig, [("root", vec![call]), ("clean", vec![Step::run("rm -r old")])]);
    rig.write("old/file", "");
    let mut terminal = rig.terminal(["run", "root"]);
    terminal.wait_for("Allow?");
    assert_contains(terminal.screen(), "sub-agent web2");
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    assert!(!rig.exists("old"));

    rig.write("old/file", "");
    let _serve = rig.serve();
    let root = rig.posel(["run", "--detach", "--json", "root"]).ok().session();
    let waiting = eventually_some("an approval", || rig.posel(["approvals", "list", "--json"]).json().get(0).cloned());
    assert_eq!((&waiting["session"], &waiting["targets"]), (&json!(root), &json!("web2")));
    rig.posel(["approvals", "deny", &root, "--reason", "keep it"]).ok();
    rig.posel(["sessions", "attach", &root]).ok();
    assert_contains(&results_of(&rig, "clean")[0]["error"], "keep it");
    assert!(rig.exists("old/file"));
}

#[test]
fn one_answer_covers_one_equal_call_by_each_child_of_a_for_each() {
    let rig = fleet();
    let (change, other) = (Step::run("rm -f x; echo $POSEL_TARGET >> changed"), Step::run("rm -f y; touch other"));
    let call = delegate(json!({"goal": "clean", "for_each": "web*"}));
    cast(&rig, [("root", vec![call]), ("clean", vec![change.clone(), other, change])]);
    let _serve = rig.serve();
    let root = rig.posel(["run", "--detach", "--json", "root"]).ok().session();
    let answer = |verb, command| {
        let waiting = eventually_some("an approval", || {
            let listed = rig.posel(["approvals", "list", "--json"]).json();
            listed.as_array()?.iter().find(|prompt| prompt["detail"].to_string().contains(command)).cloned()
        });
        assert_eq!(waiting["targets"], "web[1-3]");
        rig.posel(["approvals", verb, waiting["id"].as_str().unwrap()]).ok();
    };
    answer("approve", "rm -f x");
    eventually("three changes", || rig.exists("changed") && rig.read("changed").lines().count() == 3);
    answer("deny", "rm -f y");
    answer("deny", "rm -f x");
    rig.posel(["sessions", "attach", &root]).ok();
    assert!(rig.read("changed").lines().count() == 3 && !rig.exists("other"));
}

/// Two at a time: `quick` has ended, both `gated` are in their command, and `queued` waits.
fn tree_in_flight(rig: &Rig) -> Running {
    rig.config(json!({"delegation": {"max_concurrent_children": 2}}));
    let gated = Step::run("echo gated >> log; until [ -e go ]; do sleep 0.02; done; echo result$((6 * 7))");
    let root = vec![tasks(&["quick", "gated", "gated", "queued"])];
    let [quick, queued] = ["quick", "queued"].map(|name| (name, vec![Step::run(&format!("echo {name} >> log"))]));
    cast(rig, [("root", root), ("gated", vec![gated]), quick, queued]);
    let run = rig.spawn(["run", "--json", "--yes", "root"]);
    run.session();
    run.until("three commands", || (rig.read("log").lines().count() == 3).then_some(()));
    run
}

fn assert_each_ran_once(rig: &Rig) {
    let log = rig.read("log");
    assert_eq!(["quick", "gated", "queued"].map(|name| log.matches(name).count()), [1, 2, 1]);
    assert_eq!(["quick", "gated", "queued"].map(|name| requests_of(rig, name).len()), [2, 4, 2]);
    assert_contains(&results_of(rig, "gated")[0], "result42");
    assert_eq!(statuses(&results_of(rig, "root")[0]), ["completed"; 4]);
}

#[test]
fn after_a_crash_the_tree_resumes_and_nothing_runs_twice() {
    let rig = Rig::new();
    let root = tree_in_flight(&rig).kill().session();
    let resumed = rig.spawn(["run", "--json", "--resume", &root]);
    resumed.session();
    rig.write("go", "");
    assert_eq!(resumed.wait().ok().end()["usage"]["output_tokens"], 100);
    assert_each_ran_once(&rig);
}

#[test]
fn a_takeover_reaches_the_whole_tree() {
    let rig = Rig::new();
    let first = tree_in_flight(&rig);
    let second = rig.spawn(["run", "--json", "--resume", &first.session()]);
    first.wait().exits(1).prints("taken over");
    rig.write("go", "");
    second.wait().ok();
    assert_each_ran_once(&rig);
}

#[test]
fn cancelling_a_parent_stops_its_children_and_their_processes() {
    for after_a_crash in [false, true] {
        let rig = Rig::new();
        let mut run = tree_in_flight(&rig);
        let root = run.session();
        if after_a_crash {
            run.kill();
            rig.posel(["sessions", "cancel", &root]).ok();
        } else {
            run.signal(Signal::INT);
            assert_eq!(run.wait().exits(1).end()["status"], "cancelled");
        }
        let shown = rig.posel(["sessions", "show", "--json", &root]).events("tool_result");
        assert_eq!(statuses(&shown[0]["result"]), ["completed", "cancelled", "cancelled", "cancelled"]);
        assert!(rig.processes_with("echo gated").is_empty());
        assert_eq!(["gated", "queued"].map(|name| requests_of(&rig, name).len()), [2, 0]);
    }
}

#[test]
fn one_child_can_be_cancelled_alone() {
    let rig = Rig::new();
    let run = tree_in_flight(&rig);
    let sessions = rig.posel(["sessions", "list", "--all", "--json"]).json();
    let mut ids = sessions.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap());
    rig.posel(["sessions", "cancel", ids.find(|id| id.ends_with(".1")).unwrap()]).ok();
    eventually("the next in the queue", || rig.read("log").contains("queued"));
    rig.write("go", "");
    run.wait().ok();
    assert_eq!(statuses(&results_of(&rig, "root")[0]), ["completed", "cancelled", "completed", "completed"]);
}
