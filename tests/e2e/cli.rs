//! What `posel run` prints and asks, in pipes and on a terminal.

use posel_tests::{Launch, Rig, Signal, Step, Terminal, assert_contains, eventually, json, process};

const DANGEROUS: &str = "rm -rf ~/data";

fn asking_to_delete(rig: &Rig) -> Terminal {
    rig.write(rig.home().join("data/file"), "");
    rig.script([Step::run(DANGEROUS), Step::say("finished")]);
    // The shell reports whether the terminal's modes were put back.
    let script = r#"trap : INT; before=$(stty -g); "$0" run tidy; echo "status $?"; [ "$before" = "$(stty -g)" ]"#;
    let terminal = Terminal::start(rig.program("bash").args(["-c", script]).arg(rig.binary()));
    terminal.wait_for("Allow?");
    terminal
}

#[test]
fn a_pipe_gets_the_answer_alone() {
    let rig = Rig::new();
    rig.script([
        Step::say("Let me look.").and_call("terminal", json!({"command": "echo $((6 * 7))"})),
        Step::say("It is 42."),
    ]);
    let output = rig.command(["run", "-"]).run_with("what is it?").ok().says("Let me look.").says("terminal on local");
    assert_eq!(output.stdout, "It is 42.\n");
    assert!(!output.stderr.contains('\x1b'));
    assert_contains(rig.model().last().text(), "what is it?");
}

#[test]
fn json_events_hold_values_between_a_start_and_an_end() {
    let rig = Rig::new();
    let command = r"printf 'k\305'; sleep 0.2; printf '\257n'";
    rig.script([Step::run(command).usage(10, 1), Step::say("A horse.").usage(20, 2)]);
    let output = rig.posel(["run", "--json", "--yes", "look"]).ok();
    assert_eq!(output.lines()[0]["type"], "start");
    assert_eq!(output.events("tool_call")[0]["arguments"]["command"], command);
    assert_eq!(output.events("tool_result")[0]["result"]["output"], "kůn");
    assert_eq!(output.events("output").iter().filter_map(|event| event["text"].as_str()).collect::<String>(), "kůn");
    let end = output.end();
    assert_eq!([&end["status"], &end["answer"]], ["completed", "A horse."]);
    assert_eq!([&end["usage"]["input_tokens"], &end["usage"]["output_tokens"]], [30, 3]);
}

#[test]
fn json_ends_with_end_when_the_controller_dies() {
    let rig = Rig::new();
    rig.script([Step::run("echo begun-$((1 + 1)); sleep 600")]);
    let server = rig.serve();
    let running = rig.spawn(["run", "--json", "--yes", "wait"]);
    running.wait_for("begun-2");
    server.kill();
    let end = running.wait().exits(1).end();
    assert_eq!(end["status"], "failed");
    assert_contains(&end["error"], "controller");
}

#[test]
fn a_run_that_does_not_complete_says_how_to_go_on() {
    let rig = Rig::new();
    rig.script([Step::run("echo $((1 + 1)) > begun; sleep 600")]);
    let mut running = rig.spawn(["run", "--yes", "wait"]);
    running.until("the command", || rig.exists("begun").then_some(()));
    running.signal(Signal::INT);
    let output = running.wait().exits(1).says("cancelled");
    let session = output.stderr.rsplit("posel run --resume ").next().unwrap().trim();
    rig.script([Step::say("resumed")]);
    rig.posel(["run", "--resume", session, "go on"]).ok().prints("resumed");
}

#[test]
fn a_terminal_shows_calls_live_output_diffs_and_tokens() {
    let rig = Rig::new();
    rig.write("app.conf", "port 80\n");
    rig.script([
        Step::run(r"seq 1000 1500; printf '\033]0;%s\007' title$((1 + 1)); until [ -e go ]; do sleep 0.05; done"),
        Step::call("patch", json!({"mode": "replace", "path": "app.conf", "old_string": "80", "new_string": "81"})),
        Step::say_in_pieces(["Moved \x1b", "[2Jto 81."]).usage(120, 7),
    ]);
    let mut terminal = rig.terminal(["run", "--yes", "move the port"]);
    terminal.wait_for("  1499\n  1500");
    assert!(terminal.screen().lines().count() < 12, "{}", terminal.screen());
    rig.write("go", "");
    assert_eq!(terminal.wait(), 0);
    for shown in ["● terminal on local", "more lines", "● patch on local", "-port 80", "Moved to 81.", "tokens in"]
    {
        assert_contains(terminal.screen(), shown);
    }
    assert_contains(terminal.transcript(), "\x1b[32m+port 81");
    assert!(!terminal.transcript().contains("title2") && !terminal.transcript().contains("\x1b[2J"));
}

#[test]
fn no_color_is_honoured() {
    let rig = Rig::new();
    rig.env("NO_COLOR", "1").env("TERM", "dumb").script([Step::run("sleep 0.4; false"), Step::say("done")]);
    let mut terminal = rig.terminal(["run", "--yes", "fail"]);
    assert_eq!(terminal.wait(), 0);
    assert_contains(terminal.screen(), "exit 1");
    assert!(!terminal.transcript().contains('\x1b'), "{:?}", terminal.transcript());
}

#[test]
fn a_yes_at_the_prompt_runs_the_command() {
    let rig = Rig::new();
    let mut terminal = asking_to_delete(&rig);
    terminal.send("maybe\r");
    terminal.wait_until("the question again", |screen| screen.matches("Allow?").count() == 2);
    assert!(rig.home().join("data").exists());
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    assert!(!rig.home().join("data").exists());
}

#[test]
fn the_reason_for_a_no_reaches_the_model() {
    let rig = Rig::new();
    let mut terminal = asking_to_delete(&rig);
    terminal.send("n it is neededd\x7f tomorrow\r");
    assert_eq!(terminal.wait(), 0);
    assert_contains(rig.model().last().last_result(), "it is needed tomorrow");
    assert!(rig.home().join("data").exists());
}

#[test]
fn ctrl_c_at_a_prompt_cancels_and_restores_the_terminal() {
    let rig = Rig::new();
    let mut terminal = asking_to_delete(&rig);
    terminal.send("\x03");
    assert_eq!(terminal.wait(), 0);
    assert_contains(terminal.screen(), "status 1");
    assert!(rig.home().join("data").exists());
}

#[test]
fn a_prompt_answered_elsewhere_is_withdrawn() {
    let rig = Rig::new();
    let _server = rig.serve();
    let mut first = asking_to_delete(&rig);
    let session = rig.posel(["sessions", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    let mut second = rig.terminal(["sessions", "attach", &session]);
    second.wait_for("Allow?");
    second.send("y\r");
    assert_eq!((first.wait(), second.wait()), (0, 0));
    assert_contains(first.screen(), "Answered by");
    assert_contains(first.screen(), "finished");
}

#[test]
fn a_detached_run_starts_a_controller_and_can_be_followed_or_cancelled() {
    let rig = Rig::new();
    rig.script([
        Step::run("until [ -e go ]; do sleep 0.05; done"),
        Step::say("all done"),
        Step::run("sleep $((600 + 2))"),
    ]);
    let session = rig.posel(["run", "--detach", "--yes", "wait"]).ok().stdout;
    let attached = rig.spawn(["sessions", "attach", session.trim(), "--json"]);
    attached.wait_for("tool_call");
    rig.posel(["sessions", "show", session.trim()]).ok().prints("> wait").prints("until [ -e go ]");
    rig.write("go", "");
    assert_eq!(attached.wait().ok().end()["answer"], "all done");

    let second = rig.posel(["run", "--detach", "--yes", "--json", "wait"]).ok().session();
    eventually("the command", || !rig.processes_with("sleep 602").is_empty());
    rig.posel(["sessions", "cancel", &second]).ok();
    assert_eq!(rig.posel(["sessions", "attach", &second, "--json"]).exits(1).end()["status"], "cancelled");

    let [server] = rig.processes_with("serve --detached")[..] else { panic!("expected one controller") };
    process::signal(server, Signal::TERM);
    eventually("the controller's exit", || !process::is_alive(server));
}

#[test]
fn a_controller_that_cannot_start_says_why() {
    let rig = Rig::new();
    rig.config(json!({"termnal": {}}));
    rig.posel(["run", "--detach", "wait"]).exits(2).says("termnal");
}

#[test]
fn a_job_on_a_pty_is_driven_key_by_key() {
    let rig = Rig::new();
    let command = "echo ready; read name; echo hello $name; read more; exit 5";
    rig.call("terminal", json!({"command": command, "background": true, "pty": true}));
    let job = rig.posel(["jobs", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    let mut terminal = rig.terminal(["jobs", "attach", &job]);
    terminal.wait_for("ready");
    terminal.send("Eva\r");
    terminal.wait_for("hello Eva");
    terminal.send("\x1d");
    assert_eq!(terminal.wait(), 0);
    rig.command(["jobs", "attach", &job]).run_with("bye\n").exits(5).prints("hello Eva");
}

#[test]
fn tools_are_listed_and_called() {
    let rig = Rig::new();
    let tools = rig.posel(["tools", "list", "-t", "file", "--json"]).ok().json();
    let terminal = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "terminal").unwrap();
    assert!(terminal.as_object().unwrap().keys().eq(["name", "toolset", "enabled", "deferred", "reason"]));
    assert_eq!(terminal["enabled"], false);
    let called = rig.command(["tools", "call", "terminal", "-"]).run_with(r#"{"command": "echo hi"}"#).ok();
    assert_contains(&called.json()["output"], "hi");
    assert!(rig.posel(["tools", "call", "read_file", r#"{"path": "absent"}"#]).exits(1).json()["error"].is_string());
}

#[test]
fn help_and_completions_need_no_profile() {
    let rig = Rig::new();
    rig.env("POSEL_HOME", rig.write("a-file", ""));
    rig.posel(["exec", "--help"]).ok().prints("Examples:");
    let script = rig.posel(["completions", "bash"]).ok().prints("--max-fail").stdout;
    rig.program("bash").arg("-n").run_with(script).ok();
}
