//! Input past the limits of `docs/limits.md`. Every command runs under a cap on memory and CPU time.

use std::fs::{self, File};
use std::process::Command;

use posel_proto::{MAX_MESSAGE_BYTES, RunRequest, controller_client::ControllerClient};
use posel_tests::{Launch, McpMock, Rig, Step, assert_contains, eventually, json};
use tonic::transport::Endpoint;

const CAPS: &str = r#"ulimit -d 786432 && ulimit -t 15 && exec "$0" "$@""#;

/// `posel` with 768 MiB of data and 15 s of CPU time, as has each process that it starts.
fn capped(rig: &Rig, arguments: &[&str]) -> Command {
    let mut command = rig.program("sh");
    command.args(["-c", CAPS]).arg(rig.binary()).args(arguments);
    command
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.run().exits(2).says(cause);
    assert!(output.stderr.len() < 500, "{output}");
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn a_profile_past_a_limit_is_refused() {
    let aliases = numbered(40, |n| format!("a{}: &a{0} [*a{n}, *a{n}]\n", n + 1));
    let megabyte = format!("A={}", "x".repeat(1_000_000));
    let labels = numbered(5000, |n| format!("k{n}: v, "));
    for (config, env, cause) in [
        ("#".repeat(9 << 20), "", "limit of 8 MiB"),
        (format!("model:\n{}", "- ".repeat(100_000)), "", "config.yaml:2: nested deeper"),
        (format!("a0: &a0 x\n{aliases}"), "", "aliases expand past"),
        (format!("? {}\n: 1", "x".repeat(100_000)), "", "limit of 4096 bytes"),
        ("model: ${A}${A}".to_owned(), &megabyte, "limit of 1 MiB"),
        (format!("command_allowlist:\n{}", "- ${A}\n".repeat(5000)), &megabyte, "limit of 32 MiB"),
        (String::new(), &megabyte.repeat(5), "limit of 4 MiB"),
        (String::new(), &numbered(100_000, |n| format!("A{n}=secret-{n}\n")), ".env:10001: past the limit"),
        ("targets:\n  a[1-999999999999]:".to_owned(), "", "limit of 100000 names"),
        (format!("targets:\n  a[1-99999]: {{labels: {{{labels}}}}}"), "", "limit of 5000000 labels"),
    ] {
        let rig = Rig::new();
        rig.write(rig.profile().join("config.yaml"), config);
        let env = rig.write(rig.profile().join(".env"), env);
        assert_refused(&mut capped(&rig, &["targets"]), cause);
        // The rig would search its files for each of these secrets.
        fs::remove_file(env).unwrap();
    }
}

#[test]
fn an_inventory_past_a_limit_is_refused() {
    let rig = Rig::new();
    let chain = numbered(10_000, |n| format!("[g{}:children]\ng{n}\n", n + 1));
    for (hosts, cause) in [
        ("h[0:999][0:999][0:999]".to_owned(), "limit of 100000 names"),
        ("h".repeat(1 << 20), "limit of 255 characters"),
        (format!("h[1:99999]{}", numbered(5000, |n| format!(" k{n}=1"))), "hosts:1: past the limit"),
        (format!("[{}]\nh[1:9999]", "g".repeat(1 << 20)), "counted over all hosts"),
        (format!("[g0]\nh\n{chain}"), "deeper than 64 levels"),
    ] {
        rig.write("hosts", hosts);
        assert_refused(&mut capped(&rig, &["-i", "hosts", "targets"]), cause);
    }
    assert_refused(&mut capped(&rig, &["-i", "/dev/zero", "targets"]), "limit of 64 MiB");
}

#[test]
fn a_selector_or_an_ssh_configuration_past_a_limit_is_refused() {
    let rig = Rig::new();
    for selector in ["a[1-999][1-999][1-999]", &"a[1-99999],".repeat(5000), &numbered(300, |n| format!("*{n},"))] {
        assert_refused(&mut capped(&rig, &["-i", "a1,", "targets", selector]), "limit");
    }
    for (config, cause) in [
        ("Include config".to_owned(), "limit of 16 levels"),
        (format!("Host{}", numbered(30_000, |n| format!(" a{n} !b{n}"))), "limit of 256 patterns"),
    ] {
        rig.write(rig.home().join(".ssh/config"), config);
        assert_refused(&mut capped(&rig, &["targets", "a1"]), cause);
    }
}

#[test]
fn endless_stdin_is_refused() {
    let rig = Rig::new();
    for arguments in [&["run", "-"][..], &["mcp", "add", "-"], &["tools", "search"], &["secrets", "set", "A"]] {
        let mut command = rig.program("sh");
        assert_refused(command.args(["-c", &format!("{CAPS} </dev/zero")]).arg(rig.binary()).args(arguments), "limit");
    }
    capped(&rig, &["tools", "call", "read_file", &"[".repeat(100_000)]).run().exits(1).prints("recursion limit");
}

#[tokio::test]
async fn a_controller_refuses_a_huge_request_and_a_session_too_many() {
    let rig = Rig::new();
    rig.config(json!({"max_concurrent_sessions": 1}));
    let (server, socket) = (capped(&rig, &["serve"]).start(), rig.profile().join("controller.sock"));
    server.until("the controller's socket", || std::os::unix::net::UnixStream::connect(&socket).ok());

    let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display())).unwrap();
    let mut client = ControllerClient::new(endpoint.connect().await.unwrap());
    let huge = RunRequest { task: "x".repeat(MAX_MESSAGE_BYTES + 1), ..Default::default() };
    assert_contains(client.run(huge).await.unwrap_err().message(), &MAX_MESSAGE_BYTES.to_string());

    let mut first = rig.spawn(["exec", "--", "echo started; read line"]);
    first.wait_for("started");
    assert_refused(&mut rig.command(["exec", "--", "touch ran"]), "`max_concurrent_sessions`");
    assert!(!rig.exists("ran"));
    first.write("\n");
    first.wait().ok();
    eventually("there is room again", || rig.posel(["exec", "--", "true"]).code() == 0);
}

#[test]
fn a_models_reply_past_a_limit_ends_the_run() {
    let rig = Rig::new();
    rig.config(json!({"agent": {"api_max_retries": 0}}));
    let call = |n| json!({"index": n, "id": format!("c{n}"), "function": {"name": "todo", "arguments": "{}"}});
    for (step, cause) in [
        (Step::chunks([b"data: ".to_vec(), vec![b'x'; 65 << 20]]), "64 MiB"),
        (Step::deltas((0..4200).map(|n| json!({"tool_calls": [call(n)]})), "tool_calls"), "4096 calls"),
        (Step::chunks([format!("data: {}\n\n", "[".repeat(100_000))]), "recursion limit"),
    ] {
        rig.script([step]);
        assert_contains(capped(&rig, &["run", "--json", "go"]).run().exits(1).end(), cause);
    }
}

#[test]
fn an_mcp_server_past_a_limit_fails_alone() {
    let rig = Rig::new();
    let mock = McpMock::new(&rig, "s");
    mock.offer_plain(&["flood"]);
    let flood = json!({"bytes": 17 << 20}).to_string();
    capped(&rig, &["tools", "call", "mcp__s__flood", &flood]).run().exits(1).prints("limit of 16 MiB");
    mock.offer((0..21_000).map(|n| json!({"name": format!("t{n}")})).collect());
    capped(&rig, &["mcp", "test", "s"]).run().exits(1).prints("limit of 20000 items");
    mock.set("endless", "yes");
    capped(&rig, &["mcp", "test", "s"]).run().exits(1).prints("64 MiB");
}

#[test]
fn a_flood_fills_neither_the_workers_disk_nor_the_history() {
    let rig = Rig::new();
    let flood = "yes a line of output | head -c 200M";
    capped(&rig, &["exec", "--background", "--", &format!("{flood}; touch over; sleep 600")]).run().ok();
    eventually("the flood is over", || rig.exists("over"));
    let open = rig.processes().into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let is_spool = |name: &str| name.ends_with("(deleted)") && !name.starts_with("/memfd:");
    let spools = open.filter(|entry| fs::read_link(entry.path()).is_ok_and(|name| is_spool(&name.to_string_lossy())));
    let spooled: u64 = spools.flat_map(|entry| File::open(entry.path())?.metadata()).map(|file| file.len()).sum();
    assert_eq!(spooled, 16 << 20);

    let result = capped(&rig, &["tools", "call", "terminal", &json!({"command": flood}).to_string()]).run().ok().json();
    assert!(result["total_bytes"].as_u64().unwrap() > 199 << 20);
    let files = ["posel.db", "posel.db-wal"].into_iter().flat_map(|name| fs::metadata(rig.profile().join(name)));
    let stored: u64 = files.map(|file| file.len()).sum();
    assert!(stored < 40 << 20, "{stored}");
}
