//! Servers at a URL: outages, sessions, headers and OAuth.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use posel_tests::{Launch, McpMock, Rig, Step, assert_contains, eventually, json};

use super::{call, echoed, listed};

#[test]
fn a_late_and_restless_server_is_found_and_recovered_every_time() {
    let rig = Rig::new();
    let mock = McpMock::remote(&rig, "s");
    mock.set("project", "right").configure(json!({"verify": {"tool": "project", "expect": "right"}}));
    let _controller = rig.serve();
    assert!(listed(&rig).is_empty());
    let mut server = mock.listen();
    eventually("its tools", || rig.posel(["mcp", "list", "--json"]).json()[0]["status"] == "connected");

    for restart in 0..8 {
        server.kill();
        if restart % 2 == 0 {
            let result = call(&rig, "mcp__s__echo");
            assert!(result["error"].is_string() && result["outcome"].is_null(), "{result}");
        }
        server = mock.listen();
        assert_eq!(echoed(&call(&rig, "mcp__s__echo")), json!({}));
    }
    for status in ["404", "400"] {
        mock.set("expire", status);
        assert_eq!(echoed(&call(&rig, "mcp__s__echo")), json!({}));
    }
    mock.set("project", "wrong").set("expire", "404");
    assert_contains(&call(&rig, "mcp__s__echo")["error"], "got `wrong`");
    assert_eq!(mock.calls().iter().filter(|call| call["name"] == "echo").count(), 10);
}

#[test]
fn headers_are_sent_and_a_broken_reply_is_unknown() {
    let rig = Rig::new();
    rig.plant("the header", "a-dummy-credential");
    let mock = McpMock::remote(&rig, "s");
    mock.offer_plain(&["headers", "die"]);
    mock.configure(json!({"headers": {"Authorization": "Bearer a-dummy-credential", "X-Team": "blue"}}));
    let _server = mock.listen();
    let results = rig.agent(["mcp__s__headers", "mcp__s__die"].map(|tool| Step::call(tool, json!({}))));
    assert_contains(&results[0]["result"], "Bearer ***AUTHORIZATION***");
    assert_contains(&results[0]["result"], "blue");
    assert_eq!((&results[1]["outcome"], mock.calls().len()), (&json!("unknown"), 2));
}

#[test]
fn a_login_gives_tokens_that_are_private_refreshed_and_masked() {
    let rig = Rig::new();
    let mock = McpMock::remote(&rig, "s");
    mock.offer_plain(&["headers"]).set("oauth", "on");
    let _server = mock.listen();
    rig.posel(["mcp", "test"]).exits(1).prints("posel mcp login s");

    let login = rig.spawn(["mcp", "login", "s", "--no-browser"]);
    login.wait_for("/authorization?");
    let browse = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])";
    rig.program(&mock.command()[0]).args(["-c", browse, login.stdout().trim()]).run().ok();
    login.wait().ok();
    assert_contains(&call(&rig, "mcp__s__headers")["result"], "Bearer ***MCP_ACCESS_TOKEN***");

    let first = mock.get("refresh_token");
    mock.set("access_token", "revoked");
    assert_contains(&call(&rig, "mcp__s__headers")["result"], "Bearer ***MCP_ACCESS_TOKEN***");
    assert_ne!(mock.get("refresh_token"), first);
    let stored =
        || rig.files_holding(&mock.get("access_token")).into_iter().filter(|file| file.starts_with(rig.profile()));
    let modes: Vec<_> = stored().map(|file| fs::metadata(file).unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600]);
    let shown = rig.call("terminal", json!({"command": format!("echo {}", mock.get("refresh_token"))}));
    assert_contains(shown, "***MCP_REFRESH_TOKEN***");

    // Tokens belong to the URL that they were given for.
    let url = rig.posel(["config", "get", "mcp_servers.s.url"]).stdout;
    mock.configure(json!({"url": format!("{}/other", url.trim())}));
    rig.posel(["mcp", "test"]).exits(1).prints("posel mcp login s");
    rig.posel(["mcp", "remove", "s"]).ok();
    assert_eq!(stored().count(), 0);
}
