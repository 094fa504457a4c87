//! Which tools are on: the lists, `posel tools`, and the door that goes by them.

use posel_tests::{Rig, Step, Value, assert_contains, json};

use crate::tool_search::{serve, tool};

const FILE: [&str; 4] = ["read_file", "write_file", "patch", "search_files"];

pub fn listing(rig: &Rig, flags: &[&str]) -> Vec<Value> {
    rig.posel(["tools", "list", "--json"].iter().chain(flags)).ok().json().as_array().unwrap().clone()
}

pub fn names<'a>(tools: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    tools.into_iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

/// The enabled tools, less those that come with any list.
fn enabled(rig: &Rig, flags: &[&str]) -> Vec<String> {
    names(listing(rig, flags).iter().filter(|tool| tool["enabled"] == true && tool["toolset"] != "core"))
}

fn reason(rig: &Rig, name: &str) -> String {
    listing(rig, &[]).iter().find(|tool| tool["name"] == name).unwrap()["reason"].to_string()
}

#[test]
fn the_listing_is_what_the_model_gets_and_the_rest_is_refused() {
    let rig = Rig::new();
    rig.config(json!({"toolsets": ["file", "skills"], "tools": {"enabled": ["process"], "disabled": ["patch"]}}));
    assert_eq!(enabled(&rig, &[]), ["process", "read_file", "write_file", "search_files"]);
    assert_contains(reason(&rig, "patch"), "tools.disabled");
    assert_contains(reason(&rig, "terminal"), "not in the allow list");

    let results = rig.agent([Step::run("touch ran"), Step::call("tool_search", json!({"query": "terminal"}))]);
    assert_contains(&results[0]["error"], "disabled");
    assert_contains(&results[1]["error"], "no tool");
    assert!(!rig.exists("ran"));
    assert_eq!(rig.model().last().tools(), names(listing(&rig, &[]).iter().filter(|tool| tool["enabled"] == true)));
    assert_contains(&rig.call("terminal", json!({"command": "true"}))["error"], "disabled");
}

#[test]
fn composites_custom_sets_and_the_flag_resolve_alike() {
    let rig = Rig::new();
    rig.config(json!({"toolsets": ["terminal"], "custom_toolsets": {"look": ["read_file", "more"], "more": ["look", "search_files"]}}));
    assert_eq!(enabled(&rig, &["-t", "look"]), ["read_file", "search_files"]);
    assert_eq!(enabled(&rig, &["-t", "debugging"]), enabled(&rig, &["-t", "terminal,web,file"]));
    assert_eq!(enabled(&rig, &["-t", "hermes-cli"]), enabled(&rig, &["-t", "all"]));
    rig.config(json!({"platform_toolsets": {"cli": ["file"]}}));
    assert_eq!(enabled(&rig, &[]), FILE);
}

#[test]
fn the_deny_list_wins_and_warns_where_that_may_surprise() {
    let rig = Rig::new();
    rig.config(json!({"toolsets": ["file", "terminal"], "agent": {"disabled_toolsets": ["debugging"]}}));
    assert!(enabled(&rig, &[]).is_empty());
    rig.posel(["tools", "list"]).ok().says("`file` is in toolsets but off").says("the deny list wins");
    rig.script([Step::say("hello")]);
    rig.posel(["run", "hi"]).ok().says("the deny list wins");
    rig.posel(["tools", "enable", "file"]).exits(1).says("still off: denied by `debugging`");

    rig.config(json!({"toolsets": ["debugging"], "agent": {"disabled_toolsets": ["terminal", "web"]}}));
    rig.posel(["tools", "list"]).ok().hides("wins");
    assert_eq!(enabled(&rig, &[]), FILE);
    rig.posel(["tools", "list", "-t", "terminal"]).ok().says("the deny list wins");
}

#[test]
fn a_typo_is_rejected_with_the_valid_names() {
    let rig = Rig::new();
    rig.model();
    let before = rig.read(rig.profile().join("config.yaml"));
    for command in [&["run", "-t", "termnal", "go"][..], &["tools", "disable", "file", "termnal"]] {
        rig.posel(command).exits(2).says("did you mean `terminal`").says("file, web");
    }
    rig.posel(["tools", "list", "-t", "mcp-gone"]).exits(2);
    assert_eq!(rig.read(rig.profile().join("config.yaml")), before);
    rig.config(json!({"agent": {"disabled_toolsets": ["mcp-gone"]}}));
    rig.posel(["tools", "list"]).ok().says("no MCP server");
    rig.config(json!({"agent": {"disabled_toolsets": ["termnal"]}}));
    rig.posel(["run", "go"]).exits(2).says("agent.disabled_toolsets");
    assert!(rig.model().requests().is_empty());
}

#[test]
fn a_server_named_like_a_built_in_set_hides_nothing() {
    let rig = Rig::new();
    serve(&rig, "file", vec![tool("upload", "Uploads")]);
    let crm = serve(&rig, "crm", vec![tool("find", "Finds"), tool("drop.all", "Drops")]);
    rig.sh("true");
    rig.call("read_file", json!({"path": "nothing"}));
    assert_eq!(crm.starts(), 0);
    assert_eq!(enabled(&rig, &["-t", "file"]), FILE);
    assert_eq!(enabled(&rig, &["-t", "mcp-file"]), ["mcp__file__upload"]);
    rig.posel(["tools", "disable", "crm:drop.all"]).ok();
    assert_eq!(enabled(&rig, &["-t", "crm"]), ["mcp__crm__find"]);
    rig.posel(["tools", "disable", "mcp__crm__fnd"]).exits(2).says("did you mean");

    let model = rig.script([Step::call("mcp__crm__find", json!({})), Step::say("done")]);
    rig.posel(["run", "-t", "file", "go"]).ok();
    assert_contains(&model.last().last_result()["error"], "disabled");
    assert!(!model.last().tools().iter().any(|tool| tool.starts_with("mcp__") || *tool == "tool_search"));
}

#[test]
fn switching_keeps_the_comments_and_the_order() {
    let rig = Rig::new();
    let text = "# mine\ntoolsets:\n  - terminal # always\n\n# limits\nagent:\n  max_turns: 7 # few\n";
    let path = rig.write(rig.profile().join("config.yaml"), text);
    rig.posel(["tools", "enable", "file"]).ok();
    assert_eq!(rig.read(&path), text.replace("always\n", "always\n  - file\n"));
    rig.posel(["tools", "enable", "file"]).ok().says("Nothing changed");
    rig.posel(["tools", "disable", "terminal", "patch"]).ok();
    assert_eq!(enabled(&rig, &[]), ["read_file", "write_file", "search_files"]);
    rig.posel(["tools", "enable", "process", "file"]).ok();
    assert_eq!(enabled(&rig, &[]), [&["process"][..], &FILE].concat());
    rig.posel(["tools", "enable", "terminal"]).ok();
    assert_eq!(enabled(&rig, &[]).len(), 6);
    assert!(rig.read(&path).starts_with(&text.replace("always\n", "always\n  - file\n")));
    rig.posel(["tools", "enable", "skills"]).ok().says("no effect");
}

#[test]
fn a_tool_that_is_denied_meanwhile_stops_at_once_and_the_list_stays() {
    let rig = Rig::new();
    let disable = format!("{} tools disable write_file", rig.binary().display());
    let results = rig.agent([Step::run(&disable), Step::call("write_file", json!({"path": "late", "content": "x"}))]);
    assert_contains(&results[1]["error"], "tools.disabled");
    assert!(!rig.exists("late"));
    assert!(rig.model().last().tools().contains(&"write_file"));
}

#[test]
fn the_picker_shows_costs_and_saves_what_was_ticked() {
    let rig = Rig::new();
    let plain = rig.posel(["tools"]).ok().stdout;
    ["TOKENS", "read_file, write_file", "lexical"].into_iter().for_each(|text| assert_contains(&plain, text));

    for (last_key, saved) in [("q", false), ("\r", true)] {
        let mut terminal = rig.terminal(["tools"]);
        terminal.wait_for("> [x] terminal");
        terminal.send(" \x1b[A ");
        terminal.wait_for("> [x] tool search");
        assert_contains(terminal.screen(), "[ ] terminal");
        terminal.send(last_key);
        assert_eq!(terminal.wait(), 0);
        assert_eq!(reason(&rig, "terminal").contains("denied"), saved);
        assert_eq!(reason(&rig, "tool_search").contains("switched on"), saved);
    }
}
