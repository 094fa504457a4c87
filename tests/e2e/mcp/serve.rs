//! `posel mcp serve`, with the official Python SDK as its host.

use posel_tests::{Launch, Rig, Running, Value, assert_contains, eventually, json, repository};

use super::real::sdk;

/// The protocol's version and the tools, and then each call's result.
fn host(rig: &Rig, mode: &str, answers: &str, flags: &[&str], calls: &[Value]) -> Vec<Value> {
    let mut host = rig.program(sdk().join("python"));
    host.arg(repository().join("tests/servers/mcp_host.py")).args([mode, answers]).arg(rig.binary());
    host.args(["mcp", "serve"]).args(flags).run_with(json!(calls).to_string()).ok().lines()
}

fn run(command: &str) -> Value {
    json!(["terminal", {"command": command}])
}

#[test]
fn a_host_has_one_session_on_the_fleet() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[1-3]": {"backend": "local"}}}));
    rig.write(rig.profile().join(".env"), "CRM=plain-dummy-value-7391\n");
    let calls = [
        run("mkdir sub && cd sub && export MARK=kept"),
        json!(["write_file", {"path": "note", "content": "hello"}]),
        run("echo $MARK $(cat note) $CRM"),
        json!(["terminal", {"command": "sleep 7010", "background": true}]),
        json!(["process", {"action": "list"}]),
        json!(["terminal", {"command": "echo same", "on": "web*"}]),
        run("rm note"),
        json!(["terminal", {"comand": "true"}]),
    ];
    let results = host(&rig, "auto", "", &[], &calls);
    let tools = ["terminal", "process", "read_file", "write_file", "patch", "search_files", "targets", "read_output"];
    assert_eq!(results[0]["tools"], json!(tools));
    assert_contains(&results[3], "kept hello ***CRM***");
    assert_contains(&results[5], "sleep 7010");
    assert_eq!(results[6].to_string().matches("same").count(), 1);
    assert_contains(&results[6], "web[1-3]");
    assert_contains(&results[7]["error"], "nobody is there to ask");
    assert!(rig.exists("sub/note") && results[7]["failed"] == true && results[8]["failed"] == true);

    let sessions = rig.posel(["sessions", "list", "--json"]).json();
    assert_eq!((sessions.as_array().unwrap().len(), &sessions[0]["status"]), (1, &json!("completed")));
    rig.posel(["audit"]).ok().prints("rm note").prints("refused");
}

#[test]
fn approvals_are_elicited_in_both_eras_of_the_protocol() {
    for (mode, protocol) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        let rig = Rig::new();
        for name in ["a", "b"] {
            rig.write(name, "");
        }
        let calls = ["rm a", "rm b", "touch c; rm c", "touch c; rm c"].map(run);
        let results = host(&rig, mode, "decline,accept,remember", &[], &calls);
        assert_eq!(results[0]["protocol"], protocol);
        assert_contains(&results[1]["asked"][0], "rm a");
        assert!(rig.exists("a") && !rig.exists("b"));
        assert_eq!((&results[4]["asked"], &results[4]["failed"]), (&json!([]), &json!(false)));
    }
}

#[test]
fn flags_and_the_profile_limit_a_host() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[1-3]": {"backend": "local"}}, "toolsets": ["terminal"]}));
    let elsewhere = json!(["terminal", {"command": "true", "on": "web2"}]);
    let calls = [run("echo $POSEL_TARGET"), run("touch made"), elsewhere, json!(["read_file", {"path": "x"}])];
    let results = host(&rig, "legacy", "", &["--on", "web1", "--read-only", "--yes"], &calls);
    assert_eq!(results[0]["tools"], json!(["terminal", "process", "targets", "read_output"]));
    assert_contains(&results[1], "web1");
    for (result, why) in results[2..].iter().zip(["read-only", "outside", "disabled"]) {
        assert_contains(&result["error"], why);
    }
    rig.posel(["mcp", "serve", "--on", "nowhere"]).exits(2);
}

fn send(server: &mut Running, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    server.write(format!("{message}\n"));
}

#[test]
fn cancelling_a_call_kills_only_its_command() {
    let rig = Rig::new();
    let mut server = rig.spawn(["mcp", "serve"]);
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    send(&mut server, json!({"id": 0, "method": "initialize", "params": hello}));
    send(&mut server, json!({"method": "notifications/initialized"}));
    for id in [7021, 7022] {
        let call = json!({"name": "terminal", "arguments": {"command": format!("sleep {id}")}});
        send(&mut server, json!({"id": id, "method": "tools/call", "params": call}));
        eventually("the command", || !rig.processes_with(&format!("sleep {id}")).is_empty());
    }
    send(&mut server, json!({"method": "notifications/cancelled", "params": {"requestId": 7021}}));
    eventually("its end", || rig.processes_with("sleep 7021").is_empty());
    assert!(!rig.processes_with("sleep 7022").is_empty());

    server.wait().ok();
    assert!(rig.processes_with("sleep 7022").is_empty());
}
