//! What becomes of a call: at most once, only to the right server, and only with leave.

use posel_tests::{McpMock, Rig, Step, Value, assert_contains, json};

use super::{call, echoed};

const SECRET: &str = "plain-dummy-value-7391";

fn step(tool: &str) -> Step {
    Step::call(tool, json!({}))
}

fn unattended(rig: &Rig, flags: &[&str], tools: &[&str]) -> Vec<Value> {
    let model = rig.script(tools.iter().copied().map(step).chain([Step::say("done")]));
    rig.posel([&["run", "do it"], flags].concat()).ok();
    model.last().results()
}

#[test]
fn a_call_that_the_server_died_in_is_unknown_and_not_repeated() {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), format!("CRM={SECRET}\n"));
    let mock = McpMock::new(&rig, "s");
    mock.offer_plain(&["die", "echo"]).configure(json!({"env": {"DB_PASSWORD": "${CRM}"}}));
    let results = rig.agent([step("mcp__s__die"), step("mcp__s__echo")]);
    assert_eq!((&results[0]["server"], &results[0]["outcome"]), (&json!("s"), &json!("unknown")));
    assert_contains(&results[0]["error"], "lost the database ***");
    assert_eq!((echoed(&results[1]), mock.calls().len(), mock.starts()), (json!({}), 2, 2));
}

#[test]
fn a_call_that_the_controller_died_in_is_unknown_and_not_repeated() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    mock.offer_plain(&["hang"]);
    let model = rig.model().script_by_turn([step("mcp__s__hang"), Step::say("done")]);
    let run = rig.spawn(["run", "--json", "do it"]);
    run.until("the call", || mock.calls().pop());
    let session = run.kill().session();
    rig.posel(["run", "--resume", &session]).ok();
    assert_eq!((&model.last().last_result()["outcome"], mock.calls().len()), (&json!("unknown"), 1));
}

#[test]
fn failures_deadlines_and_floods_spoil_only_their_own_call() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    mock.offer_plain(&["fail", "flood", "hang", "echo"]);
    let flood = |bytes: usize| Step::call("mcp__s__flood", json!({ "bytes": bytes }));
    let results = rig.agent([step("mcp__s__fail"), flood(17 << 20), flood(200_000)]);
    assert_eq!(results[0], json!({"server": "s", "error": "no such row"}));
    assert_contains(&results[1]["error"], "limit of 16 MiB");
    assert_eq!((&results[2]["server"], &results[2]["total_bytes"]), (&json!("s"), &json!(200_000)));

    mock.configure(json!({"timeout": 2}));
    let results = rig.agent([step("mcp__s__hang"), step("mcp__s__echo")]);
    assert_contains(&results[0]["error"], "timed out after 2 s");
    assert_eq!((&results[0]["outcome"], echoed(&results[1])), (&json!("unknown"), json!({})));
}

#[test]
fn a_server_gets_only_its_own_variables_and_its_results_are_masked() {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), format!("CRM={SECRET}\nOTHER=another-dummy-value\n"));
    rig.env("OPENAI_API_KEY", "a-key-of-the-model").env("UNRELATED", "1");
    McpMock::new(&rig, "s").offer_plain(&["environment"]).configure(json!({"env": {"GIVEN": "${CRM}"}}));
    let environment = echoed(&rig.agent([step("mcp__s__environment")])[0]);
    let mut names: Vec<_> = environment.as_object().unwrap().keys().filter(|name| *name != "USER").collect();
    names.sort();
    assert_eq!(names, ["GIVEN", "HOME", "LANG", "PATH", "SHELL", "TMPDIR"]);
    assert_eq!(environment["GIVEN"], "***CRM***");
}

#[test]
fn a_server_with_the_wrong_answer_gets_no_call() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "crm");
    mock.offer_plain(&["echo", "project", "die"]).set("project", "crm_prod");
    mock.configure(json!({"verify": {"tool": "project", "expect": "crm_prod"}}));
    let _server = rig.serve();
    assert_eq!(echoed(&call(&rig, "mcp__crm__echo")), json!({}));

    mock.set("project", "crm_prod_copy");
    call(&rig, "mcp__crm__die");
    assert_contains(&call(&rig, "mcp__crm__echo")["error"], "expected `crm_prod`, and got `crm_prod_copy`");
    rig.posel(["mcp", "test", "crm"]).exits(1).prints("crm_prod_copy");
    assert_eq!(mock.calls().iter().filter(|call| call["name"] == "echo").count(), 1);

    mock.set("project", "crm_prod");
    rig.posel(["mcp", "test", "crm"]).ok().prints("passed: crm_prod");
}

#[test]
fn a_servers_hints_decide_what_needs_approval() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    let hinted = |name: &str, hint: &str| json!({"name": name, "annotations": {hint: true}});
    mock.offer(json!([hinted("look", "readOnlyHint"), {"name": "add"}, hinted("drop", "destructiveHint")]));
    let ran = |flags: &[&str]| {
        let results = unattended(&rig, flags, &["mcp__s__look", "mcp__s__add", "mcp__s__drop"]);
        results.iter().map(|result| result["error"].is_null()).collect::<Vec<_>>()
    };
    assert_eq!(ran(&[]), [true, true, false]);
    assert_contains(&rig.model().last().last_result()["error"], "destructive");
    assert_eq!(ran(&["--read-only", "--yes"]), [true, false, false]);
    assert_eq!(ran(&["--allow", "mcp__s__drop"]), [true, true, true]);
    assert_eq!(mock.calls().len(), 6);

    // The cached catalogue still says that it only reads.
    mock.offer(json!([hinted("look", "destructiveHint")]));
    let results = unattended(&rig, &[], &["mcp__s__look", "mcp__s__look"]);
    assert_contains(&results[1]["error"], "needs approval");
    assert_eq!(mock.calls().len(), 6);
}
