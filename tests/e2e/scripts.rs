//! `execute_code`: a script's calls pass the same door as a model's, and run at most once.

use posel_tests::{McpMock, Rig, SshLab, Step, Value, assert_contains, docker, eventually, json};

use crate::subagents::fleet;

fn script(code: &str) -> Step {
    Step::call("execute_code", json!({"code": code}))
}

/// What an agent with these flags reads of its script.
fn run(rig: &Rig, flags: &[&str], step: Step) -> Value {
    let model = rig.script([step, Step::say("done")]);
    rig.posel([&["run", "go"], flags].concat()).ok();
    model.last().last_result()
}

#[test]
fn a_script_calls_tools_and_only_what_it_prints_is_read() {
    let rig = fleet();
    let code = r#"
from posel import terminal, write_file, read_file
import os
write_file("it's.txt", 'žluťoučký "kůň" \\n 🦀 $HOME `id`')
assert "kůň" in read_file(path="it's.txt")["content"]
print(len(terminal("seq 100000 199999")["output"]), os.environ["POSEL_TARGET"], __name__)
print(terminal("echo $POSEL_TARGET")["output"], terminal("echo $POSEL_TARGET", on="web3")["output"], sep="", end="")
"#;
    let result = run(&rig, &["--yes"], Step::call("execute_code", json!({"code": code, "on": "web2"})));
    assert_eq!(result["output"], "700000 web2 __main__\nweb2\nweb3\n", "{result}");
    assert_eq!((&result["status"], &result["tool_calls_made"]), (&json!("success"), &json!(5)));
    assert_eq!(rig.read("it's.txt"), "žluťoučký \"kůň\" \\n 🦀 $HOME `id`");
    assert!(!rig.model().last().text().contains("150000"));
    assert_eq!(std::fs::read_dir(rig.work()).unwrap().count(), 1);
}

#[test]
fn a_script_runs_on_each_target_over_ssh() {
    let rig = Rig::new();
    let Some(lab) = SshLab::new(&rig) else { return };
    let _server = lab.server("web").hosts(2).start();
    let code =
        "import os, posel\nprint(posel.terminal('echo $POSEL_TARGET')['output'].strip() == os.environ['POSEL_TARGET'])";
    let result = rig.call("execute_code", json!({"code": code, "on": "web1,web2"}));
    assert_eq!(
        (&result["results"][0]["count"], &result["results"][0]["output"]),
        (&json!(2), &json!("True\n")),
        "{result}"
    );
    assert_eq!(result["tool_calls_made"], 2);
}

#[test]
fn threads_call_side_by_side() {
    let code = r#"
from concurrent.futures import ThreadPoolExecutor
from posel import *
meet = lambda n: terminal(f"touch {n}; until [ -e 1 -a -e 2 ]; do sleep 0.02; done; echo {n}")["output"]
print(*ThreadPoolExecutor(2).map(meet, [1, 2]), sep="", end="")
"#;
    assert_eq!(Rig::new().call("execute_code", json!({"code": code}))["output"], "1\n2\n");
}

#[test]
fn errors_show_the_script_s_own_lines() {
    let rig = Rig::new();
    let result = run(&rig, &["--yes"], script("import posel\nprint('before')\nposel.read_file('missing')['content']"));
    assert_eq!((&result["status"], &result["tool_calls_failed"]), (&json!("error"), &json!(1)));
    for part in ["before", "line 3", "posel.read_file('missing')", "the call failed"] {
        assert_contains(&result["output"], part);
    }
    assert_contains(&run(&rig, &["--yes"], script("if:"))["output"], "SyntaxError");
    assert_contains(&run(&rig, &["--yes"], script(" "))["error"], "empty");
}

#[test]
fn a_script_needs_approval_and_so_do_its_calls() {
    let rig = Rig::new();
    rig.write("old/file", "");
    let cleaner = || script("import posel\nopen('ran', 'w')\nprint(posel.terminal('rm -r old')['error'])");
    assert_contains(&run(&rig, &[], cleaner())["error"], "a script cannot be checked");
    assert_contains(&run(&rig, &["--read-only", "--yes"], cleaner())["error"], "read-only");
    assert!(!rig.exists("ran"));
    rig.config(json!({"approvals": {"rules": [{"action": "allow", "tool": "execute_code"}]}}));
    assert_contains(&run(&rig, &[], cleaner())["output"], "needs approval");
    assert!(rig.exists("ran") && rig.exists("old/file"));
}

#[test]
fn a_script_gets_no_more_than_its_agent() {
    let rig = fleet();
    rig.write(rig.profile().join(".env"), "API_TOKEN=a-dummy-value-0123456789\n");
    rig.config(json!({"agent": {"disabled_toolsets": ["file"]}}));
    let code = r#"
import posel
print(posel.write_file("marker", "")["error"])
print(posel.terminal("touch marker", on="web2")["error"])
print(posel.terminal("echo $" + "API_TOKEN")["output"])
for name in "execute_code", "delegate_task", "clarify", "tool_call":
    try:
        posel.tool_call(name)
    except posel.ToolError as error:
        print(error)
"#;
    let output = run(&rig, &["--yes", "--on", "web1"], script(code))["output"].to_string();
    ["disabled", "outside this session's targets", "***API_TOKEN***"]
        .iter()
        .for_each(|part| assert_contains(&output, part));
    assert_eq!(output.matches("a script cannot call").count(), 4);
    assert!(!rig.exists("marker"));
    let from_a_command =
        r#"echo '{"tool": "terminal", "positional": ["true"], "named": {}}' | $POSEL_WORKER call-tool -"#;
    rig.posel(["exec", "--on", "web1", "--", from_a_command]).exits(1).says("only a running script");
}

#[test]
fn time_calls_and_output_are_limited() {
    let rig = Rig::new();
    rig.config(json!({"code_execution": {"max_tool_calls": 3}, "tool_output": {"max_bytes": 2000}}));
    let result = run(&rig, &["--yes"], script("import posel\nwhile True: posel.terminal('echo x >> log')"));
    assert_contains(&result["output"], "at most 3 tool calls");
    assert_eq!(rig.read("log"), "x\n".repeat(3));

    let result = run(&rig, &["--yes"], script("for n in range(100000): print(n)"));
    assert!(result.to_string().len() <= 2000 && result["handle"].is_string(), "{result}");

    rig.config(json!({"code_execution": {"timeout": 3}}));
    let result = run(&rig, &["--yes"], script("import posel\nprint('began')\nposel.terminal('sleep 6071')"));
    assert_eq!((&result["status"], &result["output"]), (&json!("timeout"), &json!("began\n")));
    assert!(rig.processes_with("sleep 6071").is_empty());
}

#[test]
fn the_clock_stands_while_a_call_waits_for_approval_and_then_runs_on() {
    let rig = Rig::new();
    rig.write("old/file", "");
    let rule = json!({"action": "allow", "tool": "execute_code"});
    rig.config(json!({"code_execution": {"timeout": 4}, "approvals": {"rules": [rule]}}));
    let code = "import posel\nposel.terminal('rm -r old; sleep 6072')";
    let model = rig.script([script(code), Step::say("done")]);
    let mut terminal = rig.terminal(["run", "go"]);
    terminal.wait_for("Allow?");
    std::thread::sleep(std::time::Duration::from_secs(5));
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    assert!(!rig.exists("old") && rig.processes_with("sleep 6072").is_empty());
    assert_eq!(model.last().last_result()["status"], "timeout");
}

#[test]
fn a_script_finds_and_calls_deferred_tools() {
    let rig = Rig::new();
    McpMock::new(&rig, "s");
    rig.config(json!({"tools": {"tool_search": {"enabled": "on"}}}));
    let code = r#"
from posel import *
name = tool_search("echo")["matches"][0]["name"]
print(tool_call(name, {"n": 1})["result"], mcp__s__echo(n=2)["result"])
"#;
    assert_eq!(run(&rig, &["--yes"], script(code))["output"], "{\"n\": 1} {\"n\": 2}\n");
}

#[test]
fn after_a_crash_the_script_goes_on_where_it_was() {
    let code = r#"
from posel import terminal
open("log", "a").write("script\n")
terminal("echo first >> log")
gated = terminal("echo second >> log; until [ -e go ]; do sleep 0.02; done; echo result$((6 * 7))")
terminal("echo third >> log")
print(gated["output"])
"#;
    for ends_meanwhile in [false, true] {
        let rig = Rig::new();
        rig.model().script_by_turn([script(code), Step::say("done")]);
        let run = rig.spawn(["run", "--json", "--yes", "go"]);
        run.session();
        run.until("the second call", || rig.read("log").contains("second").then_some(()));
        let session = run.kill().session();
        if ends_meanwhile {
            rig.write("go", "");
            eventually("the command's end", || rig.processes_with("echo second").is_empty());
        }
        let resumed = rig.spawn(["run", "--json", "--resume", &session]);
        resumed.session();
        rig.write("go", "");
        resumed.wait().ok();
        let result = rig.model().last().last_result();
        assert_eq!((&result["output"], &result["tool_calls_made"]), (&json!("result42\n\n"), &json!(3)));
        assert_eq!(rig.read("log"), "script\nfirst\nsecond\nthird\n");
    }
}

#[test]
fn a_target_without_python_says_so() {
    let Some(image) = docker::busybox() else { return };
    let rig = docker::rig();
    let result = run(&rig, &["--on", &format!("docker://{image}")], script("print(1)"));
    assert_contains(&result["error"], "no Python 3");
}
