//! Which tools a server is taken to have, and the form in which a model gets them.

use posel_tests::{McpMock, Rig, Step, Value, assert_contains, eventually, json};

use super::{call, echoed, listed};

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

/// What a strict provider demands of a schema.
fn assert_strict(schema: &Value) {
    assert!(schema.is_object() && !schema["additionalProperties"].is_string(), "{schema}");
    assert_eq!(schema["type"] == "object", schema["properties"].is_object(), "{schema}");
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)), "{name}");
        assert_strict(property);
    }
}

/// Beside the default tools, a server's would be behind tool search.
fn advertising_all() -> Rig {
    let rig = Rig::new();
    rig.config(json!({"tools": {"tool_search": {"enabled": "off"}}}));
    rig
}

fn advertised(rig: &Rig) -> Vec<Value> {
    let tools = rig.model().last().body()["tools"].as_array().unwrap().clone();
    let tools = tools.into_iter().map(|mut tool| tool["function"].take());
    tools.filter(|tool| tool["name"].as_str().unwrap().starts_with("mcp__")).collect()
}

#[test]
fn odd_tools_are_repaired_or_dropped_alone() {
    let rig = advertising_all();
    let long = "a.very/long name ".repeat(6);
    McpMock::new(&rig, "my-odd").offer(json!([
        tool("anything", json!({"value": true})),
        tool("bare", json!({"options": {"type": "object"}})),
        tool("more", json!({"tags": {"type": "object", "additionalProperties": "string"}})),
        tool("query", json!({"$filter": {"type": "string"}})),
        tool("ordinary", json!({"text": {"type": "string"}})),
        {"name": "hopeless", "inputSchema": "object"},
        {"description": "it has no name"},
        tool("get-row", json!({})),
        tool("get_row", json!({})),
        tool(&long, json!({})),
    ]));
    let results = rig.agent([Step::call("mcp__my_odd__query", json!({"_filter": "a eq 1"}))]);
    assert_eq!((echoed(&results[0]), &results[0]["server"]), (json!({"$filter": "a eq 1"}), &json!("my-odd")));

    // The scripted model refuses names that are invalid or come twice.
    assert_eq!(advertised(&rig).len(), 8);
    advertised(&rig).iter().for_each(|tool| assert_strict(&tool["parameters"]));
    rig.posel(["tools", "list"]).ok().says("`hopeless`").says("without a name");
}

#[test]
fn what_a_provider_cannot_take_is_still_checked() {
    let rig = advertising_all();
    let mock = McpMock::new(&rig, "s");
    mock.offer(json!([tool("set", json!({"word": {"type": "string", "pattern": "^(?=.*\\d)", "maxLength": 10000}}))]));
    rig.model();
    rig.config(json!({"model": {"provider": "llamacpp"}}));
    let set = |arguments| Step::call("mcp__s__set", arguments);
    let results = rig.agent([json!({"word": "letters"}), json!({"wort": "1"}), json!({"word": "a1"})].map(set));
    assert_eq!(advertised(&rig)[0]["parameters"]["properties"]["word"], json!({"type": "string"}));
    assert_contains(&results[0]["error"], "does not match");
    assert_contains(&results[1]["error"], "unknown field `wort`");
    assert_eq!(mock.calls().len(), 1);
}

#[test]
fn a_known_server_starts_only_when_it_is_called() {
    let rig = advertising_all();
    let mocks = ["a", "b", "c"].map(|name| McpMock::new(&rig, name));
    let starts = || mocks.each_ref().map(McpMock::starts);
    assert_eq!(listed(&rig).len(), 6);
    rig.agent([]);
    assert_eq!((advertised(&rig).len(), starts()), (6, [1, 1, 1]));

    rig.agent([Step::call("mcp__b__echo", json!({})), Step::call("mcp__b__echo", json!({}))]);
    mocks[2].configure(json!({"env": {"PROJECT": "another"}})).offer_plain(&["only"]);
    assert_eq!((listed(&rig).len(), starts()), (5, [1, 2, 2]));
}

#[test]
fn profiles_share_neither_a_server_nor_its_catalogue() {
    let rig = Rig::new();
    let mock = McpMock::unlisted(&rig, "db");
    for (profile, own_tool) in [("alpha", "of_alpha"), ("beta", "of_beta")] {
        rig.posel(["profile", "create", profile]).ok();
        let add = ["-p", profile, "mcp", "add", "db", "-e", &format!("PROJECT={profile}"), "--"].map(str::to_owned);
        rig.posel([&add[..], &mock.command()].concat()).ok();
        mock.offer_plain(&["project", own_tool]);
        rig.posel(["-p", profile, "tools", "list"]).ok();
    }
    rig.posel(["-p", "alpha", "tools", "list"]).ok().prints("of_alpha").hides("of_beta");
    for profile in ["alpha", "beta", "alpha", "beta"] {
        let result = rig.posel(["-p", profile, "tools", "call", "mcp__db__project"]).ok().json();
        assert_eq!(result, json!({"server": "db", "result": profile}));
    }
}

#[test]
fn a_dead_server_harms_no_other_and_is_not_waited_for_again() {
    let rig = Rig::new();
    McpMock::new(&rig, "good");
    let silent = json!({"command": "sh", "args": ["-c", "cat >/dev/null"], "connect_timeout": 1});
    rig.config(json!({"mcp_servers": {"absent": {"command": "no-such-program"}, "silent": silent}}));
    rig.posel(["tools", "list"]).ok().prints("mcp__good__echo").says("no-such-program").says("connect_timeout");

    // A start that waited would see the second attempt fail too.
    let once = "if [ -e tried ]; then cat >/dev/null; else touch tried; sleep 1; echo broken >&2; fi";
    rig.config(json!({"mcp_servers": {"silent": {"args": ["-c", once], "connect_timeout": 600}}}));
    rig.posel(["mcp", "test", "silent"]).exits(1);
    rig.script([Step::call("mcp__good__echo", json!({})), Step::say("done")]);
    rig.posel(["run", "do it"]).ok().says("broken").hides("slow to start");
}

#[test]
fn include_wins_over_exclude_and_both_are_enforced() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    mock.offer_plain(&["get_a", "get_b", "drop"]).configure(json!({"tools": {"exclude": ["get_*"]}}));
    assert_eq!(listed(&rig), ["mcp__s__drop"]);
    mock.configure(json!({"tools": {"include": ["get_a", "get_z"]}}));
    assert_eq!(listed(&rig), ["mcp__s__get_a"]);
    rig.posel(["tools", "list"]).says("`get_z`");
    rig.posel(["tools", "call", "mcp__s__drop"]).exits(1);
    assert!(mock.calls().is_empty());
}

#[test]
fn a_tool_that_is_excluded_meanwhile_can_be_neither_called_nor_found() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    let results = rig.agent([
        Step::run(&format!("{} config set mcp_servers.s.tools.exclude '[ech*]'", rig.binary().display())),
        Step::call("mcp__s__echo", json!({})),
        Step::call("tool_search", json!({"query": "echo"})),
        Step::call("mcp__s__project", json!({})),
    ]);
    assert_contains(&results[1]["error"], "left out");
    assert!(!results[2].to_string().contains("mcp__s__echo"), "{}", results[2]);
    assert_eq!(mock.calls().iter().map(|call| &call["name"]).collect::<Vec<_>>(), ["project"]);
}

#[test]
fn a_server_s_own_name_for_a_tool_leads_to_posel_s() {
    let rig = Rig::new();
    McpMock::new(&rig, "s").offer_plain(&["send-mail"]);
    assert_eq!(listed(&rig), ["mcp__s__send_mail"]);
    assert_contains(&call(&rig, "send-mail")["error"], "did you mean `mcp__s__send_mail`");
}

#[test]
fn an_announced_change_of_tools_is_followed() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    let _server = rig.serve();
    assert_eq!(listed(&rig).len(), 2);
    mock.offer_plain(&["new"]);
    eventually("the new list", || listed(&rig) == ["mcp__s__new"]);
    assert_eq!((echoed(&call(&rig, "mcp__s__new")), mock.starts()), (json!({}), 1));
}

#[test]
fn resources_are_listed_and_read() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    mock.set("resource", "remember the milk");
    assert_contains(&call(&rig, "mcp__s__list_resources")["result"], "mock://note");
    assert_eq!(rig.call("mcp__s__read_resource", json!({"uri": "mock://note"}))["result"], "remember the milk");
    mock.configure(json!({"tools": {"resources": false}}));
    assert_eq!(listed(&rig).len(), 2);
}

#[test]
fn a_server_that_has_only_the_newest_protocol_works() {
    let rig = Rig::new();
    McpMock::new(&rig, "s").set("modern", "on");
    rig.posel(["mcp", "test"]).ok().prints("MCP 2026-07-28");
    assert_eq!(echoed(&rig.call("mcp__s__echo", json!({"a": 1}))), json!({"a": 1}));
}
