use posel_tests::{Hub, McpMock, Rig, ScriptedModel, Step, Value, assert_contains, json};

use super::{YEARLY, add, history, history_with, try_now};
use crate::teams::Person;

const DANGEROUS: &str = "rm -rf data";

fn create(name: &str, mut arguments: Value) -> Step {
    (arguments["action"], arguments["name"], arguments["schedule"]) = (json!("create"), json!(name), json!(YEARLY));
    Step::call("cronjob_manage", arguments)
}

/// Runs an agent whose one call a person approves, and gives the screen.
fn approved(rig: &Rig, call: Step) -> String {
    rig.script([call, Step::say("done")]);
    let mut terminal = rig.terminal(["run", "schedule it"]);
    terminal.wait_for("with nobody watching");
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    terminal.screen()
}

#[test]
fn an_agent_needs_a_yes_and_a_person_s_holds_for_the_command() {
    let rig = Rig::new();
    rig.write("data/file", "");
    let model = rig.script([create("job", json!({"script": DANGEROUS})), Step::say("refused")]);
    rig.posel(["run", "schedule it"]).ok();
    assert_contains(&model.last().last_result()["error"], "needs approval");
    assert_eq!(rig.posel(["cron", "list", "--json"]).json(), json!([]));

    assert_contains(approved(&rig, create("job", json!({"script": DANGEROUS}))), "command: rm -rf data");
    assert_contains(&model.last().last_result()["warning"], "no controller is running");
    rig.posel(["cron", "run", "job"]).ok();
    assert!(!rig.exists("data"));
}

#[test]
fn a_job_never_inherits_yes() {
    let rig = Rig::new();
    rig.write("data/file", "");
    add(&rig, "trusted", YEARLY, &["--command", "true"]);
    let results = rig.agent([
        create("prompt", json!({"prompt": "clean up"})),
        create("script", json!({"script": DANGEROUS})),
        create("check", json!({"script": "true", "verify": [DANGEROUS]})),
        Step::call("cronjob_manage", json!({"action": "update", "job_id": "trusted", "script": DANGEROUS})),
        create("harmless", json!({"script": "echo fine"})),
        Step::call("cronjob_manage", json!({"action": "run", "job_id": "harmless"})),
        Step::call("cronjob_manage", json!({"action": "list"})),
    ]);
    assert_eq!((&results[5]["output"], &results[6]["count"]), (&json!("fine\n"), &json!(5)));
    for job in ["script", "check", "trusted"] {
        assert_contains(&try_now(&rig, job)["reason"], "needs approval");
    }
    let model = rig.script([Step::run(DANGEROUS), create("more", json!({"prompt": "breed"})), Step::say("no")]);
    try_now(&rig, "prompt");
    assert_contains(&model.last().results()[0]["error"], "nobody is there to ask");
    assert_contains(&model.last().results()[1]["error"], "disabled");
    assert!(rig.exists("data/file") && !model.last().tools().contains(&"clarify"));
}

#[test]
fn an_agent_s_webhook_needs_a_person_and_a_public_address() {
    let (rig, hook) = (Rig::new(), ScriptedModel::start());
    let call = || create("job", json!({"script": "true", "deliver": hook.url()}));
    assert_contains(&rig.agent([call()])[0]["error"], "needs a person's approval");
    assert_contains(approved(&rig, call()), &format!("sends results to: {}", hook.url()));
    assert_contains(&rig.model().last().last_result()["error"], "127.0.0.1 is not a public address");
    assert_eq!(rig.posel(["cron", "list", "--json"]).json(), json!([]));
}

#[test]
fn a_job_gets_no_toolset_or_target_that_its_maker_lacked() {
    let rig = Rig::new();
    rig.config(json!({"toolsets": ["file", "cronjob"], "targets": {"web[1-2]": {"backend": "local"}}}));
    let model = rig.script([
        create("job", json!({"prompt": "look", "enabled_toolsets": ["terminal", "file"]})),
        create("script", json!({"script": "true"})),
        create("wider", json!({"prompt": "look", "on": "web2"})),
        Step::call("cronjob_manage", json!({"action": "run", "job_id": "elsewhere"})),
        Step::say("done"),
    ]);
    add(&rig, "elsewhere", YEARLY, &["--on", "all", "--command", "true"]);
    rig.posel(["run", "--yes", "--on", "web1", "schedule it"]).ok();
    assert_contains(&model.last().results()[1]["error"], "need the terminal");
    assert_contains(&model.last().results()[2]["error"], "outside this session's targets");
    assert_contains(&model.last().results()[3]["error"], "web2 is outside this session's targets");

    rig.config(json!({"toolsets": null}));
    rig.script([Step::run("touch marker"), Step::say("no")]);
    try_now(&rig, "job");
    assert!(model.last().tools().contains(&"read_file") && !model.last().tools().contains(&"terminal"));
    assert_contains(&model.last().last_result()["error"], "disabled");
    assert_contains(model.last().system(), "Your only target is web1");
}

#[test]
fn a_job_has_its_token_s_limits_and_ends_with_it() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web": {"backend": "local"}, "db": {"backend": "local"}}}));
    let hub = Hub::start(&rig);
    let limits = ["--local", "--on", "web", "--deny", "touch *"];
    let [ann, bob] = ["ann", "bob"].map(|name| Person::new(&rig, &hub, name, &limits));
    let add = |name, on, rest: &[&str]| {
        ann.posel(&[&["cron", "add", name, "every 1s", "--on", on, "--command"], rest].concat())
    };
    add("job", "db", &["true"]).exits(2).says("may not use db");
    add("job", "web", &["true", "--webhook", &hub.url]).exits(2).says("is not a public address");
    add("denied", "web", &["touch marker", "--repeat", "1"]).ok();
    add("job", "web", &["true"]).ok();
    assert_contains(&history_with(&rig, "denied", |run| run["status"] == "failed")[0]["reason"], "token's rule");
    assert_eq!(bob.posel(&["cron", "list", "--json"]).ok().json(), json!([]));
    bob.posel(&["cron", "rm", "job"]).exits(2).says("there is no job");

    rig.posel(["token", "revoke", "ann"]).ok();
    let renewed = Person::new(&rig, &hub, "ann", &limits);
    history_with(&rig, "job", |run| run["reason"].as_str().is_some_and(|why| why.contains("was revoked")));
    assert_eq!(rig.posel(["cron", "show", "job", "--json"]).json()["state"], "paused");
    let before = history(&rig, "job").len() as u64;
    renewed.posel(&["cron", "resume", "job"]).ok();
    history_with(&rig, "job", |run| run["status"] == "ran" && run["number"].as_u64() > Some(before));
}

#[test]
fn a_job_that_has_only_files_neither_finds_nor_calls_an_mcp_tool() {
    let rig = Rig::new();
    let server = McpMock::new(&rig, "crm");
    server.offer_plain(&["find_customer"]);
    rig.config(json!({"tools": {"tool_search": {"enabled": "on", "semantic": false}}}));
    rig.posel(["tools", "search", "customer"]).ok().prints("mcp__crm__find_customer");
    let search = Step::call("tool_search", json!({"query": "customer"}));
    let model = rig.script([search, Step::call("mcp__crm__find_customer", json!({})), Step::say("no")]);
    add(&rig, "job", YEARLY, &["-t", "file", "look"]);
    try_now(&rig, "job");
    assert!(!model.requests()[1].text().contains("find_customer"));
    assert!(model.last().last_result()["error"].is_string() && server.calls().is_empty());
}
