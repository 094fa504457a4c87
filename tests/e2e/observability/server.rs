//! The metrics and the log of `posel serve`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use posel_tests::{Hub, Launch, Rig, Running, Signal, Step, assert_contains, eventually, json, json_lines, skip};

use super::collector::Collector;

/// What Prometheus would read from this `posel serve`.
pub fn scrape(log: &str) -> String {
    let address = log.split_once("metrics are at http://").unwrap().1.split_once('/').unwrap().0;
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\nhost: posel\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && head.contains("text/plain; version=0.0.4"), "{head}");
    body.to_owned()
}

/// The sum of the series of a metric that have all these labels.
pub fn total(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    let is_wanted =
        |series: &str| series.split('{').next() == Some(name) && labels.iter().all(|label| series.contains(label));
    let samples = metrics.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(series, _)| is_wanted(series));
    samples.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
}

fn stop(mut server: Running) -> String {
    server.signal(Signal::TERM);
    server.wait().ok().stderr
}

#[test]
fn prometheus_reads_what_the_controller_has_done() {
    let rig = Rig::new();
    rig.env("OTEL_METRICS_EXPORTER", "prometheus").env("OTEL_EXPORTER_PROMETHEUS_PORT", "0");
    rig.script([
        Step::call("terminal", json!({"command": "true", "on": "edge-7"})).usage(100, 7),
        Step::call("made_up_tool", json!({})).usage(200, 7),
        Step::run("sleep 1000").usage(300, 7),
    ]);
    let hub = Hub::start(&rig);
    let machine = hub.join("edge-7");
    rig.posel(["exec", "--on", "edge-7", "--", "false"]).exits(1);
    let mut run = rig.spawn(["run", "--yes", "--json", "--on", "edge-7", "go"]);
    rig.model().wait_for_requests(3);
    let read = |name, labels: &[&str]| total(&scrape(&hub.server.stderr()), name, labels);
    eventually("the sleep", || !rig.processes_with("sleep 1000").is_empty());
    assert_eq!([read("posel_sessions_running", &[]), read("posel_workers_joined", &[])], [1.0, 1.0]);
    run.signal(Signal::INT);
    let session = run.wait().session();
    rig.posel(["cron", "add", "nightly", "0 3 * * *", "--on", "local", "--command", "true"]).ok();
    rig.posel(["cron", "run", "nightly"]).ok();
    machine.kill();
    eventually("the gauges", || read("posel_sessions_running", &[]) + read("posel_workers_joined", &[]) == 0.0);

    let metrics = scrape(&hub.server.stderr());
    for (name, labels, wanted) in [
        ("posel_session_duration_seconds_count", &["\"agent\"", "\"cancelled\""][..], 1.0),
        ("gen_ai_client_operation_duration_seconds_count", &[], 3.0),
        ("gen_ai_client_token_usage_sum", &["\"input\""], 600.0),
        ("posel_tool_duration_seconds_count", &["\"terminal\"", "\"ok\""], 1.0),
        ("posel_tool_duration_seconds_count", &["\"_OTHER\"", "\"refused\""], 1.0),
        ("posel_execution_duration_seconds_count", &["\"joined\"", "\"failed\""], 1.0),
        ("rpc_server_call_duration_seconds_count", &["Controller/RunCronJob"], 1.0),
        ("posel_cron_runs_total", &["\"ran\""], 1.0),
    ] {
        assert_eq!(total(&metrics, name, labels), wanted, "{name} {labels:?} in\n{metrics}");
    }
    assert_contains(&metrics, "\nposel_takeovers_total 0\n");
    for unbounded in ["edge-7", "made_up_tool", "nightly", &session] {
        assert!(!metrics.contains(unbounded), "{unbounded} is a label");
    }
    if rig.program("promtool").arg("--version").output().is_err() {
        return skip("there is no promtool");
    }
    rig.program("promtool").args(["check", "metrics"]).run_with(metrics).ok();
}

#[test]
fn no_secret_prompt_command_or_output_is_in_a_trace_a_metric_or_the_log() {
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    let secret = "hunter2-0123456789";
    rig.write(rig.profile().join(".env"), format!("DB_PASSWORD={secret}\n"));
    rig.config(json!({"targets": {secret: {"backend": "local"}}}));
    rig.script([
        Step::run("echo $DB_PASSWORD private-argument | tee /dev/stderr | tr a-z A-Z; exit 1"),
        Step::call("private-name", json!({"private-key": secret})),
        Step::call("read_file", json!({"path": "private-path"})),
        Step::say("private-answer"),
    ]);
    let server = rig.spawn(["serve", "--metrics", "127.0.0.1:0", "--log-level", "debug"]);
    server.wait_for("listening on unix:");
    rig.posel(["run", "--yes", "private-task"]).ok();
    rig.posel(["exec", "--on", secret, "--", "echo private-words"]).ok();
    rig.posel(["sessions", "show", "private-id"]).says("private-id");
    assert_contains(rig.model().last().text(), "PRIVATE-ARGUMENT");

    let metrics = scrape(&server.stderr());
    let log = stop(server);
    assert_eq!(collector.named("execution local").len(), 3);
    assert_contains(&log, "posel: a session has stopped session=");
    for told in [collector.everything(), metrics, log] {
        assert!(!told.contains("hunter2") && !told.to_lowercase().contains("private"), "{told}");
    }
    // The database has the target's name, which the rig would take for a leak.
    rig.write(rig.profile().join(".env"), "");
}

#[test]
fn json_logs_have_nothing_else_between_them_and_name_the_trace() {
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    // A key of Hermes's that gets a notice.
    rig.config(json!({"display": {"skin": "default"}})).env("POSEL_LOG_FORMAT", "json");
    let server = rig.spawn(["serve", "--listen", "127.0.0.1:0"]);
    let url =
        server.until("the address", || Some(server.stderr().split_once("https://")?.1.split_once('"')?.0.to_owned()));
    let token = rig.posel(["token", "create", "--worker", "edge"]).ok().stdout;
    let mut join =
        rig.command(["worker", "join", &format!("https://{url}"), "--name", "edge", "--token", token.trim()]);
    let machine = join.env("POSEL_HOME", rig.root().join("edge")).start();
    machine.wait_for("joined");
    rig.posel(["exec", "--on", "edge", "--", "true"]).ok();

    let second = json_lines(&rig.posel(["serve"]).exits(1).stderr).pop().unwrap();
    assert_eq!(second["level"], "error");
    assert_contains(&second["message"], "already running");
    assert_contains(&json_lines(&stop(machine))[0]["message"], "as edge");
    let lines = json_lines(&stop(server));
    assert!(lines.iter().all(|line| line["time"].as_str().unwrap().ends_with('Z')));
    assert!(lines.iter().any(|line| line["level"] == "warn" && line["message"].to_string().contains("display")));
    let ended = lines.iter().find(|line| line["outcome"] == "completed").unwrap();
    let span = &collector.named("session exec")[0];
    assert_eq!([&ended["trace_id"], &ended["span_id"]], [&json!(span.trace), &json!(span.id)]);
    assert_eq!(ended["session"], span.attributes["posel.session.id"]);
}

#[test]
fn a_metrics_port_that_is_taken_is_an_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    Rig::new().posel(["serve", "--metrics", &address]).exits(2).says(&format!("cannot serve metrics on {address}"));
}
