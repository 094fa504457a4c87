//! Background jobs as the agent sees them, through the `process` tool.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use posel_tests::{Rig, Step, assert_contains, conformance, eventually};
use serde_json::{Value, json};

use crate::terminal::{alive, output};

conformance!(
    a_job_is_listed_polled_read_and_waited_for,
    killing_a_job_kills_its_children,
    a_job_survives_the_controller,
    enter_suits_a_pipe_and_a_pty,
    a_pty_is_a_real_terminal,
    the_agent_hears_of_a_pattern_and_of_the_end,
);

/// Waits until the file `go` is there.
pub const GATE: &str = "while [ ! -e go ]; do sleep 0.05; done";

fn background(command: &str, mut arguments: Value) -> Step {
    (arguments["command"], arguments["background"]) = (command.into(), true.into());
    Step::call("terminal", arguments)
}

/// A call of `process` on the job that the agent started first.
fn on_job(action: &'static str, arguments: Value) -> Step {
    Step::with(move |request| {
        let mut arguments = arguments.clone();
        (arguments["action"], arguments["session_id"]) = (action.into(), request.results()[0]["session_id"].clone());
        Step::call("process", arguments)
    })
}

/// Starts a job as the operator, and gives its id.
pub fn start(rig: &Rig, command: &str, pty: bool) -> String {
    let result = rig.call("terminal", json!({"command": command, "background": true, "pty": pty}));
    result["session_id"].as_str().unwrap_or_else(|| panic!("no job was started: {result}")).to_owned()
}

fn act(rig: &Rig, job: &str, action: &str, data: Option<&str>) -> Value {
    rig.call("process", json!({"action": action, "session_id": job, "data": data}))
}

pub fn await_output(rig: &Rig, job: &str, text: &str) -> String {
    let log = || rig.posel(["jobs", "logs", job]).ok().stdout;
    eventually(text, || log().contains(text));
    log()
}

fn a_job_is_listed_polled_read_and_waited_for(rig: &Rig) {
    let results = rig.agent([
        background(&format!("seq 300; touch printed; {GATE}; echo last; exit 4"), json!({})),
        Step::run("while [ ! -e printed ]; do sleep 0.05; done"),
        Step::call("process", json!({"action": "list"})),
        on_job("wait", json!({"timeout": 1})),
        on_job("poll", json!({})),
        on_job("log", json!({"offset": 10, "limit": 2})),
        Step::run("touch go"),
        on_job("wait", json!({})),
        on_job("log", json!({"limit": 2})),
        on_job("submit", json!({"data": "late"})),
        Step::call("process", json!({"action": "poll", "session_id": "proc_unknown"})),
    ]);
    let listed = &results[2]["processes"][0];
    assert_eq!((&listed["session_id"], &listed["status"]), (&results[0]["session_id"], &json!("running")));
    assert!(results[0]["pid"].is_u64() && listed["pid"] == results[0]["pid"] && listed["uptime_seconds"].is_u64());
    assert_eq!(results[3]["status"], "timeout");
    assert_eq!(results[4]["status"], "running");
    assert!(results[4]["output_preview"].as_str().unwrap().ends_with("299\n300\n"), "{}", results[4]);
    assert_eq!((output(&results[5]), &results[5]["total_lines"]), ("10\n11\n", &json!(300)));
    assert_eq!((&results[7]["status"], &results[7]["exit_code"]), (&json!("exited"), &json!(4)));
    assert_eq!(output(&results[8]), "300\nlast\n");
    assert_contains(&results[9]["error"], "not running");
    assert_contains(&results[10]["error"], "no job");
}

fn killing_a_job_kills_its_children(rig: &Rig) {
    let job = start(rig, r#"sh -c 'setsid sleep 300 & echo $! $$ up; wait'"#, false);
    let pids = await_output(rig, &job, "up");
    assert_eq!(alive(rig, &pids).len(), 2);
    assert_eq!(act(rig, &job, "kill", None)["status"], "killed");
    assert_eq!(alive(rig, &pids), [""; 0]);
}

#[test]
fn a_killed_servers_port_is_free_again() {
    let rig = Rig::new();
    let address = TcpListener::bind((Ipv4Addr::new(127, 0, 0, 77), 0)).unwrap().local_addr().unwrap();
    let server = format!("sh -c 'busybox httpd -f -p {address} & wait'");
    let await_server = move || eventually("the server listens", || TcpStream::connect(address).is_ok());

    let listening = Step::with(move |_| {
        await_server();
        Step::call("process", json!({"action": "list"}))
    });
    let results = rig.agent([background(&server, json!({})), listening, on_job("kill", json!({}))]);
    assert_eq!(results[1]["processes"][0]["status"], "running");
    drop(TcpListener::bind(address).unwrap());

    let job = rig.agent([background(&server, json!({}))])[0]["session_id"].as_str().unwrap().to_owned();
    await_server();
    rig.posel(["jobs", "list"]).ok().prints(&job).prints("running");
    rig.posel(["jobs", "kill", &job]).ok();
    drop(TcpListener::bind(address).unwrap());
}

fn a_job_survives_the_controller(rig: &Rig) {
    let model = rig.model().script_by_turn([
        background(&format!("echo $$ >> runs; {GATE}; exit 5"), json!({})),
        on_job("poll", json!({})),
        on_job("wait", json!({})),
        Step::say("done"),
    ]);
    let run = rig.spawn(["run", "--yes", "--json", "do it"]);
    model.wait_for_requests(3);
    let session = run.session();
    run.kill();

    let resumed = rig.spawn(["run", "--yes", "--json", "--resume", &session]);
    rig.sh("touch go");
    resumed.wait().ok();
    let results = model.last().results();
    assert_eq!((&results[2]["exit_code"], &results[2]["pid"]), (&json!(5), &results[1]["pid"]));
    assert_eq!(rig.sh("cat runs"), format!("{}\n", results[1]["pid"]));
}

fn enter_suits_a_pipe_and_a_pty(rig: &Rig) {
    let raw = start(rig, "stty raw -echo; echo ready; head -c 4 | od -An -tx1", true);
    await_output(rig, &raw, "ready");
    act(rig, &raw, "submit", Some("yes"));
    assert_contains(output(&act(rig, &raw, "wait", None)), "79 65 73 0d");

    let piped = start(rig, r#"read x; echo "<$x>"; cat"#, false);
    for (action, data) in [("write", Some("y")), ("submit", Some("es")), ("write", Some("rest")), ("close", None)] {
        assert_eq!(act(rig, &piped, action, data)["outcome"], "ok");
    }
    assert_eq!(output(&act(rig, &piped, "wait", None)), "<yes>\nrest");
}

fn a_pty_is_a_real_terminal(rig: &Rig) {
    let job = start(rig, "stty size </dev/tty; wc -c; echo next; exec sleep 300", true);
    await_output(rig, &job, "30 120");
    act(rig, &job, "write", Some("abcde"));
    act(rig, &job, "close", None);
    assert_contains(await_output(rig, &job, "next"), "abcde5");
    act(rig, &job, "write", Some("\u{3}"));
    assert_eq!(act(rig, &job, "wait", None)["signal"], 2);

    let result = rig.call("terminal", json!({"command": "[ -t 1 ] && cat && echo $PAGER", "pty": true}));
    assert_eq!(output(&result).trim(), "cat", "with nobody to type, it waits for nothing");
}

fn the_agent_hears_of_a_pattern_and_of_the_end(rig: &Rig) {
    let command = format!(r"echo noise; printf 'server \033[1mis\033[0m up\n'; {GATE}; echo by''e; exit 6");
    let watched = background(&command, json!({"watch_patterns": ["is up"], "notify_on_complete": true}));
    let model = rig.script([watched]).respond(|request| match request.user_texts().concat() {
        told if told.contains("has ended") => Step::say("done"),
        told if told.contains("watched pattern") => Step::run("touch go; sleep 0.1"),
        _ => Step::run("sleep 0.1"),
    });
    rig.posel(["run", "--yes", "do it"]).ok();
    let told = model.last().user_texts().concat();
    assert_eq!(told.matches(": server is up").count(), 1, "{told}");
    assert_contains(&told, "exited with code 6");
    assert_contains(&told, "bye");
}

#[test]
fn an_end_that_the_agent_has_seen_is_not_announced() {
    let rig = Rig::new();
    let job = background(GATE, json!({"notify_on_complete": true}));
    let finish = on_job("kill", json!({}));
    rig.agent([job, finish, Step::run("sleep 0.3")]);
    assert_eq!(rig.model().last().user_texts().len(), 1);
}

#[test]
fn an_agent_cannot_reach_another_sessions_job() {
    let rig = Rig::new();
    let job = start(&rig, GATE, false);
    let results = rig.agent([
        Step::call("process", json!({"action": "list"})),
        Step::call("process", json!({"action": "kill", "session_id": job})),
    ]);
    assert_eq!(results[0]["processes"], json!([]));
    assert_contains(&results[1]["error"], "no such job");
    assert_eq!(act(&rig, &job, "poll", None)["status"], "running");
}

#[test]
fn a_poll_shows_the_end_of_a_long_log() {
    let rig = Rig::new();
    let job = start(&rig, &format!("seq 500000; touch printed; {GATE}"), false);
    eventually("it has printed", || rig.exists("printed"));
    eventually("the end is shown", || {
        act(&rig, &job, "poll", None)["output_preview"].as_str().unwrap().ends_with("\n499999\n500000\n")
    });
}
