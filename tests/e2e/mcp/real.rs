//! The client, against servers from PyPI.

use std::path::PathBuf;

use posel_tests::{Launch, Rig, Step, assert_contains, json, python_tool};

pub fn sdk() -> PathBuf {
    python_tool(&["mcp==2.4.1", "mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19"])
}

#[test]
fn the_git_and_time_servers_work() {
    let rig = Rig::new();
    rig.program("git").args(["init", "--quiet"]).run().ok();
    rig.write("notes.txt", "");
    let (git, time) = (sdk().join("mcp-server-git"), sdk().join("mcp-server-time"));
    rig.command(["mcp", "add", "git", "--"]).arg(git).args(["--repository", "."]).run().ok();
    rig.posel(["mcp", "add", &json!({"mcpServers": {"time": {"command": time}}}).to_string()]).ok();
    let _controller = rig.serve();
    rig.posel(["mcp", "test"]).ok().prints("mcp__git__git_status").prints("mcp__time__convert_time");

    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let model = rig.script([
        Step::call("mcp__git__git_add", json!({"repo_path": rig.work(), "files": ["notes.txt"]})),
        Step::call("mcp__git__git_reset", json!({"repo_path": rig.work()})),
        Step::call("mcp__time__convert_time", zones),
        Step::call("mcp__time__get_current_time", json!({"timezone": "Nowhere/Town"})),
        Step::say("done"),
    ]);
    rig.posel(["run", "do it"]).ok();
    let results = model.last().results();
    assert_contains(&results[1]["error"], "destructive");
    rig.program("git").args(["status", "--short"]).run().prints("A  notes.txt");
    assert_contains(&results[2]["result"], "21:00:00+09:00");
    assert_contains(&results[3]["error"], "Nowhere/Town");
}
