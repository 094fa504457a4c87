//! A run against a server that we did not write: llama.cpp, with a tiny model.

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use posel_tests::{Launch, Rig, assert_contains, json, repository, skip};

/// The first start installs the server and the model.
const INSTALL_LIMIT: Duration = Duration::from_secs(900);

#[test]
fn a_real_server_takes_a_call_its_replay_and_an_overflow() {
    let serve = repository().join("../shared/real-model/serve");
    if !serve.exists() {
        return skip("there is no ../shared/real-model/serve beside the repository");
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = Command::new(serve).arg(port.to_string()).start();
    let start = Instant::now();
    while !server.stderr().contains("listening on") {
        assert!(server.is_running() && start.elapsed() < INSTALL_LIMIT, "it did not start:\n{}", server.stderr());
        std::thread::sleep(Duration::from_millis(100));
    }

    let rig = Rig::new();
    let model = json!({"provider": "custom", "default": "smollm2", "base_url": format!("http://127.0.0.1:{port}/v1")});
    rig.config(json!({"model": model, "agent": {"api_max_retries": 6}}));
    let run = rig.spawn(["run", "Run the command: uname", "-t", "terminal", "--json"]).wait_within(INSTALL_LIMIT).ok();
    assert_contains(&run.events("tool_result")[0]["result"], "Linux");
    assert!(run.end()["usage"]["input_tokens"].as_u64().unwrap() > 100, "{run}");

    rig.posel(["run", &"word ".repeat(12_000), "-t", "terminal"]).exits(1).says("context size");
}
