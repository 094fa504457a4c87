//! Users' text stays text: in shell commands, SQL, full-text queries, headers and on a terminal.

use posel_tests::{Launch, McpMock, Rig, Step, assert_contains, json};

/// It would make the file `ran` in a shell, drop a table in SQL, and set a terminal's title and clear its screen.
const ODD: &str = "a'b\"; $(touch ran) `touch ran` '); DROP TABLE sessions; -- %_\\ \x1b]0;title\x07\x1b[2J\u{9b}2J\nz";
/// As much of that as a target's name may hold.
const NAME: &str = "a'b\";$(id>ran)`id>ran`%_\\";

fn rig() -> Rig {
    let rig = Rig::new();
    let targets = json!({NAME: {"backend": "local", "labels": {"note": ODD}}, "plain": {"backend": "local"}});
    let config = json!({"targets": targets, "mcp_servers": {ODD: {"command": "true", "enabled": false}}});
    rig.write(rig.profile().join("config.yaml"), config.to_string().replace('\u{9b}', "\\u009b"));
    rig
}

#[test]
fn names_paths_and_directories_reach_a_shell_as_text() {
    let rig = rig();
    assert_eq!(rig.posel(["exec", "--on", NAME, "--", "printf %s \"$POSEL_TARGET\""]).ok().stdout, NAME);
    let path = format!("{ODD}/{ODD}");
    rig.write("source", "content");
    rig.call("write_file", json!({"path": path, "content": "old"}));
    rig.posel(["cp", "source", &format!("plain:{path}")]).ok();
    assert_eq!(rig.call("terminal", json!({"command": "cat ./*", "workdir": ODD}))["output"], "content");
    assert_contains(rig.call("search_files", json!({"pattern": "content", "path": ODD})), "DROP TABLE");
    assert!(!rig.exists("ran") && !rig.exists(format!("{ODD}/ran")));
}

#[test]
fn a_nul_never_cuts_a_command_or_a_path_short() {
    let rig = Rig::new();
    for (tool, arguments) in [
        ("terminal", json!({"command": "touch ran\0-not"})),
        ("terminal", json!({"command": "touch ran", "workdir": ".\0/elsewhere"})),
        ("write_file", json!({"path": "ran\0-not", "content": ""})),
    ] {
        assert!(rig.call(tool, arguments.clone())["error"].is_string() && !rig.exists("ran"), "{arguments}");
    }
}

#[test]
fn stored_text_comes_back_as_it_was_and_is_no_pattern() {
    let rig = rig();
    rig.script([Step::say("done")]);
    let session = rig.command(["run", "--json", "-"]).run_with(format!("{ODD}\0 zebra")).ok().session();
    assert_eq!(rig.model().last().user_texts()[0].matches(&format!("{ODD}\0 zebra")).count(), 1);
    assert_contains(rig.posel(["sessions", "search", "--json", ODD]).ok().stdout, &session);
    assert_contains(rig.call("session_search", json!({"query": "zebra\0\" OR"})), &session);

    rig.posel(["cron", "add", NAME, "every 1h", "--on", "plain", "--command", ODD]).ok();
    for pattern in ["%", "a%", "' OR ''='"] {
        rig.posel(["cron", "rm", pattern]).exits(2);
        rig.posel(["sessions", "rm", pattern]).exits(2);
    }
    let job = &rig.posel(["cron", "list", "--json"]).ok().json()[0];
    assert_eq!((&job["name"], &job["command"]), (&json!(NAME), &json!(ODD)));
}

#[test]
fn a_header_cannot_be_made_two() {
    let rig = Rig::new();
    let (model, two) = (rig.model(), "one\r\nX-Other: two");
    rig.config(json!({"model": {"extra_headers": {"X-Team": two}}}));
    rig.posel(["run", "go"]).exits(2).says("X-Team");
    rig.config(json!({"model": {"extra_headers": null, "api_key": two}}));
    rig.posel(["run", "go"]).exits(2).says("line break").hides("X-Other");
    assert!(model.requests().is_empty());

    let mock = McpMock::remote(&rig, "s");
    let _server = mock.offer_plain(&["headers"]).configure(json!({"headers": {"X-Team": NAME}})).listen();
    assert_contains(rig.call("mcp__s__headers", json!({}))["result"].as_str().unwrap(), NAME);
    mock.configure(json!({"headers": {"X-Team": two}}));
    rig.posel(["mcp", "test", "s"]).exits(1).prints("`X-Team` has a character that HTTP does not allow");
}

#[test]
fn no_listing_or_error_passes_an_escape_to_the_terminal() {
    let rig = rig();
    let job = format!("sleep 600 #{}", ODD.replace('\n', " "));
    rig.posel(["exec", "--on", "plain", "--background", "--", &job]).ok();
    rig.posel(["cron", "add", "job", "every 1h", "--on", "plain", "--command", ODD]).ok();
    rig.posel(["memory", "add", ODD]).ok();
    let session = rig.posel(["sessions", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    for arguments in [
        &["targets"][..],
        &["targets", "--json"],
        &["config", "show", "targets"],
        &["jobs", "list", "--on", "plain"],
        &["sessions", "list"],
        &["sessions", "show", &session],
        &["sessions", "search", "sleep"],
        &["audit"],
        &["cron", "show", "job"],
        &["memory", "list"],
        &["mcp", "list"],
        &["jobs", "logs", ODD],
        &["cp", ODD, "plain:x"],
        &["-i", ODD, "targets"],
        &["exec", "--parallel", ODD, "--", "true"],
    ] {
        let mut terminal = rig.terminal(arguments);
        terminal.wait();
        let shown = terminal.transcript();
        assert!(shown.contains("a'b"), "{arguments:?}: {shown:?}");
        assert!(
            !["\x1b]", "\x07", "\x1b[2J", "\u{9b}"].iter().any(|bad| shown.contains(bad)),
            "{arguments:?}: {shown:?}"
        );
    }
}
