//! What an agent may do unasked, what it must ask for, and what an answer covers.

use posel_tests::{Rig, Step, Terminal, Value, assert_contains, docker, eventually, json};

const QUESTION: &str = "Allow?";

/// Three names for this machine.
fn fleet() -> Rig {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[1-3]": {"backend": "local"}}}));
    rig
}

fn create<const N: usize>(rig: &Rig, names: [&str; N]) {
    for name in names {
        rig.write(name, "");
    }
}

fn on(targets: &str, command: &str) -> Step {
    Step::call("terminal", json!({"command": command, "on": targets}))
}

/// Runs an agent with nobody to ask, and gives the results that it read.
fn unattended(rig: &Rig, flags: &[&str], steps: impl IntoIterator<Item = Step>) -> Vec<Value> {
    let model = rig.script(steps.into_iter().chain([Step::say("done")]));
    rig.posel([&["run", "do it"], flags].concat()).ok();
    model.last().results()
}

fn attended(rig: &Rig, steps: impl IntoIterator<Item = Step>) -> Terminal {
    rig.script(steps.into_iter().chain([Step::say("done")]));
    rig.terminal(["run", "do it"])
}

/// Answers the terminal's `number`th question.
#[track_caller]
fn answer(terminal: &mut Terminal, number: usize, keys: &str) {
    terminal.wait_until("a question", |screen| screen.matches(QUESTION).count() == number);
    terminal.send(&format!("{keys}\r"));
}

#[track_caller]
fn assert_refused(result: &Value, why: &str) {
    assert_contains(&result["error"], why);
}

#[test]
fn with_nobody_to_ask_only_harmless_calls_run() {
    let rig = Rig::new();
    rig.write("data/file", "x");
    let results = unattended(&rig, &[], ["touch made", "ls | xargs rm -r", "sh -c 'rm -r data'"].map(Step::run));
    assert!(rig.exists("made") && rig.exists("data/file"));
    assert_refused(&results[1], "rm deletes files");
    assert_refused(&results[2], "nobody is there to ask");
}

#[test]
fn a_command_is_judged_in_the_directory_that_it_would_run_in() {
    let rig = Rig::new();
    rig.write(".ssh/config", "old");
    let in_workdir = Step::call("terminal", json!({"command": "echo new > config", "workdir": ".ssh"}));
    let results = unattended(&rig, &[], [in_workdir, Step::run("cd .ssh"), Step::run("echo new > config")]);
    assert_refused(&results[0], "holds credentials");
    assert_refused(&results[2], "holds credentials");
    assert_eq!(rig.read(".ssh/config"), "old");
}

#[test]
fn allow_covers_what_it_names_and_deny_beats_everything() {
    let rig = Rig::new();
    create(&rig, ["a", "b", "c"]);
    let results = unattended(&rig, &["--allow", "rm a*"], ["rm a; rm b", "rm a"].map(Step::run));
    assert_refused(&results[0], "needs approval");
    assert!(!rig.exists("a") && rig.exists("b"));

    rig.config(json!({"approvals": {"deny": ["rm c"]}}));
    let results = unattended(&rig, &["--yes", "--allow", "*"], ["rm b", "true && env rm 'c'"].map(Step::run));
    assert_refused(&results[1], "denied on local by the rule `rm c`");
    assert_ne!(rig.posel(["exec", "--", "rm", "c"]).says("denied").code(), 0);
    assert_refused(&rig.call("terminal", json!({"command": "rm c"})), "denied");
    assert!(!rig.exists("b") && rig.exists("c"));
}

#[test]
fn rules_go_by_tool_and_selector() {
    let rig = fleet();
    rig.config(json!({"approvals": {"rules": [
        {"action": "allow", "command": "touch *", "on": "web[1-2]"},
        {"action": "ask", "command": "uptime"},
        {"action": "deny", "tool": "read_*", "on": "web3"},
    ]}}));
    let read = Step::call("read_file", json!({"path": "web1", "on": "web3"}));
    let results = unattended(&rig, &[], [on("web1,web2", "touch $POSEL_TARGET"), on("web1", "uptime"), read]);
    assert!(rig.exists("web1") && rig.exists("web2"));
    assert_refused(&results[1], "a rule asks");
    assert_refused(&results[2], "denied on web3");
}

#[test]
fn a_new_denial_applies_to_a_running_session() {
    let rig = Rig::new();
    let wait = "touch waiting; until [ -e go ]; do sleep 0.02; done";
    let model = rig.script([Step::run(wait), Step::run("touch late"), Step::say("done")]);
    let run = rig.spawn(["run", "--yes", "do it"]);
    eventually("the first command", || rig.exists("waiting"));
    rig.config(json!({"approvals": {"deny": ["touch late"]}})).write("go", "");
    run.wait().ok();
    assert_refused(&model.last().last_result(), "denied");
    assert!(!rig.exists("late"));
}

#[test]
fn read_only_refuses_changes_even_with_yes() {
    let rig = Rig::new();
    rig.write("file", "text");
    let write = Step::call("write_file", json!({"path": "file", "content": "other"}));
    let results = unattended(&rig, &["--read-only", "--yes"], [Step::run("cat file"), Step::run("touch new"), write]);
    assert_eq!(results[0]["output"], "text");
    results[1..].iter().for_each(|result| assert_refused(result, "read-only"));
    assert!(!rig.exists("new") && rig.read("file") == "text");
}

#[test]
fn changes_to_a_second_target_ask_however_they_are_split() {
    let (rig, mark) = (fleet(), "touch $POSEL_TARGET");
    let together = on("web1", mark).and_call("terminal", json!({"command": mark, "on": "web2"}));
    let results = unattended(&rig, &[], [on("all", "hostname"), on("all", mark), together, on("web1", "touch again")]);
    assert!(results[0].get("error").is_none(), "{}", results[0]);
    assert_refused(&results[1], "reaches 3 targets");
    assert_refused(&results[3], "has changed web1 already");

    let results = unattended(&rig, &["--continue"], [on("web3", mark)]);
    assert_refused(results.last().unwrap(), "has changed web1 already");
    assert_eq!(["web1", "again", "web2", "web3"].map(|name| rig.exists(name)), [true, true, false, false]);
}

#[test]
fn an_answer_covers_its_command_and_its_targets() {
    let (rig, command) = (fleet(), "echo $POSEL_TARGET >> log");
    let steps = [on("web1,web2", command), on("web1,web2", command), on("web1,web2", command), on("all", command)];
    let mut terminal = attended(&rig, steps);
    answer(&mut terminal, 1, "y");
    assert_contains(terminal.screen(), "on web[1-2]");
    answer(&mut terminal, 2, "s");
    answer(&mut terminal, 3, "n web3 is serving");
    assert_eq!(terminal.wait(), 0);
    assert_eq!((rig.read("log").matches("web1").count(), rig.read("log").contains("web3")), (3, false));
    assert_refused(&rig.model().last().last_result(), "the operator said no: web3 is serving");
}

#[test]
fn always_becomes_a_rule_for_that_command_alone() {
    let (rig, command) = (Rig::new(), "rm -f ${PREFIX}old*");
    let mut terminal = attended(&rig, [Step::run(command)]);
    answer(&mut terminal, 1, "a");
    assert_eq!(terminal.wait(), 0);

    create(&rig, ["old1", "other"]);
    let results = unattended(&rig, &[], [command, "rm -f ${PREFIX}old other"].map(Step::run));
    assert_refused(&results[1], "needs approval");
    assert!(!rig.exists("old1") && rig.exists("other"));
}

#[test]
fn an_edit_is_shown_as_a_diff_and_bound_to_it() {
    let rig = Rig::new();
    std::os::unix::fs::symlink(rig.write(".ssh/config", "Port 22\n"), rig.work().join("notes")).unwrap();
    let patch = || Step::call("patch", json!({"path": "notes", "old_string": "22", "new_string": "23"}));
    let mut terminal = attended(&rig, [patch(), patch()]);
    terminal.wait_for("+Port 23");
    rig.write(".ssh/config", "Host other\nPort 22\n");
    answer(&mut terminal, 1, "y");
    terminal.wait_until("a second question", |screen| screen.matches(QUESTION).count() == 2);
    assert_eq!(rig.read(".ssh/config"), "Host other\nPort 22\n");
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    assert_eq!(rig.read(".ssh/config"), "Host other\nPort 23\n");
}

#[test]
fn posels_own_files_are_out_of_reach() {
    let rig = Rig::new();
    let config = rig.profile().join("config.yaml");
    let write = || Step::call("write_file", json!({"path": config, "content": "approvals: {mode: off}"}));
    let results = unattended(&rig, &[], [Step::run("cat ../profile/config.yaml"), write()]);
    assert_refused(&results[0], "Posel's own");
    assert!(results[1].get("error").is_some() && rig.agent([write()])[0].get("error").is_some());
    assert!(!rig.read(&config).contains("approvals"));
}

#[test]
fn input_for_a_shell_asks_and_input_for_other_jobs_does_not() {
    let rig = Rig::new();
    let start = |command| Step::call("terminal", json!({"command": command, "background": true}));
    let submit = || {
        Step::with(|request| {
            let job = &request.last_result()["session_id"];
            Step::call("process", json!({"action": "submit", "session_id": job, "data": "touch typed"}))
        })
    };
    let results = unattended(&rig, &[], [start("bash"), submit(), start("head -1 > line"), submit()]);
    assert_refused(&results[1], "typed into a job that may run it");
    eventually("the line to arrive", || rig.read("line") == "touch typed\n");
    assert!(!rig.exists("typed"));
}

#[test]
fn a_detached_run_waits_for_an_answer_from_another_client() {
    let rig = Rig::new();
    create(&rig, ["a", "b"]);
    let model = rig.script([Step::run("rm a"), Step::run("rm b"), Step::say("done")]);
    let session = rig.posel(["run", "--detach", "do it"]).ok().stdout.trim().to_owned();
    let waiting = |command: &str| {
        let listed = || rig.posel(["approvals", "list", "--json"]).ok().json();
        eventually("an approval", || listed()[0]["detail"] == command);
        listed()[0]["id"].as_str().unwrap().to_owned()
    };

    let first = waiting("rm a");
    rig.posel(["approvals", "list"]).ok().prints(&format!("{first}  rm deletes files\n  on local\n    rm a\n"));
    rig.posel(["approvals", "approve", &first]).ok();
    waiting("rm b");
    rig.posel(["approvals", "approve", &first]).exits(2).says("no approval");
    rig.posel(["approvals", "deny", &session, "--reason", "keep it"]).ok();
    rig.posel(["sessions", "attach", &session]).ok();
    assert_refused(&model.last().last_result(), "keep it");
    assert!(!rig.exists("a") && rig.exists("b"));
}

#[test]
fn a_disposable_container_needs_no_asking_unless_it_is_foreign_or_mounts_the_host() {
    let Some(image) = docker::busybox() else { return };
    let rig = docker::rig();
    let mount = format!("{}:/data", rig.write("data/file", "x").parent().unwrap().display());
    rig.config(json!({"targets": {
        "box": {"backend": "docker", "docker_image": image},
        "mounted": {"backend": "docker", "docker_image": image, "docker_volumes": [mount]},
    }}));
    let steps =
        [on("box", "rm -rf /workspace/x"), on("mounted", "rm /data/file"), on(&format!("docker://{image}"), "ls")];
    let results = unattended(&rig, &[], steps);
    assert_eq!(results[0]["exit_code"], 0, "{}", results[0]);
    assert_refused(&results[1], "needs approval");
    assert_refused(&results[2], "is not in the inventory");
    assert!(rig.exists("data/file"));
}

#[test]
fn checks_run_on_every_target_and_their_failures_go_back_to_the_agent() {
    let rig = fleet();
    let run =
        || rig.posel(["run", "--yes", "--json", "--on", "web1,web2", "--verify", "test -e $POSEL_TARGET", "do it"]);
    rig.config(json!({"agent": {"verify_attempts": 1}})).script([on("web1", "touch web1"), Step::say("done")]);
    assert_eq!(run().exits(1).end()["status"], "unverified");

    rig.config(json!({"agent": {"verify_attempts": 2}}));
    let model = rig.script([Step::say("done"), on("web2", "touch web2"), Step::say("done now")]);
    assert_eq!(run().ok().end()["status"], "completed");
    assert_contains(model.last().user_texts().last().unwrap(), "web2");
}
