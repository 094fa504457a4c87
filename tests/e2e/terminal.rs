//! The `terminal` tool: state, endings, and the things that must never make it hang.

use posel_tests::process::{self, Signal};
use posel_tests::{Rig, Step, assert_contains, conformance, eventually, skip};
use serde_json::{Value, json};

conformance!(
    a_child_that_holds_the_pipe_does_not_hold_the_call,
    a_timeout_kills_the_whole_tree,
    nothing_waits_for_an_editor_or_a_terminal,
    a_failed_command_leaves_the_next_one_alone,
    directory_and_exports_carry_over,
    a_lost_directory_runs_nothing_elsewhere,
    the_command_reaches_the_shell_as_it_is,
    long_output_is_cut_and_its_middle_can_be_read,
    output_is_shown_live_and_an_interrupt_kills_the_tree,
);

pub fn output(result: &Value) -> &str {
    result["output"].as_str().unwrap_or_else(|| panic!("there is no output in {result}"))
}

/// Those of the process ids in `text` that are alive on the target.
pub fn alive(rig: &Rig, text: &str) -> Vec<String> {
    let pids: Vec<&str> = text.split_whitespace().filter(|word| word.parse::<u32>().is_ok()).collect();
    assert!(!pids.is_empty(), "there is no process id in {text:?}");
    let listing = rig.sh(&format!("for pid in {}; do [ ! -e /proc/$pid ] || echo $pid; done", pids.join(" ")));
    listing.lines().map(str::to_owned).collect()
}

fn a_child_that_holds_the_pipe_does_not_hold_the_call(rig: &Rig) {
    let results = rig.agent([Step::run("sleep 300 & echo started $!"), Step::run("setsid sleep 300 & echo $!")]);
    assert!(output(&results[0]).starts_with("started"));
    for result in &results {
        assert_eq!(result["exit_code"], 0, "{result}");
        assert_eq!(alive(rig, output(result)).len(), 1);
        rig.posel(["jobs", "kill", result["session_id"].as_str().unwrap()]).ok();
        assert!(alive(rig, output(result)).is_empty());
    }
}

fn a_timeout_kills_the_whole_tree(rig: &Rig) {
    let command = "echo one; setsid sleep 901 & echo $!; (trap '' TERM; exec sleep 902) & echo $!
        sleep 903 & echo $!; kill -STOP $!; (setsid sleep 904 & echo $!); sh -c 'echo $$; exec sleep 905'";
    let result = rig.call("terminal", json!({"command": command, "timeout": 2}));
    assert_eq!((&result["outcome"], &result["exit_code"]), (&json!("timed_out"), &json!(124)), "{result}");
    assert!(output(&result).starts_with("one\n") && output(&result).lines().count() >= 6, "{result}");
    assert_eq!(alive(rig, output(&result)), [""; 0]);
    assert!(result.get("session_id").is_none(), "{result}");
}

fn nothing_waits_for_an_editor_or_a_terminal(rig: &Rig) {
    rig.env("EDITOR", "vi").env("GIT_EDITOR", "vi").env("GIT_SEQUENCE_EDITOR", "vi").env("PAGER", "less");
    let results =
        rig.agent(["read x </dev/tty", "cat; echo end", "$EDITOR notes", "echo page | $PAGER"].map(Step::run));
    assert_eq!(results[0]["outcome"], "failed");
    assert_contains(output(&results[0]), "/dev/tty");
    assert_eq!((output(&results[1]), output(&results[3])), ("end\n", "page\n"));
    assert_contains(output(&results[2]), "no editor can be opened");
}

#[test]
fn vim_called_by_name_does_its_commands_and_waits_for_no_keys() {
    let rig = Rig::new();
    rig.write("notes", "old\n");
    let results = rig.agent(["vim notes", "vim -c s/old/new/ -c wq notes"].map(Step::run));
    assert_eq!((&results[0]["exit_code"], &results[1]["exit_code"]), (&json!(1), &json!(0)));
    assert_eq!(rig.read("notes"), "new\n");
}

#[test]
fn git_fails_at_its_editor_and_never_reads_the_operators_terminal() {
    let rig = Rig::new();
    if rig.sh("command -v git || true").is_empty() {
        return skip("git is not installed");
    }
    rig.env("EDITOR", "vi").env("GIT_SEQUENCE_EDITOR", "vi");
    rig.write(rig.home().join(".gitconfig"), "[user]\nname = A\nemail = a@example.org\n[core]\neditor = vi\n");
    rig.sh("git init -q; for n in 1 2; do git commit -q --allow-empty -m $n; done");
    let history = rig.sh("git log --format=%H");
    let commands = ["git rebase -i HEAD~1", "touch a; git add a; git commit", "read x </dev/tty"];
    let model = rig.script(commands.map(Step::run).into_iter().chain([Step::say("done")]));
    let mut terminal = rig.terminal(["run", "--yes", "do it"]);
    terminal.send("typed\r");
    assert_eq!(terminal.wait(), 0);

    let results = model.last().results();
    assert!(results.iter().all(|result| result["outcome"] == "failed"), "{results:?}");
    results[..2].iter().for_each(|result| assert_contains(output(result), "no editor can be opened"));
    assert_eq!(rig.sh("git log --format=%H"), history);
}

fn a_failed_command_leaves_the_next_one_alone(rig: &Rig) {
    let results =
        rig.agent(["set -euo pipefail; false", "exit 7", "kill -9 $$", "false; echo $NONE alive"].map(Step::run));
    let codes: Vec<_> = results.iter().map(|result| result["exit_code"].as_i64()).collect();
    assert_eq!(codes, [Some(1), Some(7), None, Some(0)]);
    assert_eq!(results[2]["signal"], 9);
    assert_eq!(output(&results[3]), "alive\n");
}

fn directory_and_exports_carry_over(rig: &Rig) {
    let show = r#"echo "${PWD##*/}|$A|${B-unset}|${LOCAL-unset}|${HOME-unset}""#;
    let results = rig.agent([
        Step::run("mkdir -p 'a b/c'; cd 'a b'; export A=\"it's\nžlutý\" B=1; LOCAL=1; unset HOME; exit 3"),
        Step::run(show),
        Step::call("terminal", json!({"command": "echo ${PWD##*/}; unset B", "workdir": "c"})),
        Step::call("terminal", json!({"command": "true", "workdir": "missing"})),
        Step::run(show),
    ]);
    assert_eq!(output(&results[1]), "a b|it's\nžlutý|1|unset|unset\n");
    assert_eq!(output(&results[2]), "c\n");
    assert_contains(&results[3]["error"], "a b/missing");
    assert_eq!(output(&results[4]), "a b|it's\nžlutý|unset|unset|unset\n");
    assert_eq!(output(&rig.agent([Step::run("echo ${A-unset}")])[0]), "unset\n", "another agent has its own state");
}

fn a_lost_directory_runs_nothing_elsewhere(rig: &Rig) {
    for background in [false, true] {
        let results = rig.agent([
            Step::run("mkdir -p outer/inner; cd outer/inner; export A=kept; rmdir ../inner"),
            Step::call("terminal", json!({"command": "touch marker", "background": background})),
            Step::run("echo ${PWD##*/} $A; ls"),
        ]);
        assert_eq!(results[1]["outcome"], "failed");
        assert_contains(&results[1]["error"], "did not run");
        assert_eq!(output(&results[2]), "outer kept\n");
    }
}

fn the_command_reaches_the_shell_as_it_is(rig: &Rig) {
    let text = "'a' \"b\" \\n $c `d` !e\n".repeat(7000);
    assert!(text.len() > 128 << 10, "it is to be longer than an argument may be");
    let results = rig.agent([
        Step::run(&format!("wc -c <<'END'\n{text}END")),
        Step::run("echo out; echo err >&2; printf '\\033[31mred\\033[0m \\377\\n'; echo $POSEL_TARGET"),
        Step::run("true\nno-such-program"),
    ]);
    assert_eq!(output(&results[0]).trim(), text.len().to_string());
    assert_eq!(output(&results[1]), format!("out\nerr\nred \u{fffd}\n{}\n", results[1]["target"].as_str().unwrap()));
    assert_eq!(results[2]["exit_code"], 127);
    assert_contains(output(&results[2]), "no-such-program");
}

#[test]
fn a_configured_directory_may_start_at_home() {
    let rig = Rig::new();
    rig.write(rig.home().join("project/file"), "");
    rig.config(json!({"terminal": {"cwd": "~/project"}}));
    assert_eq!(output(&rig.call("terminal", json!({"command": "ls"}))), "file\n");
}

fn long_output_is_cut_and_its_middle_can_be_read(rig: &Rig) {
    rig.config(json!({"tool_output": {"max_bytes": 20_000}}));
    let results = rig.agent([
        Step::run("echo ran >> runs; seq 1 200000"),
        Step::with(|request| {
            Step::call("read_output", json!({"handle": request.last_result()["handle"], "offset": 99_999, "limit": 3}))
        }),
    ]);
    let shown = output(&results[0]);
    assert!(shown.starts_with("1\n2\n") && shown.ends_with("199999\n200000\n") && shown.len() < 20_000);
    assert_eq!(results[0]["total_bytes"], 1_288_895);
    assert_eq!(results[1]["content"], "99999|99999\n100000|100000\n100001|100001\n");
    assert_eq!(rig.sh("cat runs"), "ran\n");
}

fn output_is_shown_live_and_an_interrupt_kills_the_tree(rig: &Rig) {
    let command = "setsid sleep 300 & echo $! $$ > pids; echo $((6 * 7)) is live; wait";
    let model = rig.script([Step::run(command), Step::say("done")]);
    let mut run = rig.spawn(["run", "--yes", "--json", "do it"]);
    run.wait_for("42 is live");
    run.signal(Signal::INT);
    assert_eq!(run.wait().exits(1).end()["status"], "cancelled");
    assert_eq!(alive(rig, &rig.sh("cat pids")), [""; 0]);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_flood_with_a_stalled_client_costs_no_memory_and_delays_nobody() {
    let rig = Rig::new();
    let server = rig.serve();
    let worker = rig.sh("cut -d ' ' -f 4 /proc/$PPID/stat").trim().parse().unwrap();
    let before = [server.pid(), worker].map(process::rss);
    let flood =
        "while [ ! -e go ]; do echo waiting >&2; sleep 0.05; done; head -c 500M /dev/zero | tr '\\0' x; touch over";
    let model = rig.script([Step::run(flood), Step::say("done")]);
    let mut client = rig.spawn(["run", "--yes", "--json", "do it"]);
    client.wait_for(r"waiting\n");
    client.signal(Signal::STOP);
    rig.write("go", "");
    assert_eq!(rig.sh("echo responsive"), "responsive\n");
    eventually("the flood is over", || rig.exists("over"));
    model.wait_for_requests(2);

    for (pid, before) in [server.pid(), worker].into_iter().zip(before) {
        let growth = process::peak_rss(pid).saturating_sub(before);
        assert!(growth < 64 << 20, "{} grew by {} MiB", process::command_line(pid), growth >> 20);
    }
    let waiting = output(&model.last().last_result()).matches("waiting\n").count() * "waiting\n".len();
    assert_eq!(model.last().last_result()["total_bytes"], (500 << 20) + waiting);
    client.signal(Signal::CONT);
    client.wait().ok();
}
