//! One command, or one tool call, on many targets. Each is a worker of its own on this machine.

use std::collections::BTreeMap;

use posel_tests::{Launch, Output, Rig, Step, Value, assert_contains, json};

/// A rig with `web01` and so on.
pub fn fleet(size: usize) -> Rig {
    let rig = Rig::new();
    rig.config(json!({"targets": {format!("web[01-{size:02}]"): {"backend": "local", "labels": {"role": "web"}}}}));
    rig
}

/// An SSH target whose link closes at once.
pub fn offline(rig: &Rig) -> Value {
    behind(rig, "offline", "false")
}

fn behind(rig: &Rig, name: &str, proxy: &str) -> Value {
    let config = rig.write(rig.root().join(name), format!("ProxyCommand {proxy}\n"));
    json!({"backend": "ssh", "ssh_host": "127.0.0.1", "ssh_config": config})
}

/// Each target's outcome, in the order of their names. None may have two.
pub fn outcomes(output: &Output) -> Vec<String> {
    let mut outcomes = BTreeMap::new();
    for line in output.lines() {
        let earlier = outcomes.insert(line["target"].to_string(), line["outcome"].as_str().unwrap().to_owned());
        assert_eq!(earlier, None, "{output}");
    }
    outcomes.into_values().collect()
}

#[test]
fn identical_results_fold_and_failures_come_last() {
    let rig = fleet(8);
    let command = "case $POSEL_TARGET in web03) echo old;; web05) echo full >&2; exit 4;; *) echo new;; esac";
    let output = rig.posel(["exec", "--on", "role=web", "--", command]).exits(1).says("7 ok, 1 failed").says("--retry");
    assert_eq!(output.stdout, "web[01-02,04,06-08] (6): new\nweb03: old\nweb05: failed, exit 4: full\n");
    rig.posel(["exec", "--on", "all", "--", "true"]).ok().prints("web[01-08] (8): ok").hides("--retry");
}

#[test]
fn a_profile_with_an_inventory_needs_a_selector() {
    fleet(2).posel(["exec", "--", "true"]).exits(2).says("--on");
}

#[test]
fn piped_input_reaches_every_target_of_every_batch() {
    let rig = fleet(3);
    for options in [&[][..], &["--batch", "1"], &["--parallel", "1"]] {
        let arguments = [&["exec", "--on", "all"], options, &["--", "wc -c"]].concat();
        assert_eq!(rig.command(arguments).run_with(vec![7; 2_000_000]).ok().stdout, "web[01-03] (3): 2000000\n");
    }
}

#[test]
fn streamed_lines_stay_whole_and_come_before_the_end() {
    let rig = fleet(2);
    let command = "printf 'one '; sleep 0.1; echo line; echo warning >&2; cat; printf unfinished";
    let running = rig.spawn(["exec", "--on", "all", "--stream", "--", command]);
    running.wait_for("web01: one line\n");
    running.wait_for("web02: one line\n");
    let output = running.wait().ok().says("web02: warning\n");
    let mut lines: Vec<_> = output.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["web01: one line", "web01: unfinished", "web02: one line", "web02: unfinished"]);
}

#[test]
fn a_silent_host_delays_no_other() {
    let rig = fleet(2);
    rig.config(json!({"targets": {"mute": behind(&rig, "mute", "sh -c 'until [ -e give-up ]; do sleep 0.05; done'")}}));
    let running = rig.spawn(["exec", "--on", "all", "--json", "--", "true"]);
    running.wait_for("web01");
    running.wait_for("web02");
    assert!(!running.stdout().contains("mute"));
    rig.write("give-up", "");
    assert_eq!(outcomes(&running.wait().exits(1)), ["unreachable", "ok", "ok"]);
}

#[test]
fn parallel_bounds_how_many_run_at_once() {
    let rig = fleet(6);
    rig.write("running/.keep", "");
    let command = "touch running/$POSEL_TARGET; sleep 0.2; ls running | wc -l; rm running/$POSEL_TARGET";
    let lines = rig.posel(["exec", "--on", "all", "--parallel", "2", "--json", "--", command]).ok().lines();
    assert_eq!(lines.len(), 6);
    assert!(lines.iter().all(|line| line["stdout"] == "1\n" || line["stdout"] == "2\n"), "{lines:?}");
}

#[test]
fn a_terminal_shows_progress_and_then_only_the_results() {
    let rig = fleet(3);
    let command = r"[ $POSEL_TARGET != web02 ] || until [ -e go ]; do sleep 0.05; done; printf '\033]0;owned\007up\n'";
    let mut terminal = rig.terminal(["exec", "--on", "all", "--", command]);
    terminal.wait_for("2/3 done");
    terminal.wait_for("waiting for web02");
    rig.write("go", "");
    assert_eq!(terminal.wait(), 0);
    assert!(terminal.screen().starts_with("web[01-03] (3): up\n3 targets in "), "{}", terminal.screen());
    assert!(!terminal.transcript().contains("owned"));
}

#[test]
fn a_hundred_equal_answers_cost_the_model_under_200_bytes_more_than_one() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[001-100]": {"backend": "local"}}}));
    let bytes_read = |on: &str| {
        let model = rig.script([Step::run("uname"), Step::say("done")]);
        rig.posel(["run", "--on", on, "--yes", "which system?"]).ok();
        assert_contains(model.last().last_result(), "Linux");
        assert!(!model.last().text().contains("web050"));
        model.last().text().len()
    };
    let (one, hundred) = (bytes_read("web001"), bytes_read("all"));
    assert!(hundred < one + 200, "{one} bytes for one, {hundred} for a hundred");
}

#[test]
fn when_all_differ_the_digest_is_bounded_and_keeps_every_failure_class() {
    let rig = fleet(40);
    rig.config(json!({"targets": {"zone": offline(&rig)}}));
    let command = "seq -f \"$POSEL_TARGET line %g\" 2000; case $POSEL_TARGET in web38) exit 38;; web39) exit 39;; esac";
    let read_one = Step::with(|request| {
        Step::call("read_output", json!({"handle": request.last_result()["handle"], "target": "web27"}))
    });
    let results = rig.agent([Step::call("terminal", json!({"command": command, "on": "all"})), read_one]);
    let digest = results[0].to_string();
    assert!(digest.len() < 60_000, "{} bytes", digest.len());
    for class in [r#""exit_code":38"#, r#""exit_code":39"#, "unreachable", "zone"] {
        assert_contains(&digest, class);
    }
    assert_contains(&results[1], "web27 line 100");
}

#[test]
fn the_one_failure_that_is_unlike_the_others_is_in_the_digest() {
    let rig = fleet(12);
    rig.config(json!({"tool_output": {"max_bytes": 2000}}));
    let command =
        "[ $POSEL_TARGET = web12 ] && echo access denied || seq -f \"$POSEL_TARGET: $$: disk %g full\" 9; false";
    let digest = &rig.agent([Step::call("terminal", json!({"command": command, "on": "all"}))])[0];
    assert!(digest["not_shown"].is_array(), "{digest}");
    assert_contains(digest, "access denied");
}

#[test]
fn a_command_that_a_rule_denies_is_skipped_everywhere() {
    let rig = fleet(2);
    rig.config(json!({"approvals": {"deny": ["touch *"]}}));
    let output = rig.posel(["exec", "--on", "all", "--json", "--", "touch ran"]).exits(1).hides("--resume");
    assert_eq!(outcomes(&output), ["skipped"; 2]);
    assert!(!rig.exists("ran"));
}

#[test]
fn the_agent_looks_targets_up_instead_of_being_told_them() {
    let rig = fleet(30);
    rig.config(json!({"targets": {"ledger": {"backend": "local", "labels": {"role": "db"}}}}));
    let results = rig.agent([Step::call("targets", json!({"on": "role=db"}))]);
    assert!(!rig.model().requests()[0].text().contains("ledger"));
    assert_contains(&results[0], "ledger");
    assert!(!results[0].to_string().contains("web"));
}

#[test]
fn targets_are_listed_and_checked() {
    let rig = fleet(2);
    rig.config(json!({"targets": {"zone": offline(&rig)}}));
    let listed = rig.posel(["targets", "web01", "--json"]).ok().json();
    assert_eq!(listed, json!([{"name": "web01", "backend": "local", "labels": {"role": "web"}}]));
    rig.posel(["targets"]).ok().prints("role=web").prints("zone");
    rig.posel(["targets", "web9"]).exits(2).says("web9");

    rig.posel(["targets", "web*", "--check"]).ok().prints("Linux").prints(" ms");
    let checked = rig.posel(["targets", "zone", "--check", "--json"]).exits(1).json();
    assert_eq!(checked[0]["reachable"], false);
    assert!(checked[0]["error"].is_string());
}
