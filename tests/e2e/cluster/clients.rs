//! Attached clients follow their sessions to another controller.

use posel_proto::{Caller, ExecRequest, controller_client::ControllerClient, exec_request::Program};
use posel_tests::{Cluster, Launch, Relay, Rig, Running, Signal, Step, eventually};

use crate::{chat, teams::channel_to};

const SECRET: &str = "split-between-two-controllers";
/// More than fits between a client and a worker, so that every buffer on the way is full.
const PIPED_BYTES: usize = 40 << 20;

/// Two controllers, of which only the first runs yet, and a machine that has joined it and knows of both.
fn first_of_two() -> (Cluster, Running) {
    let cluster = Cluster::start(2);
    cluster.node(1).kill();
    let machine = cluster.join("edge");
    (cluster, machine)
}

/// A command that notes that it has come this far, and waits for the file `go`.
fn gate(rig: &Rig, name: &str) -> String {
    format!("echo >> {0}/{name}; until [ -e {0}/go ]; do sleep 0.1; done", rig.work().display())
}

/// Passes the file `in` through the machine to `out`, with a reader that stops at the gate `pipe`.
fn stalling_pipe(rig: &Rig) -> Running {
    let reader = format!("dd bs=1000 count=1000 iflag=fullblock status=none; {}; cat", gate(rig, "pipe"));
    let line = format!("$0 exec --on edge -- cat < in | ({reader}) > out");
    rig.program("bash").args(["-o", "pipefail", "-c", &line]).arg(rig.binary()).start()
}

fn noise(bytes: usize) -> Vec<u8> {
    // A prime period, so that a piece which is lost or repeated shows.
    let period: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(100_003).collect();
    period.repeat(bytes / period.len())
}

fn everything_goes_on(fault: impl Fn(&Cluster)) {
    let (cluster, _machine) = first_of_two();
    let rig = &cluster.rig;
    rig.write(rig.profile().join(".env"), format!("API_TOKEN={SECRET}\n"));
    let input = noise(PIPED_BYTES);
    rig.write("in", &input);
    rig.model().script_by_turn([Step::run(&format!("echo one; {}; echo two", gate(rig, "agent"))), Step::say("done")]);

    let pipe = stalling_pipe(rig);
    let (head, tail) = SECRET.split_at(12);
    let split = format!("echo before; printf 'is {head}'; {}; echo '{tail} after'", gate(rig, "masked"));
    let masked = rig.spawn(["exec", "-n", "--on", "edge", "--stream", "--", &split]);
    let run = rig.spawn(["run", "--on", "edge", "--json", "--yes", "go"]);
    let job = format!("seq 3; {}; seq 4 6", gate(rig, "job"));
    rig.posel(["exec", "--on", "edge", "--background", "--", &job]).ok();
    let job = rig.posel(["jobs", "list", "--json"]).ok().json()[0]["id"].take();
    let logs = rig.spawn(["jobs", "logs", "-f", job.as_str().unwrap()]);
    let watcher = rig.spawn(["sessions", "attach", "--json", &run.session()]);
    watcher.session();
    logs.wait_for("3\n");
    masked.wait_for("before");
    let gates = ["pipe", "masked", "agent", "job"];
    eventually("every command to be under way", || gates.iter().all(|name| rig.exists(name)));

    cluster.node(1).start();
    fault(&cluster);
    run.wait_for("The session was resumed");
    rig.write("go", "");

    pipe.wait().ok();
    assert!(std::fs::read(rig.work().join("out")).unwrap() == input, "the pipe's bytes differ");
    let masked = masked.wait().ok().hides(tail).hides(head).prints("API_TOKEN").stdout;
    let shape: Vec<_> =
        masked.lines().map(|line| (line.split(' ').nth(1).unwrap(), line.ends_with(" after"))).collect();
    assert_eq!(shape, [("before", false), ("is", true)], "{masked}");
    assert_eq!(logs.wait().ok().stdout, "1\n2\n3\n4\n5\n6\n");
    let run = run.wait().ok();
    let printed: String = run.events("output").iter().map(|event| event["text"].as_str().unwrap().to_owned()).collect();
    assert_eq!(printed.matches("one").count(), 1, "{printed}");
    let kept = |output: posel_tests::Output| -> Vec<_> {
        let kinds = output.lines().into_iter().map(|event| event["type"].as_str().unwrap().to_owned());
        kinds.filter(|kind| !["output", "text", "progress"].contains(&kind.as_str())).collect()
    };
    let stored = kept(rig.posel(["sessions", "show", "--json", &run.session()]).ok());
    assert_eq!([kept(run), kept(watcher.wait().ok())], [stored.clone(), stored]);
    gates.iter().for_each(|name| assert_eq!(rig.read(name), "\n", "{name} ran once"));
}

#[test]
fn nothing_is_lost_or_repeated_when_a_controller_is_killed() {
    everything_goes_on(|cluster| cluster.node(0).kill());
}

#[test]
fn nothing_is_lost_or_repeated_when_a_controller_freezes() {
    everything_goes_on(|cluster| cluster.node(0).pause());
}

#[test]
fn a_chat_its_question_and_piped_input_survive_a_hand_over() {
    let (cluster, _machine) = first_of_two();
    let rig = &cluster.rig;
    let (doomed, pipe) = (rig.write("doomed/file", ""), rig.work().join("input"));
    let remove = format!("rm -rf {}", doomed.parent().unwrap().display());
    rig.model().script_by_turn([Step::run(&remove), Step::say("Removed."), Step::say("Still here.")]);
    let mut terminal = chat::open(rig, &["--on", "edge"]);
    terminal.send("remove it\r");
    terminal.wait_for("Allow?");
    let mut fed = rig.spawn(["exec", "--on", "edge", "--", &format!("cat > {}", pipe.display())]);
    fed.write("first\n");
    eventually("the first input", || rig.exists("input") && rig.read("input") == "first\n");

    cluster.node(1).start();
    cluster.node(0).terminate().ok();
    fed.write("second\n");
    fed.wait().ok();
    assert_eq!(rig.read("input"), "first\nsecond\n");
    terminal.send("y\r");
    terminal.wait_for("Removed.");
    assert!(!doomed.exists());
    terminal.wait_until("the prompt", |screen| screen.trim_end().ends_with('›'));
    chat::say(&mut terminal, "and now?", "Still here.");
}

#[test]
fn a_pipe_survives_a_cut_connection_to_a_controller_that_lives() {
    let cluster = Cluster::start(1);
    let (rig, _machine, input) = (&cluster.rig, cluster.join("edge"), noise(PIPED_BYTES / 2));
    let way = Relay::to(cluster.node(0).url.trim_start_matches("https://").parse().unwrap());
    rig.env("POSEL_CONTROLLER", way.address().to_string()).write("in", &input);
    let pipe = stalling_pipe(rig);
    eventually("the reader to stop", || rig.exists("pipe"));
    assert_eq!(way.cut(), 1);
    rig.write("go", "");
    pipe.wait().ok();
    assert!(std::fs::read(rig.work().join("out")).unwrap() == input, "the pipe's bytes differ");
}

#[test]
fn a_copy_goes_on_and_so_does_a_command_whose_client_died_too_unless_its_input_is_cut_short() {
    let (cluster, mut machine) = first_of_two();
    let (rig, bytes) = (&cluster.rig, noise(1 << 20));
    let at = |name: &str| rig.work().join(name).display().to_string();
    let orphan = rig.spawn(["exec", "-n", "--on", "edge", "--", &format!("{}; echo unseen", gate(rig, "orphan"))]);
    let mut fed = rig.spawn(["exec", "--on", "edge", "--", &format!("cat > {} && touch {}", at("part"), at("whole"))]);
    fed.write("a part");
    eventually("both commands", || rig.exists("orphan") && rig.exists("part") && rig.read("part") == "a part");
    machine.signal(Signal::STOP);
    rig.write("original", &bytes);
    let copy = rig.spawn(["cp", "original", &format!("edge:{}", at("copy"))]);
    let sessions = || rig.posel(["sessions", "list", "--json"]).ok().json().as_array().unwrap().clone();
    eventually("the copy's session", || sessions().len() == 3);

    cluster.node(1).start();
    cluster.node(0).kill();
    drop((orphan, fed));
    machine.signal(Signal::CONT);
    rig.write("go", "");
    copy.wait().ok();
    assert!(std::fs::read(at("copy")).unwrap() == bytes, "the copy differs");
    let outcome = |word: &str| {
        let session = sessions().into_iter().find(|session| session["title"].to_string().contains(word)).unwrap();
        rig.posel(["sessions", "attach", "--json", session["id"].as_str().unwrap()])
    };
    outcome("unseen").ok().prints("unseen\\n");
    outcome("touch").exits(1).prints("cancelled");
    assert!(!rig.exists("whole"));
}

#[test]
fn a_request_that_is_sent_twice_runs_once() {
    let cluster = Cluster::start(2);
    let token = cluster.rig.posel(["token", "create", "twice", "--local"]).ok().stdout.trim().to_owned();
    let log = cluster.rig.work().join("log");
    let send = async |node: usize, key: &str| loop {
        let caller = Some(Caller { request: key.to_owned(), ..Caller::default() });
        let program = Some(Program::Command(format!("echo {key} >> {}", log.display())));
        let mut request =
            tonic::Request::new(ExecRequest { caller, on: "local".into(), program, ..Default::default() });
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        let mut client = ControllerClient::new(channel_to(&cluster.node(node).url, &token).await);
        // The loser of the race is told to try again.
        match async { client.exec(request).await?.into_inner().message().await }.await {
            Err(status) => assert_eq!(status.code(), tonic::Code::Unavailable, "{status}"),
            Ok(start) => break start.unwrap().session,
        }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (first, at_once, other) = runtime.block_on(async { tokio::join!(send(0, "a"), send(1, "a"), send(1, "b")) });
    assert_eq!([&at_once, &runtime.block_on(send(0, "a"))], [&first; 2]);
    for session in [&first, &other] {
        assert_eq!(cluster.rig.posel(["sessions", "attach", "--json", session]).ok().end()["status"], "completed");
    }
    let mut lines: Vec<_> = cluster.rig.read("log").lines().map(str::to_owned).collect();
    lines.sort();
    assert_eq!(lines, ["a", "b"]);
}

#[test]
fn a_controller_that_does_not_answer_is_passed_over() {
    let cluster = Cluster::start(3);
    cluster.node(0).pause();
    cluster.node(1).kill();
    cluster.rig.posel(["exec", "--on", "local", "--", "echo reached"]).ok().prints("reached");
    cluster.node(0).kill();
    cluster.node(2).kill();
    let failed = cluster.rig.posel(["targets"]).exits(2);
    (0..3).fold(failed, |failed, node| failed.says(&cluster.node(node).url));
}
