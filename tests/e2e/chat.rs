//! The conversation that `posel` alone opens, through a real terminal.

use std::os::unix::fs::PermissionsExt;

use posel_tests::process::signal;
use posel_tests::{Launch, Rig, ScriptedModel, Signal, Step, Terminal, assert_contains, docker, eventually, json};

/// Waits until the last line is an empty prompt.
#[track_caller]
fn at_prompt(terminal: &Terminal) {
    terminal.wait_until("the prompt", |screen| screen.trim_end().ends_with('›'));
}

#[track_caller]
pub fn open(rig: &Rig, arguments: &[&str]) -> Terminal {
    let terminal = rig.terminal(arguments);
    at_prompt(&terminal);
    terminal
}

/// Enters a line, and waits for `answer` and the prompt after it.
#[track_caller]
pub fn say(terminal: &mut Terminal, line: &str, answer: &str) {
    terminal.send(&format!("{line}\r"));
    terminal.wait_for(answer);
    at_prompt(terminal);
}

/// Presses Ctrl-D, and returns the session that it says to come back to.
#[track_caller]
fn leave(mut terminal: Terminal) -> String {
    terminal.send("\x04");
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
    terminal.screen().rsplit_once("To come back: posel --resume ").unwrap().1.trim().to_owned()
}

#[test]
fn turns_share_a_session_that_can_be_resumed() {
    let rig = Rig::new();
    rig.write("port.conf", "port = 80\n");
    let edit = json!({"path": "port.conf", "old_string": "80", "new_string": "81"});
    let model = rig.script([Step::run("export OLD=$PWD; cd /; echo out$((1+1))"), Step::say("First.")]);
    let mut terminal = open(&rig, &[]);
    say(&mut terminal, "one", "First.");
    ["● terminal on local", "  out2", "tokens in"].iter().for_each(|part| assert_contains(terminal.screen(), part));
    model.script([Step::run("pwd; cd $OLD"), Step::say("Second."), Step::call("patch", edit), Step::say("Third.")]);
    say(&mut terminal, "two", "Second.");
    assert!(model.last().last_result()["output"].as_str().unwrap().starts_with("/\n"));
    let session = leave(terminal);

    let mut terminal = open(&rig, &[]);
    say(&mut terminal, "/resume", &session);
    say(&mut terminal, &format!("/resume {}", &session[..6]), "> two\n\nSecond.");
    say(&mut terminal, "three", "Third.");
    assert_eq!(model.last().user_texts(), ["one", "two", "three"]);
    assert_contains(terminal.transcript(), "\x1b[32m+port = 81");

    model.script([Step::say("Fourth.")]);
    say(&mut terminal, "/new", "new session");
    say(&mut terminal, "four", "Fourth.");
    assert_eq!(model.last().user_texts(), ["four"]);
    assert_ne!(leave(terminal), session);
    assert_contains(open(&rig, &["chat", "--continue"]).screen(), "Fourth.");
}

#[test]
fn markdown_shows_while_it_streams_and_cannot_inject_escapes() {
    let rig = Rig::new();
    let pieces =
        ["## Disks\n- **full**\x1b]0;owned\x07 &#27;[2J\n\n| a | b |\n|-|-|\n| web01 | 9 |\n\nstill", " going"];
    rig.script([Step::run(r"printf 'x\033]0;owned\007y'"), Step::say_in_pieces(pieces).stall()]);
    let mut terminal = open(&rig, &[]);
    terminal.send("report\r");
    terminal.wait_for("  xy\n\nDisks\n\n• full [2J\n\na      b\n─────  ─\nweb01  9\n\nstill going");
    say(&mut terminal, "\x03", "Cancelled.");
    assert_eq!(terminal.screen().matches("still going").count(), 1);
    assert_contains(terminal.transcript(), "\x1b[1mfull");
    assert!(!terminal.transcript().contains("\x1b]0") && !terminal.transcript().contains("\x1b[2J"));
    assert!(!terminal.transcript().contains("\x1b[6n"), "not every terminal says where its cursor is");
}

#[test]
fn a_message_can_have_several_lines() {
    let rig = Rig::new();
    let model = rig.model().respond(|request| Step::say(&format!("Reply {}.", request.turn())));
    let mut terminal = open(&rig, &[]);
    say(&mut terminal, "\x1b[200~/quit\r  pasted\x1b[201~", "Reply 0.");
    say(&mut terminal, "alt\x1b\renter", "Reply 1.");
    say(&mut terminal, "back\\\rslash", "Reply 2.");
    say(&mut terminal, "dropped\x03/var is ful\x01\x05l", "Reply 3.");
    assert_eq!(model.last().user_texts(), ["/quit\n  pasted", "alt\nenter", "back\nslash", "/var is full"]);
    say(&mut terminal, "/he\t", "Replace the history with a summary");
    say(&mut terminal, "/modle", "did you mean `/model`");
}

#[test]
fn the_history_is_private_and_holds_no_secret() {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), "DB_PASSWORD=plum-orchard-4471\n");
    let model = rig.model().respond(|request| Step::say(&format!("Reply {}.", request.turn())));
    let mut terminal = open(&rig, &[]);
    say(&mut terminal, "harmless", "Reply 0.");
    say(&mut terminal, "log in with plum-orchard-4471", "Reply 1.");
    leave(terminal);
    let path = rig.profile().join("chat_history");
    assert_eq!(rig.read(&path), "\"harmless\"\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    say(&mut open(&rig, &[]), "\x1b[A", "Reply 0.");
    assert_eq!(model.last().user_texts(), ["harmless"]);
}

#[test]
fn ctrl_c_kills_the_turns_processes_and_keeps_the_session() {
    let rig = Rig::new();
    let model = rig.script([Step::run("echo live$((1+1)); sleep 9071"), Step::say("Still here.")]);
    let mut terminal = open(&rig, &["--yes"]);
    terminal.send("wait\r");
    terminal.wait_for("live2");
    say(&mut terminal, "\x03", "Cancelled.");
    assert_eq!(rig.processes_with("sleep 9071"), [0; 0]);
    say(&mut terminal, "go on", "Still here.");
    assert_eq!(model.last().user_texts(), ["wait", "go on"]);
    signal(terminal.pid(), Signal::TERM);
    assert_eq!(terminal.wait(), 143);
    assert_contains(terminal.screen(), "To come back");
}

#[test]
fn an_approval_for_the_session_lasts_over_turns() {
    let rig = Rig::new();
    let remove = || Step::run("chmod -R 777 . && rm -rf ./old");
    rig.script([remove(), Step::say("Once."), remove(), Step::say("Twice.")]);
    let mut terminal = open(&rig, &[]);
    terminal.send("clean up\r");
    terminal.wait_for("Allow?");
    say(&mut terminal, "s", "Once.");
    rig.write("old/file", "");
    say(&mut terminal, "again", "Twice.");
    assert!(!rig.exists("old"));
}

#[test]
fn targets_and_model_change_under_an_unchanged_prompt_and_outlast_compaction() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[1-2]": {"backend": "local"}}}));
    let model = rig.script([Step::say("First."), Step::run("echo $POSEL_TARGET"), Step::say("Second.")]);
    let mut terminal = open(&rig, &["--on", "web1"]);
    say(&mut terminal, "one", "First.");
    say(&mut terminal, "/on nowhere", "posel: ");
    assert!(terminal.screen().trim_end().ends_with("web1 ›"));
    say(&mut terminal, "/on web2", "web2 ›");
    say(&mut terminal, "/model other", "other on web2");
    say(&mut terminal, "two", "Second.");
    let last = model.last();
    assert_eq!((&last.body()["model"], &last.last_result()["target"]), (&json!("other"), &json!("web2")));
    assert_eq!(last.system(), model.requests()[0].system());
    assert_contains(&last.user_texts()[1], "Your only target is web2.");

    model.script([Step::say("The gist."), Step::say("Third.")]);
    say(&mut terminal, "/compact", "The history was compacted.");
    say(&mut terminal, "three", "Third.");
    let texts = model.last().user_texts();
    ["The gist.", "Your only target is web2."].iter().for_each(|part| assert_contains(&texts[0], part));
    assert_eq!((texts.len(), model.last().turn()), (2, 0));
    say(&mut terminal, "/tools", "read_file");
}

#[test]
fn a_job_that_ends_between_turns_is_told_in_the_next() {
    let rig = Rig::new();
    let command = "until test -e go; do sleep 0.05; done; echo built";
    let job = json!({"command": command, "background": true, "notify_on_complete": true});
    let model = rig.script([Step::call("terminal", job), Step::say("Started.")]);
    let mut terminal = open(&rig, &["--yes"]);
    say(&mut terminal, "build", "Started.");
    say(&mut terminal, "/jobs", "running");
    rig.write("go", "");
    eventually("the job's end", || rig.posel(["jobs", "list"]).stdout.contains("exited"));
    model.respond(|request| Step::say(&format!("Told {}.", request.text().matches("has ended").count())));
    say(&mut terminal, "and?", "Told 1.");
}

#[test]
fn an_ad_hoc_container_lasts_as_long_as_the_chat() {
    let Some(image) = docker::busybox() else { return };
    let rig = docker::rig();
    let _controller = rig.serve();
    let model =
        rig.script([Step::run("echo kept > /note"), Step::say("Made."), Step::run("cat /note"), Step::say("Read.")]);
    let mut terminal = open(&rig, &["--yes", "--on", &format!("docker://{image}")]);
    say(&mut terminal, "make it", "Made.");
    say(&mut terminal, "read it", "Read.");
    assert_contains(&model.last().last_result()["output"], "kept");
    leave(terminal);
    eventually("the container to go", || docker::containers(&rig).is_empty());
}

#[test]
fn the_first_use_asks_for_a_model_and_saves_only_one_that_works() {
    let (rig, model) = (Rig::new(), ScriptedModel::start());
    model.script([Step::error(401, "bad key wrong-key-31337"), Step::say("Yes."), Step::say("Hello there.")]);
    let mut terminal = rig.terminal([""; 0]);
    for key in ["wrong-key-31337", "right-key-27182"] {
        assert!(!rig.exists(rig.profile().join(".env")));
        let url = model.url();
        for (question, answer) in
            [("custom\n  Answer:", "custom"), ("v1?\n  Answer:", &url), ("called?\n  Answer:", "tiny"), ("none):", key)]
        {
            terminal.wait_until(question, |screen| screen.trim_end().ends_with(question));
            terminal.send(&format!("{answer}\r"));
        }
    }
    at_prompt(&terminal);
    assert!(!terminal.transcript().contains("-key-"), "{}", terminal.screen());
    assert_contains(rig.read(rig.profile().join(".env")), "right-key-27182");
    say(&mut open(&rig, &[]), "hi", "Hello there.");
    assert_eq!(model.last().headers["authorization"], "Bearer right-key-27182");
}

#[test]
fn plain_terminals_get_no_colour_and_dumb_ones_no_escapes() {
    let rig = Rig::new();
    rig.model().respond(|_| Step::say("# Title\nUse `df`."));
    for (name, value, unwanted) in [("NO_COLOR", "1", "\x1b[0m"), ("TERM", "dumb", "\x1b")] {
        let mut terminal = Terminal::start(rig.command(["chat"]).env(name, value));
        at_prompt(&terminal);
        say(&mut terminal, "hi", "Use `df`.");
        assert_contains(terminal.screen(), "# Title");
        assert!(!terminal.transcript().contains(unwanted), "{:?}", terminal.transcript());
        leave(terminal);
    }
}

#[test]
fn piped_lines_are_turns_until_one_fails() {
    let rig = Rig::new();
    let model = rig.script([Step::say("**One**"), Step::say("Two"), Step::error(400, "no such model")]);
    let output =
        rig.command([""; 0]).run_with("\u{feff}first\r\n\r\n/on local\nsecond\\\nhalf\nthird\nfourth\n").exits(1);
    assert_eq!(output.says("no such model").stdout, "**One**\nTwo\n");
    let said = model.last().user_texts();
    assert_eq!(
        said.iter().filter(|text| !text.starts_with("[Posel]")).collect::<Vec<_>>(),
        ["first", "second\nhalf", "third"]
    );
    assert!(!rig.exists(rig.profile().join("chat_history")));
    rig.posel(["--on", "local", "exec", "--", "true"]).exits(2).says("options go after its name");
    Rig::new().command([""; 0]).run_with("hello\n").exits(2).says("no model is set up");
}

#[test]
fn the_record_reads_as_a_conversation_and_tells_of_a_turn_that_failed() {
    let rig = Rig::new();
    let tasks = Step::call("delegate_task", json!({"tasks": [{"goal": "count the files"}]}));
    let model = rig.script([tasks, Step::say("Seven."), Step::say("First."), Step::say("Second.")]);
    let mut terminal = open(&rig, &[]);
    say(&mut terminal, "one", "First.");
    assert_contains(terminal.screen(), "● delegate_task  #1 count the files\n  ✓ #1 completed  Seven.");
    say(&mut terminal, "two", "Second.");
    model.script([Step::error(404, "no such model"), Step::say("Fourth.")]);
    say(&mut terminal, "three", "no such model");
    say(&mut terminal, "four", "Fourth.");
    let record = rig.posel(["sessions", "show", &leave(terminal)]).ok();
    record.prints("First.\n> two\nSecond.\n> three\nThe run ended as failed: ").hides("resumed");
}
