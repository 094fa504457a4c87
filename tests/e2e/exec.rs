//! `posel exec` on one target: a pipe, like ssh.

use posel_tests::{Launch, Rig, Running, Signal, Terminal, assert_contains, conformance, eventually, json, process};

conformance!(every_byte_passes_both_ways, the_exit_status_is_the_commands_own);

fn every_byte_passes_both_ways(rig: &Rig) {
    let input: Vec<u8> = (0..3_000_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let output = rig.command(["exec", "--", r"cat; printf 'a\033[31m\r' >&2"]).run_with(input.clone()).ok();
    assert!(output.stdout_bytes == input, "stdout differs from stdin");
    assert_eq!(output.stderr, "a\x1b[31m\r");
}

fn the_exit_status_is_the_commands_own(rig: &Rig) {
    assert_eq!(rig.posel(["exec", "--", "exit", "7"]).exits(7).stderr, "");
    rig.posel(["exec", "--json", "--", "exit 7"]).exits(7);
    rig.posel(["exec", "--", "kill -9 $$"]).exits(137).says("signal 9");
    rig.posel(["exec", "--timeout", "1.5", "--", "echo begun; sleep 60"]).exits(124).prints("begun").says("timed out");
}

/// A shell pipeline in which `posel` is the rig's binary.
fn pipeline(rig: &Rig, script: &str) -> Running {
    rig.program("bash").env("POSEL", rig.binary()).args(["-c", script]).start()
}

#[test]
fn json_has_the_promised_fields() {
    let rig = Rig::new();
    let mut line = rig.posel(["exec", "--json", "--", "echo out; echo err >&2; exit 3"]).exits(3).json();
    assert!(line["duration_ms"].take().is_u64());
    let expected = json!({
        "target": "local", "outcome": "failed", "exit_code": 3, "stdout": "out\n", "stderr": "err\n",
        "duration_ms": null, "error": null,
    });
    assert_eq!(line, expected);

    let killed = rig.posel(["exec", "--json", "--", "kill -9 $$"]).json();
    assert_eq!((&killed["outcome"], &killed["exit_code"]), (&json!("failed"), &json!(null)));
    assert_contains(&killed["error"], "signal 9");
}

#[test]
fn options_after_the_first_word_belong_to_the_command() {
    let rig = Rig::new();
    assert_eq!(rig.posel(["exec", "echo", "-n", "--json", "-p", "x"]).ok().stdout, "--json -p x");
}

#[test]
fn an_unreachable_target_exits_255() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"gone": crate::fan_out::offline(&rig)}}));
    rig.posel(["exec", "--on", "gone", "--", "touch ran"]).exits(255).says("gone: unreachable");
    assert!(!rig.exists("ran"));
}

#[test]
fn a_failed_check_fails_a_command_that_exited_0() {
    let rig = Rig::new();
    rig.posel(["exec", "--verify", "test -e made", "--verify-timeout", "0.3", "--", "true"])
        .exits(1)
        .says("test -e made");
    rig.posel(["exec", "--verify", "test -e made", "--", "touch made"]).ok();
}

#[test]
fn bad_usage_exits_2_before_anything_runs() {
    let rig = Rig::new();
    for (options, cause) in [
        (&["--on", "nowhere"][..], "nowhere"),
        (&["--on", ""], "--on"),
        (&["--timeout", "soon"], "seconds"),
        (&["--batch", "0"], "batch"),
        (&["--batch", "150%"], "150%"),
        (&["--max-fail", "some"], "some"),
        (&["--retry", "ffff"], "ffff"),
        (&["--controller", "unix:absent.sock"], "absent.sock"),
        (&["--profile", "absent"], "absent"),
    ] {
        let output = rig.posel([&["exec"], options, &["--", "touch ran"]].concat()).exits(2).says(cause);
        assert_eq!(output.stdout, "");
    }
    assert!(!rig.exists("ran"));
}

#[test]
fn an_open_stdin_does_not_delay_the_exit() {
    let rig = Rig::new();
    let mut running = rig.spawn(["exec", "--", "echo done"]);
    eventually("the exit", || !running.is_running());
    running.wait().ok().prints("done");
}

#[test]
fn stdin_can_be_left_to_the_calling_script() {
    let rig = Rig::new();
    let output = pipeline(&rig, r#"echo kept | { "$POSEL" exec -n -- 'wc -c'; cat; }"#).wait().ok();
    assert_eq!(output.stdout, "0\nkept\n");
}

#[test]
fn stdin_that_cannot_be_read_is_not_taken_for_empty() {
    let rig = Rig::new();
    pipeline(&rig, r#""$POSEL" exec -- 'cat && touch complete' < ."#).wait().exits(1).says("cannot read stdin");
    assert!(!rig.exists("complete"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let rig = Rig::new();
    let output = pipeline(&rig, r#""$POSEL" exec -- yes endless | head -1; exit ${PIPESTATUS[0]}"#).wait().exits(141);
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("endless\n", ""));
    assert_eq!(rig.processes_with("yes endless"), [0; 0]);
}

#[test]
fn a_slow_reader_holds_the_command_back_and_loses_nothing() {
    let rig = Rig::new();
    let running = pipeline(
        &rig,
        r#""$POSEL" exec -- 'touch begun; head -c 200000000 /dev/zero; touch ended; until [ -e leave ]; do sleep 0.05; done' |
           { until [ -e read ]; do sleep 0.05; done; wc -c; }"#,
    );
    running.until("the start", || rig.exists("begun").then_some(()));
    let is_posel = |pid: &u32| process::command_line(*pid).starts_with(rig.binary().to_str().unwrap());
    let posel = rig.processes_with(" exec -- ").into_iter().find(is_posel).unwrap();
    let at_start = process::peak_rss(posel);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!rig.exists("ended"), "nothing held the command back");
    rig.write("read", "");
    running.until("the end", || rig.exists("ended").then_some(()));
    assert!(process::peak_rss(posel) - at_start < 64 << 20);
    rig.write("leave", "");
    assert_eq!(running.wait().ok().stdout.trim(), "200000000");
}

#[test]
fn a_signal_kills_the_command() {
    let rig = Rig::new();
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        // The tests may themselves be running under nohup.
        let mut posel = rig.program("env");
        posel.arg("--default-signal").arg(rig.binary());
        let mut running = posel.args(["exec", "--", "echo begun; sleep $((600 + 1))"]).start();
        running.wait_for("begun");
        running.signal(signal);
        running.wait().exits(status).says("cancelled");
        assert_eq!(rig.processes_with("sleep 601"), [0; 0]);
    }
}

#[test]
fn nohup_keeps_its_meaning() {
    let rig = Rig::new();
    let mut running = rig.program("nohup").arg(rig.binary()).args(["exec", "--", "echo begun; cat"]).start();
    running.wait_for("begun");
    running.signal(Signal::HUP);
    running.write("still here");
    running.wait().ok().prints("still here");
}

#[test]
fn a_terminal_gets_typed_input_and_no_escape_sequences() {
    let rig = Rig::new();
    let mut terminal =
        rig.terminal(["exec", "--", r#"echo name?; read name; printf '\033]0;owned\007\033[2Jhi %s\n' $name"#]);
    terminal.wait_for("name?");
    terminal.send("Eva\r");
    assert_eq!(terminal.wait(), 0);
    assert_eq!(terminal.screen().trim(), "name?\nEva\nhi Eva");
    assert!(!terminal.transcript().contains('\x1b'), "{:?}", terminal.transcript());
}

#[test]
fn a_secret_is_exact_in_a_file_and_masked_on_the_terminal_beside_it() {
    let rig = Rig::new();
    rig.command(["secrets", "set", "WORD"]).run_with("quince-and-medlar").ok();
    let script = r#""$0" exec -- 'echo $WORD; echo $WORD >&2' > saved"#;
    let mut terminal = Terminal::start(rig.program("bash").args(["-c", script]).arg(rig.binary()));
    assert_eq!(terminal.wait(), 0);
    assert_eq!(terminal.screen().trim(), "***WORD***");
    assert_eq!(rig.read("saved"), "quince-and-medlar\n");
}

#[test]
fn a_lost_controller_leaves_the_outcome_unknown() {
    let rig = Rig::new();
    let server = rig.serve();
    let running = rig.spawn(["exec", "--json", "--", "touch begun; sleep 600"]);
    running.until("the start", || rig.exists("begun").then_some(()));
    server.kill();
    assert_eq!(running.wait().exits(255).says("posel run --resume").json()["outcome"], "unknown");
}

#[test]
fn a_command_runs_in_the_callers_directory_or_not_at_all() {
    let rig = Rig::new();
    let script = r#"mkdir $'caf\xe9'; cd $'caf\xe9'; "$POSEL" exec -- touch a &&
        "$POSEL" tools call write_file '{"path": "b", "content": ""}' >&2 && ls"#;
    assert_eq!(pipeline(&rig, script).wait().ok().stdout, "a\nb\n");

    let script = r#"mkdir gone; cd gone; rmdir ../gone; "$POSEL" exec -- touch ran"#;
    pipeline(&rig, script).wait().exits(1).says("did not run").says("gone");
    assert!(!rig.exists(rig.home().join("ran")));
}

#[test]
fn what_a_cancelled_command_has_piped_has_no_hole() {
    let rig = Rig::new();
    let script = r#"("$POSEL" exec -- 'touch begun; seq 1 100000000' & echo $! > pid; wait) |
        { until [ -e read ]; do sleep 0.05; done; cat > got; }"#;
    let running = pipeline(&rig, script);
    running.until("the start", || (rig.exists("begun") && rig.read("pid").ends_with('\n')).then_some(()));
    // Every buffer on the way is full once the command has stopped writing.
    let writer = || rig.processes().into_iter().find(|pid| process::command_line(*pid).starts_with("seq"));
    let counters = format!("/proc/{}/io", running.until("the writer", writer));
    let written = || rig.read(&counters);
    eventually("back-pressure", || {
        let before = written();
        std::thread::sleep(std::time::Duration::from_millis(200));
        written() == before
    });
    process::signal(rig.read("pid").trim().parse().unwrap(), Signal::TERM);
    eventually("the kill", || writer().is_none());
    rig.write("read", "");
    running.wait();
    let got = rig.read("got");
    let (whole_lines, _) = got.rsplit_once('\n').unwrap();
    assert_eq!(whole_lines.lines().zip(1u64..).find(|(line, number)| line.parse() != Ok(*number)), None);
}
