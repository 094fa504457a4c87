use std::{fs, os::unix::fs::symlink, thread};

use serde_json::{Value, json};

use super::Files;
use crate::{ConfigError, edit};

/// `a.b` sets a key, `+a.b` adds to a list, `-a.b` removes from one, and `!a.b` removes a key.
fn apply(files: &Files, change: &str, value: &Value) -> Result<(), ConfigError> {
    let path: Vec<_> = change.trim_start_matches(['+', '-', '!']).split('.').collect();
    edit(&files.profile, |editor| match change.as_bytes()[0] {
        b'+' => editor.add_to_list(&path, value),
        b'-' => editor.remove_from_list(&path, value).map(drop),
        b'!' => editor.remove(&path).map(drop),
        _ => editor.set(&path, value),
    })
}

#[test]
fn an_edit_touches_only_what_it_changes() {
    let mut wrong = Vec::new();
    for (before, change, value, after) in [
        ("", "agent.max_turns", json!(5), "agent:\n  max_turns: 5\n"),
        ("# mine\n", "agent.max_turns", json!(5), "# mine\nagent:\n  max_turns: 5\n"),
        (
            "agent:\n    max_turns: 9 # why\n# end\n",
            "agent.max_turns",
            json!(5),
            "agent:\n    max_turns: 5 # why\n# end\n",
        ),
        ("agent: # why\nfleet: {}\n", "agent.max_turns", json!(5), "agent: # why\n  max_turns: 5\nfleet: {}\n"),
        (
            "agent: {max_turns: 1}\r\n",
            "agent.verify_attempts",
            json!(5),
            "agent: {max_turns: 1, verify_attempts: 5}\r\n",
        ),
        ("model: m\n", "model.provider", json!("p"), "model:\n  default: m\n  provider: p\n"),
        ("toolsets: [a] # why\n", "+toolsets", json!("b"), "toolsets: [a, b] # why\n"),
        ("toolsets:\n- a # why\n", "+toolsets", json!("* b"), "toolsets:\n- a # why\n- \"* b\"\n"),
        ("toolsets:\n  - a\n  # why\n  - b # this\n", "-toolsets", json!("a"), "toolsets:\n  # why\n  - b # this\n"),
        ("toolsets:\n  - a\nfleet: {}\n", "-toolsets", json!("a"), "toolsets: []\nfleet: {}\n"),
        ("targets:\n  a:\n    cwd: /\n  # why\n  b: {}\n", "!targets.a", json!(null), "targets:\n  # why\n  b: {}\n"),
        (
            "targets:\n  a:\n    cwd: /\n\n# why\nfleet: {}\n",
            "!targets.a",
            json!(null),
            "targets: {}\n\n# why\nfleet: {}\n",
        ),
    ] {
        let files = Files::new(before, "");
        let result = apply(&files, change, &value);
        if result.is_err() || files.text() != after {
            wrong.push((before, change, result, files.text()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_edit_that_would_do_harm_changes_nothing() {
    let text = "targets:\n  a: &shared {timeout: 5}\n  b: *shared\n";
    let files = Files::new(text, "");
    for (change, value, expected) in [
        ("agent.max_trns", json!(1), "did you mean `max_turns`"),
        ("agent.max_turns", json!("many"), "whole number"),
        ("targets.a.timeout", json!(6), "other values"),
    ] {
        let error = apply(&files, change, &value).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(files.text(), text);
    }
}

#[test]
fn any_series_of_edits_succeeds_and_keeps_the_comments() {
    let layouts = [
        "# one\n# two\n",
        "# one\nagent: {max_turns: 3}   # two\ntoolsets: [a, b]\nmcp_servers: {}\ntools:\n",
        "# one\r\nagent:\r\n    max_turns: 3\r\n    disabled_toolsets:\r\n    - a\r\n\r\n# two\r\nmodel: m",
        "---\n# one\nmodel:\n  default: 'm'\n  # provider: x\nagent:\n  system_prompt: |\n    text\n\ntoolsets:\n  - a\n\n# two\n",
        "mcp_servers:\n  a:\n    command: x\n    args:\n      - y\n\n# one\ntoolsets: [\n  a,\n  b,\n]\n# two\nfleet:\n",
    ];
    let words = ["a", "b", "no", "10", "x: #y", "*", "ž \"q\"\n"];
    let mut rng = fastrand::Rng::with_seed(3);
    let mut wrong = Vec::new();
    for round in 0..100 {
        let files = Files::new(layouts[round % layouts.len()], "");
        for _ in 0..8 {
            let word = json!(words[rng.usize(..words.len())]);
            let server = json!({"command": word, "args": [word], "env": {"A": word}});
            let changes = [
                ("agent.max_turns", &json!(rng.u8(1..))),
                ("agent.system_prompt", &word),
                ("model.provider", &word),
                ("+toolsets", &word),
                ("-toolsets", &word),
                ("+agent.disabled_toolsets", &word),
                ("-agent.disabled_toolsets", &word),
                ("+tools.disabled", &word),
                ("+approvals.rules", &json!({"action": "allow", "command": word})),
                ("mcp_servers.a", &server),
                ("mcp_servers.b", &server),
                ("!mcp_servers.a", &word),
                ("!mcp_servers.b", &word),
            ];
            let (change, value) = changes[rng.usize(..changes.len())];
            let before = files.text();
            let result = apply(&files, change, value);
            if result.is_err() || !files.text().contains("# one") || !files.text().contains("# two") {
                wrong.push(format!("{before:?} {change} {value} gave {:?} {}", files.text(), result.is_ok()));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{}\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn two_writers_lose_nothing_and_a_link_stays_a_link() {
    let files = Files::new("", "");
    let (link, real) = (files.profile.config_path(), files.profile.dir().join("real.yaml"));
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    thread::scope(|scope| {
        for n in 0..8 {
            let files = &files;
            scope.spawn(move || apply(files, "+command_allowlist", &json!(format!("c{n}"))).unwrap());
        }
    });
    assert_eq!(files.load().config.command_allowlist.len(), 8);
    assert!(link.is_symlink());
}
