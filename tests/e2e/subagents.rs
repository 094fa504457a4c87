//! `delegate_task`: what children get, what their parent reads, and what stops them.

use std::{collections::BTreeSet, time::Duration};

use posel_tests::{Request, Rig, ScriptedModel, Step, Value, assert_contains, eventually, json};

/// Three names for this machine.
pub fn fleet() -> Rig {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[1-3]": {"backend": "local"}}}));
    rig
}

pub fn delegate(arguments: Value) -> Step {
    Step::call("delegate_task", arguments)
}

pub fn tasks(goals: &[&str]) -> Step {
    delegate(json!({"tasks": goals.iter().map(|goal| json!({"goal": goal})).collect::<Vec<_>>()}))
}

fn task_of(request: &Request) -> String {
    request.user_texts()[0].lines().next().unwrap().to_owned()
}

/// Gives each agent the steps of its task, however often it asks. After them it says `TASK done`.
pub fn cast<const N: usize>(rig: &Rig, parts: [(&'static str, Vec<Step>); N]) {
    rig.model().respond(move |request| {
        let task = task_of(request);
        let steps = parts.iter().find(|(name, _)| *name == task).map(|(_, steps)| steps);
        steps.and_then(|steps| steps.get(request.turn()).cloned()).unwrap_or(Step::say(&format!("{task} done")))
    });
}

pub fn requests_of(rig: &Rig, task: &str) -> Vec<std::sync::Arc<Request>> {
    rig.model().requests().into_iter().filter(|request| task_of(request) == task).collect()
}

/// The results that the agent with this task has read.
pub fn results_of(rig: &Rig, task: &str) -> Vec<Value> {
    requests_of(rig, task).last().unwrap().results()
}

pub fn statuses(digest: &Value) -> Vec<&str> {
    digest["results"].as_array().unwrap().iter().map(|result| result["status"].as_str().unwrap()).collect()
}

#[test]
fn each_agent_has_its_own_directory_and_variables() {
    let rig = Rig::new();
    let child = |name: &str, other: &str| {
        let meet = format!("touch ../{name}.here; until [ -e ../{other}.here ]; do sleep 0.02; done");
        let enter = format!("echo \"[$A] ${{PWD##*/}}\"; mkdir {name}; cd {name}; export A={name}; {meet}");
        vec![Step::run(&enter), Step::run("echo $A ${PWD##*/}")]
    };
    let look = || Step::run("echo $A ${PWD##*/}; env | grep -v '^OLDPWD=' | sort | cksum");
    let both = delegate(json!({"goal": "a", "context": "a detail"})).and_call("delegate_task", json!({"goal": "b"}));
    let root = vec![Step::run("mkdir p; cd p; export A=parent"), look(), both, look()];
    cast(&rig, [("root", root), ("a", child("a", "b")), ("b", child("b", "a"))]);
    rig.posel(["run", "--yes", "root"]).ok().prints("root done").says("✓ #1 completed");

    for name in ["a", "b"] {
        let results = results_of(&rig, name);
        assert_eq!(
            (&results[0]["output"], &results[1]["output"]),
            (&json!("[] p\n"), &json!(format!("{name} {name}\n")))
        );
    }
    let results = results_of(&rig, "root");
    assert_contains(&results[1]["output"], "parent p");
    assert_eq!(results[1]["output"], results[4]["output"]);
    assert_eq!(results[2]["results"][0]["summary"], "a done");
    let first = requests_of(&rig, "a")[0].text();
    assert!(first.contains("a detail") && !first.contains("export A=parent"));
}

#[test]
fn each_child_has_one_true_status() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"verify_attempts": 1}}));
    let call = delegate(json!({"tasks": [
        {"goal": "fine", "verify": "true"}, {"goal": "missing"}, {"goal": "slow", "timeout": 2},
        {"goal": "busy", "max_iterations": 1}, {"goal": "wrong", "verify": ["false"]},
    ]}));
    let slow =
        vec![Step::call("terminal", json!({"command": "sleep 6061", "background": true})), Step::run("sleep 6062")];
    let (missing, busy) = (vec![Step::error(404, "no such model")], vec![Step::run("true")]);
    cast(&rig, [("root", vec![call]), ("missing", missing), ("slow", slow), ("busy", busy)]);
    let run = rig.posel(["run", "--json", "root"]).ok();

    let digest = &results_of(&rig, "root")[0];
    assert_eq!(statuses(digest), ["completed", "failed", "timed_out", "out_of_budget", "unverified"]);
    assert_eq!(digest["results"][0]["verified"], true);
    assert_contains(&digest["results"][1]["error"], "no such model");
    assert_eq!(digest["results"][1]["summary"], Value::Null);
    assert!(rig.processes_with("sleep 606").is_empty());
    assert!(requests_of(&rig, "slow").len() <= 2);

    let lines = run.lines();
    assert_eq!((run.events("start").len(), run.events("end").len()), (1, 1));
    assert_eq!((&lines[0]["type"], &lines[lines.len() - 1]["type"]), (&json!("start"), &json!("end")));
    let ends = run.events("subagent").into_iter().filter(|line| line["event"]["type"] == "end");
    let mut shown: Vec<_> =
        ends.map(|line| format!("{} {}", line["name"], line["event"]["status"]).replace('"', "")).collect();
    shown.sort();
    assert_eq!(shown, ["#1 completed", "#2 failed", "#3 timed_out", "#4 out_of_budget", "#5 unverified"]);
}

#[test]
fn a_child_may_outlast_the_terminal_timeout() {
    let rig = Rig::new();
    rig.config(json!({"terminal": {"timeout": 1}, "delegation": {"child_timeout_seconds": 600}}));
    cast(&rig, [("root", vec![tasks(&["slow"])]), ("slow", vec![Step::say("late").after(Duration::from_secs(2))])]);
    rig.posel(["run", "root"]).ok();
    assert_eq!(statuses(&results_of(&rig, "root")[0]), ["completed"]);
}

#[test]
fn a_fleet_of_equal_summaries_costs_as_much_as_one_and_usage_adds_up() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[01-40]": {"backend": "local"}}, "delegation": {"max_concurrent_children": 3}}));
    rig.model().respond(|request| {
        let step = match (task_of(request).as_str(), request.turn()) {
            ("root", 0) => delegate(json!({"goal": "check", "for_each": "web*"})),
            ("check", _) if request.system().contains("web07") => Step::say("the disk is full"),
            _ => Step::say("all is well"),
        };
        step.usage(100, 1)
    });
    let end = rig.posel(["run", "--json", "root"]).ok().end();
    assert_eq!((&end["usage"]["input_tokens"], &end["usage"]["output_tokens"]), (&json!(4200), &json!(42)));
    let expected = json!({"statuses": {"completed": 40}, "results": [
        {"targets": "web[01-06,08-40]", "count": 39, "status": "completed", "summary": "all is well"},
        {"targets": "web07", "status": "completed", "summary": "the disk is full"},
    ]});
    assert_eq!(results_of(&rig, "root")[0], expected);
    let connections: BTreeSet<_> = requests_of(&rig, "check").iter().map(|request| request.connection).collect();
    assert!(connections.len() < 20, "children do not share connections: {connections:?}");
}

#[test]
fn what_does_not_fit_is_counted_and_has_a_handle() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[01-30]": {"backend": "local"}}, "tool_output": {"max_bytes": 4000}}));
    rig.model().respond(|request| match (task_of(request).as_str(), request.turn()) {
        ("root", 0) => delegate(json!({"goal": "check", "for_each": "web*"})),
        ("root", 1) => Step::call("read_output", json!({"handle": request.last_result()["handle"], "target": "web29"})),
        ("root", _) => Step::say("done"),
        _ if request.system().contains("web30") => Step::error(404, "gone"),
        _ => Step::say(&request.system().split("only target is ").nth(1).unwrap()[..6].repeat(300)),
    });
    rig.posel(["run", "root"]).ok();
    let results = results_of(&rig, "root");
    assert!(results[0].to_string().len() <= 4000);
    assert_eq!(results[0]["statuses"], json!({"completed": 29, "failed": 1}));
    assert_eq!(statuses(&results[0])[0], "failed");
    assert_eq!(results[0]["not_shown"][0]["status"], "completed");
    assert_contains(&results[1]["content"], &"web29.".repeat(300));
}

#[test]
fn children_queue_and_a_deep_tree_does_not_deadlock() {
    let rig = Rig::new();
    rig.config(json!({"delegation": {"max_concurrent_children": 1, "max_spawn_depth": 2}}));
    let leaf = vec![Step::run("echo in >> log; sleep 0.05; echo out >> log"), tasks(&["too deep"])];
    cast(&rig, [("root", vec![tasks(&["middle"; 2])]), ("middle", vec![tasks(&["leaf"; 2])]), ("leaf", leaf)]);
    let run = rig.posel(["run", "--json", "--yes", "root"]).ok();
    assert_eq!(rig.read("log"), "in\nout\n".repeat(4));
    assert_contains(&results_of(&rig, "leaf")[1]["error"], "disabled");
    assert!(requests_of(&rig, "too deep").is_empty());
    let is_deep_call =
        |line: &Value| line["name"] == "#2 > #1" && line["depth"] == 2 && line["event"]["tool"] == "terminal";
    assert!(run.events("subagent").iter().any(is_deep_call));
}

#[test]
fn the_tree_has_a_token_budget() {
    let rig = Rig::new();
    rig.config(json!({"delegation": {"max_concurrent_children": 1, "max_tree_tokens": 250}}));
    let costly = vec![Step::run("true").usage(100, 0), Step::say("done").usage(100, 0)];
    cast(&rig, [("root", vec![tasks(&["costly"; 3])]), ("costly", costly)]);
    rig.posel(["run", "root"]).ok();
    assert_eq!(statuses(&results_of(&rig, "root")[0]), ["completed", "out_of_budget", "out_of_budget"]);
    assert_eq!(requests_of(&rig, "costly").len(), 3);
}

#[test]
fn children_can_have_their_own_model() {
    let (rig, other) = (Rig::new(), ScriptedModel::start());
    rig.plant("a key", "delegation-key-0123456789");
    rig.config(
        json!({"delegation": {"base_url": other.url(), "model": "small", "api_key": "delegation-key-0123456789"}}),
    );
    other.respond(|request| Step::say(request.body()["model"].as_str().unwrap()));
    let call = delegate(json!({"tasks": [{"goal": "a"}, {"goal": "b", "model": "large"}]}));
    let results = &rig.agent([call])[0]["results"];
    assert_eq!((&results[0]["summary"], &results[1]["summary"]), (&json!("small"), &json!("large")));
    assert_eq!(other.last().headers["authorization"], "Bearer delegation-key-0123456789");
}

#[test]
fn a_faulty_call_starts_nobody() {
    let rig = fleet();
    let calls = [
        (json!({}), "give a `goal`"),
        (json!({"goal": "a", "tasks": [{"goal": "b"}]}), "not both"),
        (json!({"tasks": [{"goal": "a"}, {"context": "b"}]}), "each task needs"),
        (json!({"goal": "a", "for_each": "db*"}), "db*"),
        (json!({"goal": "a", "toolsets": ["termnal"]}), "terminal"),
        (json!({"tasks": [{"goal": "a", "colour": "red"}]}), "colour"),
    ];
    let results = rig.agent(calls.iter().flat_map(|(arguments, _)| [delegate(arguments.clone()), Step::run("true")]));
    results.iter().step_by(2).zip(calls).for_each(|(result, (_, why))| assert_contains(&result["error"], why));
    assert_eq!(rig.posel(["sessions", "list", "--all", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn children_are_found_through_their_parent_and_go_with_it() {
    let rig = Rig::new();
    let server = Step::call("terminal", json!({"command": "sleep 6063", "background": true}));
    cast(
        &rig,
        [("root", vec![tasks(&["serve"]), Step::call("process", json!({"action": "list"}))]), ("serve", vec![server])],
    );
    let root = rig.posel(["run", "--json", "root"]).ok().session();
    let results = results_of(&rig, "root");
    assert_eq!(results[0]["results"][0]["running_jobs"], 1);
    let job = results[1]["processes"][0]["session_id"].as_str().unwrap();

    let listed = |flags: &[&str]| {
        rig.posel([&["sessions", "list", "--json"], flags].concat()).json().as_array().unwrap().clone()
    };
    assert_eq!(listed(&[]).len(), 1);
    let child = listed(&["--all"]).into_iter().find(|row| row["kind"] == "subagent").unwrap();
    let child = child["id"].as_str().unwrap();
    rig.posel(["sessions", "show", &root[..6]]).ok().prints(child).prints("serve done");
    rig.posel(["sessions", "show", child]).ok().prints("sleep 6063");
    rig.posel(["run", "--resume", child]).exits(2).says(&root);
    assert_eq!(rig.posel(["run", "--json", "--continue", "more"]).ok().session(), root);

    rig.posel(["sessions", "rm", &root]).exits(2).says(job);
    rig.posel(["jobs", "kill", job]).ok();
    eventually("the job's end", || rig.processes_with("sleep 6063").is_empty());
    rig.posel(["sessions", "rm", &root]).ok();
    assert!(listed(&["--all"]).iter().all(|row| !row["id"].as_str().unwrap().starts_with(&root)));
}

#[test]
fn a_terminal_shows_the_tree_while_it_runs() {
    let rig = fleet();
    let call = delegate(json!({"goal": "wait", "for_each": "web*"}));
    cast(&rig, [("root", vec![call]), ("wait", vec![Step::run("until [ -e $POSEL_TARGET ]; do sleep 0.02; done")])]);
    let mut terminal = rig.terminal(["run", "--yes", "root"]);
    terminal.wait_until("three children at work", |screen| screen.matches("terminal  until").count() == 3);
    rig.write("web2", "");
    terminal.wait_for("2 sub-agents running, 1 ended");
    assert_contains(terminal.screen(), "✓ web2 completed  wait done");
    rig.write("web1", "");
    rig.write("web3", "");
    assert_eq!(terminal.wait(), 0);
    assert!(!terminal.screen().contains("running"), "{}", terminal.screen());
}
