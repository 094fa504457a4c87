//! `posel mcp add`, `remove`, `list` and `test`.

use posel_tests::{Launch, McpMock, Rig, Step, Value, assert_contains, json};

use super::call;

const TOKEN: &str = "a-dummy-token-4417";

fn file(rig: &Rig, name: &str) -> String {
    rig.read(rig.profile().join(name))
}

fn written(rig: &Rig) -> Value {
    serde_saphyr::from_str::<Value>(&file(rig, "config.yaml")).unwrap()["mcp_servers"].take()
}

#[test]
fn a_server_is_added_tested_and_removed() {
    let rig = Rig::new();
    let before = "# mine\nagent:\n  max_turns: 5  # enough\n";
    rig.write(rig.profile().join("config.yaml"), before);
    let mock = McpMock::unlisted(&rig, "db");
    let add = |project: &str, flags: &[&str]| {
        let (token, project) = (format!("API_TOKEN={TOKEN}"), format!("PROJECT={project}"));
        rig.command(["mcp", "add", "db", "-e", &token, "-e", &project]).args(flags).arg("--").args(mock.command()).run()
    };
    add("shop", &[]).ok().hides(TOKEN);
    add("blog", &[]).exits(2).says("--force");
    assert_eq!(file(&rig, ".env").matches(TOKEN).count(), 1);
    assert!(file(&rig, "config.yaml").starts_with(before) && !file(&rig, "config.yaml").contains(TOKEN));

    assert_eq!((&rig.posel(["mcp", "list", "--json"]).json()[0]["status"], mock.starts()), (&json!("untried"), 0));
    let tested = rig.posel(["mcp", "test", "db"]).ok();
    tested.prints("mock 1.2").prints("env.PROJECT").prints("shop").prints("mcp__db__echo").hides(TOKEN);
    add("blog", &["--force"]).ok();
    assert_eq!(call(&rig, "mcp__db__project")["result"], "blog");

    rig.posel(["mcp", "test", "bd"]).exits(2);
    rig.posel(["mcp", "remove", "bd"]).exits(2);
    rig.posel(["mcp", "remove", "db"]).ok();
    assert_eq!(rig.posel(["mcp", "list", "--json"]).json(), json!([]));
}

#[test]
fn a_stored_credential_is_its_server_s_alone_until_it_is_shared() {
    let (rig, token) = (Rig::new(), format!("API_TOKEN={TOKEN}"));
    let model = rig.script([Step::run("echo \"[$MCP_DB_API_TOKEN]\""), Step::say("done")]);
    rig.command(["mcp", "add", "db", "-e", &token, "--"]).args(McpMock::unlisted(&rig, "db").command()).run().ok();
    rig.posel(["run", "--yes", "go"]).ok();
    assert_eq!(model.last().last_result()["output"], "[]\n");
    assert!(!model.last().system().contains("MCP_DB_API_TOKEN"));
    rig.posel(["config", "set", "secrets.MCP_DB_API_TOKEN.on", "local"]).ok();
    assert_contains(rig.call("terminal", json!({"command": "echo $MCP_DB_API_TOKEN"})), "API_TOKEN***");
}

#[test]
fn json_is_imported_as_people_save_it() {
    let rig = Rig::new();
    let saved = format!(
        "\u{feff}{{ // from my editor\r\n\"mcpServers\": {{\r\n\
         \"git\": {{\"command\": \"uvx mcp-server-git\", \"env\": {{\"PORT\": 8080}}, \"autoApprove\": [\"x\"],}},\r\n\
         \"db\": {{\"command\": \"db\", \"args\": [\"postgres://me:{TOKEN}@db/x\", \"--api-key\", \"{TOKEN}\"], \"disabled\": true}},\r\n\
         /* remote */ \"crm\": {{\"type\": \"http\", \"serverUrl\": \"https://crm.example.org/mcp\", \"timeout\": 60000,\r\n\
         \"headers\": {{\"Authorization\": \"Bearer {TOKEN}\"}}}},\r\n}}}}"
    );
    rig.write("my servers.json", &saved);
    rig.posel(["mcp", "add", "my servers.json"]).ok().says("autoApprove").hides(TOKEN);
    let headers = json!({"Authorization": "Bearer ${MCP_CRM_AUTHORIZATION}"});
    let expected = json!({
        "git": {"command": "uvx", "env": {"PORT": "8080"}, "args": ["mcp-server-git"]},
        "db": {"command": "db", "args": ["${MCP_DB_ARGUMENT}", "--api-key", "${MCP_DB_API_KEY}"], "enabled": false},
        "crm": {"url": "https://crm.example.org/mcp", "timeout": 60, "headers": headers},
    });
    assert_eq!(written(&rig), expected);
    rig.command(["mcp", "add", "-"]).run_with(format!("```json\n{}\n```\n", saved.trim_start_matches('\u{feff}'))).ok();
    assert_eq!((written(&rig), file(&rig, ".env").lines().count()), (expected, 3));
    rig.posel(["mcp", "list"]).ok().prints("disabled").hides(TOKEN);
}

#[test]
fn json_that_makes_no_sense_changes_nothing() {
    let rig = Rig::new();
    let fine = format!(r#""a": {{"command": "x", "env": {{"TOKEN": "{TOKEN}"}}}}"#);
    for (json, cause) in [
        ("{\"mcpServers\": {\n\"a\": }}".to_owned(), "line 2"),
        ("{}".to_owned(), "no servers"),
        (format!(r#"{{{fine}, "b": {{"args": []}}}}"#), "`b` needs either"),
        (format!(r#"{{{fine}, "b": {{"command": "x", "args": "-v"}}}}"#), "a list"),
        (format!(r#"{{{fine}, "b": {{"command": "x", "timeout": 0}}}}"#), "timeout"),
    ] {
        assert_contains(rig.posel(["mcp", "add", &json]).exits(2).stderr, cause);
        assert_eq!(file(&rig, "config.yaml") + &file(&rig, ".env"), "");
    }
}
