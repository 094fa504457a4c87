//! Sessions outlive the controller that runs them, and the services that it needs.

use std::{io::Write, net::TcpListener, process::Command};

use posel_tests::{
    Cluster, Launch, Node, Signal, Step, Value, assert_contains, eventually, eventually_some, json, process,
};

use crate::subagents::{cast, results_of, statuses, tasks};

/// Notes in `log` that it began, and ends when the file `go` appears.
pub fn gated(name: &str) -> String {
    format!("echo {name} >> log; until [ -e go ]; do sleep 0.1; done; echo result-$((6 * 7))")
}

/// Starts a run that no client stays with, and gives its id.
#[track_caller]
pub fn detach(node: &Node, arguments: &[&str]) -> String {
    node.posel([&["run", "--detach"], arguments].concat()).ok().stdout.trim().to_owned()
}

/// In alphabetical order.
pub fn logged(cluster: &Cluster) -> Vec<String> {
    let mut lines: Vec<_> = cluster.rig.read("log").lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[track_caller]
pub fn await_end(node: &Node, session: &str) -> Value {
    node.posel(["sessions", "attach", "--json", session]).end()
}

#[track_caller]
pub fn open_approval(node: &Node) -> String {
    eventually_some("an approval", || {
        Some(node.posel(["approvals", "list", "--json"]).ok().json()[0]["id"].as_str()?.to_owned())
    })
}

fn takeovers(cluster: &Cluster) -> usize {
    cluster.nodes().iter().map(|node| node.log().matches("took over").count()).sum()
}

#[test]
fn agents_sub_agents_approvals_and_rollouts_go_on_after_a_kill() {
    let cluster = Cluster::start(3);
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    rig.config(json!({"targets": {"web[1-3]": {"backend": "local"}}}));
    let doomed = rig.write("doomed", "");
    let child = |name| vec![Step::run(&gated(name)), Step::run(&format!("echo {name}-after >> log"))];
    let parts = [
        ("root", vec![tasks(&["a", "b"])]),
        ("a", child("a")),
        ("b", child("b")),
        ("ask", vec![Step::run("rm doomed")]),
    ];
    cast(rig, parts);
    let (tree, asking) = (detach(first, &["--yes", "root"]), detach(first, &["ask"]));
    let rollout = first.command(["exec", "-n", "--on", "web*", "--batch", "1", "--", &gated("$POSEL_TARGET")]).start();
    let approval = open_approval(second);
    eventually("the commands", || logged(&cluster) == ["a", "b", "web1"]);
    let rolling = cluster.database.sql("SELECT id FROM sessions WHERE kind = 'exec'");

    first.kill();
    rollout.kill();
    // The answer waits for the takeover, and the question has kept its number.
    second.posel(["approvals", "approve", &approval]).ok();
    eventually("every takeover", || takeovers(&cluster) >= 3);
    rig.write("go", "");

    for session in [&tree, &asking, &rolling] {
        assert_eq!(await_end(cluster.node(2), session)["status"], "completed");
    }
    assert_eq!(logged(&cluster), ["a", "a-after", "b", "b-after", "web1", "web2", "web3"]);
    assert_eq!(statuses(&results_of(rig, "root")[0]), ["completed"; 2]);
    assert_contains(&results_of(rig, "a")[0], "result-42");
    assert!(!doomed.exists());
    assert_eq!(second.posel(["sessions", "show", "--json", &asking]).events("prompt").len(), 1);
}

#[test]
fn a_controller_that_wakes_neither_writes_nor_starts_anything() {
    let cluster = Cluster::start(2);
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    type Act = fn(&Node);
    let faults: [(Act, Act); 2] = [(|node| node.pause(), |node| node.resume()), (Node::isolate, Node::rejoin)];
    for (break_it, mend_it) in faults {
        // The first controller's request is answered only once it has been replaced, and with a call of its own.
        let replaced = rig.work().join("replaced");
        let signal = replaced.clone();
        let stale = Step::with(move |_| {
            eventually("the takeover", || signal.exists());
            Step::run("echo stale >> log")
        });
        let model = rig.script([stale, Step::run("echo fresh >> log"), Step::say("done")]);
        let asked = model.requests().len();
        let session = detach(first, &["--yes", "go"]);
        model.wait_for_requests(asked + 1);
        break_it(first);
        assert_eq!(await_end(second, &session)["answer"], "done");
        let events =
            || cluster.database.sql(&format!("SELECT body FROM events WHERE session = '{session}' ORDER BY position"));
        let written = events();

        rig.write(&replaced, "");
        eventually("the stale reply", || model.requests()[asked].answered.get().is_some());
        mend_it(first);
        // It has given the run up once it answers for it from the database.
        eventually("the run to be given up", || await_end(first, &session)["answer"] == "done");
        eventually("its return", || {
            cluster.etcd.ctl(&["get", "--prefix", "/posel/"]).stdout.matches("/members/").count() == 2
        });
        assert_eq!((events(), rig.read("log").as_str()), (written, "fresh\n"));
        for file in ["log", "replaced"] {
            std::fs::remove_file(rig.work().join(file)).unwrap();
        }
    }
}

#[test]
fn sessions_ride_out_a_restart_of_the_database_and_an_outage_of_etcd() {
    let cluster = Cluster::start(2);
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    let steps = [Step::run(&format!("{}; touch ended", gated("one"))), Step::run("echo two >> log"), Step::say("done")];
    rig.model().script_by_turn(steps);
    let run = first.command(["run", "--yes", "--json", "go"]).start();
    run.until("the command", || rig.exists("log").then_some(()));

    cluster.etcd.member(0).kill();
    cluster.database.crash();
    rig.write("go", "");
    eventually("the command's end", || rig.exists("ended"));
    cluster.database.resume();
    run.wait().ok().hides("resumed.");
    assert_eq!(logged(&cluster), ["one", "two"]);
    second.posel(["exec", "--", "echo without etcd"]).ok().prints("without etcd");

    cluster.etcd.member(0).start();
    cluster.nodes().iter().for_each(|node| node.wait_for("in touch with etcd again"));
    std::fs::remove_file(rig.work().join("go")).unwrap();
    let session = detach(first, &["--yes", "again"]);
    first.kill();
    rig.write("go", "");
    assert_eq!(await_end(second, &session)["answer"], "done");
}

#[test]
fn a_controller_that_alone_has_lost_the_database_makes_way() {
    let cluster = Cluster::start(2);
    let (rig, first) = (&cluster.rig, cluster.node(0));
    let command = format!("cd {}; {}", rig.work().display(), gated("one"));
    rig.model().script_by_turn([Step::run(&command), Step::say("done")]);
    cluster.node(1).kill();
    let run = rig.spawn(["run", "--yes", "--json", "go"]);
    run.until("the command", || rig.exists("log").then_some(()));
    cluster.node(1).start();
    first.cut_from_database();
    rig.write("go", "");
    assert_eq!(run.wait().ok().end()["answer"], "done");
    assert_eq!((logged(&cluster), takeovers(&cluster)), (vec!["one".to_owned()], 1));
}

#[test]
fn a_rolling_restart_drops_nothing_and_waits_for_a_call_that_cannot_move() {
    let cluster = Cluster::start(2);
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    let site = TcpListener::bind("127.0.0.1:0").unwrap();
    site.set_nonblocking(true).unwrap();
    rig.config(json!({"security": {"allow_private_urls": ["127.0.0.1"]}}));
    let read = Step::call("web_extract", json!({"urls": [format!("http://{}/", site.local_addr().unwrap())]}));
    cast(rig, [("command", vec![Step::run(&gated("command"))]), ("read", vec![read, Step::run(&gated("read"))])]);
    let sessions = ["command", "read"].map(|task| detach(first, &["--yes", task]));
    eventually("the command", || rig.exists("log"));
    let (mut reader, _) = eventually_some("the page's reader", || site.accept().ok());

    std::thread::scope(|scope| {
        scope.spawn(|| first.terminate().ok());
        second.wait_for(&format!("session={}", sessions[0]));
        let page = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ncontent-length: 11\r\n\r\na slow page";
        reader.write_all(page.as_bytes()).unwrap();
    });
    first.start();
    second.terminate().ok();
    rig.write("go", "");
    sessions.iter().for_each(|session| assert_eq!(await_end(first, session)["status"], "completed"));
    assert_eq!(logged(&cluster), ["command", "read"]);
    assert_contains(&results_of(rig, "read")[0], "a slow page");
}

#[test]
fn local_stays_the_machine_on_which_a_session_began() {
    if !posel_tests::cloud::can_isolate() {
        return;
    }
    let cluster = Cluster::start(2);
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    first.terminate().ok();
    first.adjust(|serve| {
        let variables = serve.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let mut renamed = Command::new("unshare");
        renamed.env_clear().envs(variables).args(["--uts", "sh", "-c", "hostname origin; exec \"$@\"", "sh"]);
        renamed.arg(serve.get_program()).args(serve.get_args());
        *serve = renamed;
        serve
    });
    first.start();
    let command = format!("{}; uname -n", gated("one"));
    let model = rig.model().script_by_turn([
        Step::run(&command),
        Step::run("uname -n"),
        Step::say("done"),
        Step::run("uname -n"),
        Step::say("done"),
    ]);
    let session = detach(first, &["--yes", "go"]);
    eventually("the command", || rig.exists("log"));

    first.terminate().ok();
    second.wait_for("took over");
    first.start();
    rig.write("go", "");
    assert_eq!(await_end(second, &session)["answer"], "done");
    model.last().results().iter().for_each(|result| assert_contains(&result["output"], "origin"));
    first.terminate().ok();
    second.posel(["run", "--yes", "--resume", &session, "again"]).ok();
    assert_contains(model.last().last_result(), "is origin, where no controller runs");
}

#[test]
fn a_cancel_that_was_acknowledged_survives_its_controller() {
    let cluster = Cluster::start(2);
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    rig.model().script_by_turn([Step::run(&gated("one")), Step::run("echo two >> log"), Step::say("done")]);
    let session = detach(first, &["--yes", "go"]);
    eventually("the command", || rig.exists("log"));
    // With its worker stopped, the first controller cannot finish cancelling.
    let workers = rig.processes_with("posel-worker");
    let signal = |signal| workers.iter().for_each(|pid| process::signal(*pid, signal));
    signal(Signal::STOP);
    let cancel = second.command(["sessions", "cancel", &session]).start();
    let noted = format!("SELECT count(*) FROM events WHERE session = '{session}' AND body LIKE '%\"stopping\"%'");
    eventually("the cancel", || cluster.database.sql(&noted) == "1");
    first.kill();
    cancel.kill();
    signal(Signal::CONT);
    assert_eq!(await_end(second, &session)["status"], "cancelled");
    assert_eq!((logged(&cluster), rig.processes_with("echo one")), (vec!["one".to_owned()], vec![]));
}

#[test]
fn cron_has_one_leader_and_its_run_is_finished_by_the_next() {
    let cluster = Cluster::start(2);
    let rig = &cluster.rig;
    cluster.node(0).posel(["cron", "add", "job", "every 1s", "--command", &gated("run")]).ok();
    eventually("a run", || rig.exists("log"));
    let leader = cluster.holder(&cluster.database.sql("SELECT id FROM sessions")).unwrap();
    let other = cluster.node(1 - leader);
    cluster.node(leader).kill();
    eventually("the takeover", || cluster.database.sql("SELECT epoch FROM sessions") != "1");
    assert_eq!(logged(&cluster), ["run"]);

    rig.write("go", "");
    let runs = eventually_some("a later run", || {
        let runs = other.posel(["cron", "history", "job", "--json", "--limit", "1000"]).ok().json();
        Some(runs.as_array()?.clone()).filter(|runs| runs.iter().filter(|run| run["status"] == "ran").count() > 1)
    });
    assert_contains(&runs.last().unwrap()["output"], "result-42");
    assert!(runs.is_sorted_by(|later, earlier| later["slot_ms"].as_i64() > earlier["slot_ms"].as_i64()), "{runs:?}");
}
