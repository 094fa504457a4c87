use std::os::unix::fs::symlink;
use std::time::Duration;

use posel_tests::{Launch, Rig, Step, Value, assert_contains, eventually, json};

use super::{YEARLY, add, history, history_with, try_now};

const HELD: &str = "echo started >> log; until [ -e go ]; do sleep 0.1; done; echo finished";

fn is(status: &str) -> impl Fn(&Value) -> bool {
    move |run| run["status"] == status
}

#[test]
fn a_job_is_added_tried_paused_and_removed() {
    let rig = Rig::new();
    let added = add(&rig, "hello", "0 9 * * *", &["--timezone", "Europe/Prague", "--command", "pwd; cat message"]);
    let id = added.says("no controller is running").says("systemctl enable").says("09:00:00 CE").stdout;
    rig.posel(["cron", "run", "hello"]).exits(1).says("failed on local (exit 1)");
    rig.write("message", "ahoj");
    rig.posel(["cron", "run", id.trim()]).ok().prints(&format!("{}\nahoj", rig.work().display()));
    rig.posel(["cron", "show", "hello"]).ok().prints("Europe/Prague").prints("ran (manual)").prints("ahoj");
    assert_eq!(history(&rig, "hello").iter().map(|run| &run["status"]).collect::<Vec<_>>(), ["failed", "ran"]);

    let shown = |zone| rig.command(["cron", "show", "hello", "--json"]).env("TZ", zone).run().ok().json();
    let next = shown("UTC")["next_run_ms"].clone();
    rig.posel(["cron", "pause", "hello"]).ok();
    assert_eq!((&shown("UTC")["state"], &shown("UTC")["next_run_ms"]), (&json!("paused"), &Value::Null));
    rig.command(["cron", "resume", "hello"]).env("TZ", "Asia/Tokyo").run().ok();
    assert_eq!(shown("Asia/Tokyo")["next_run_ms"], next);
    rig.posel(["cron", "rm", "hello"]).ok();
    assert_eq!(rig.posel(["cron", "list", "--json"]).ok().json(), json!([]));
}

#[test]
fn a_job_that_could_never_run_is_refused_when_it_is_made() {
    let rig = Rig::new();
    rig.model();
    add(&rig, "taken", YEARLY, &["look"]);
    let cases: [(&[&str], &str); 8] = [
        (&["taken", YEARLY], "there is a job `taken` already"),
        (&["job", "whenever"], "is not a schedule"),
        (&["job", "2020-01-01 10:00"], "has no time in the future"),
        (&["job", YEARLY, "--timezone", "Europe/Brno"], "`Europe/Brno` is not known"),
        (&["job", YEARLY, "-t", "termnal"], "terminal"),
        (&["job", YEARLY, "--on", "nowhere"], "nowhere"),
        (&["job", YEARLY, "--webhook", "file:///hook"], "must be an http:// or https:// URL"),
        (&["job", YEARLY, "--webhook", &rig.model().url(), "--template", "{{outptu}}"], "is no placeholder"),
    ];
    for (arguments, message) in cases {
        rig.posel([&["cron", "add"], arguments, &["look"]].concat()).exits(2).says(message);
    }
    assert_eq!(rig.posel(["cron", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn two_controllers_on_one_store_run_each_slot_once() {
    let (rig, other) = (Rig::new(), Rig::new());
    let _first = rig.serve();
    symlink(rig.profile().join("posel.db"), other.profile().join("posel.db")).unwrap();
    let _second = other.serve();
    add(&rig, "once", "2s", &["--catch-up", "--command", "echo ran >> once; sleep 3"]).hides("no controller");
    add(&other, "often", "every 1s", &["--repeat", "4", "--overlap", "allow", "--command", "echo ran >> log"]);
    assert_eq!(history_with(&other, "once", is("ran")).len(), 1);
    eventually("four runs", || history(&rig, "often").iter().filter(|run| is("ran")(run)).count() == 4);
    assert_eq!((rig.read("once"), other.read("log")), ("ran\n".to_owned(), "ran\n".repeat(4)));
    assert_eq!(rig.posel(["cron", "show", "often", "--json"]).json()["state"], "completed");
}

#[test]
fn a_long_run_skips_its_own_slots_and_delays_no_other_job() {
    let rig = Rig::new();
    let _server = rig.serve();
    add(&rig, "slow", "* * * * * *", &["--command", HELD]);
    add(&rig, "quick", "* * * * * *", &["--command", "true"]);
    history_with(&rig, "quick", |run| is("ran")(run) && run["number"].as_u64() > Some(2));
    let runs = history_with(&rig, "slow", is("skipped"));
    assert_eq!((&runs[0]["status"], rig.read("log")), (&json!("running"), "started\n".to_owned()));
    assert_eq!(runs.iter().find(|run| is("skipped")(run)).unwrap()["reason"], "run 1 was still running");
    rig.posel(["cron", "run", "slow"]).exits(2).says("run 1 of that job has not ended");
}

#[test]
fn a_killed_controller_s_run_is_resumed_and_the_slots_between_are_recorded() {
    let rig = Rig::new();
    let server = rig.serve();
    add(&rig, "job", "every 1s", &["--catch-up", "--command", HELD]);
    eventually("the command's start", || rig.exists("log"));
    server.kill();
    add(&rig, "late", "1s", &["--grace", "1s", "--catch-up", "--command", "touch late"]);
    add(&rig, "lost", "1s", &["--grace", "1s", "--command", "touch lost"]);
    std::thread::sleep(Duration::from_millis(3500));

    let _server = rig.serve();
    assert_eq!(history_with(&rig, "late", is("ran"))[0]["late"], true);
    assert_eq!(history_with(&rig, "lost", is("missed"))[0]["reason"], "no controller was running");
    let runs = history_with(&rig, "job", is("queued"));
    assert!(runs.iter().filter(|run| is("missed")(run)).count() >= 2);
    let slots: Vec<_> = runs.iter().map(|run| run["slot_ms"].as_i64().unwrap()).collect();
    assert!(slots.windows(2).all(|pair| pair[1] - pair[0] == 1000), "{slots:?}");
    rig.posel(["cron", "pause", "job"]).ok();
    rig.write("go", "");
    assert_eq!(history_with(&rig, "job", is("ran"))[0]["output"], "finished\n");
    assert_eq!((rig.read("log").as_str(), rig.exists("late"), rig.exists("lost")), ("started\n", true, false));
}

#[test]
fn an_interrupted_agent_goes_on_in_the_same_session() {
    let rig = Rig::new();
    let model = rig.model().script_by_turn([Step::run(HELD), Step::say("all is well")]);
    let server = rig.serve();
    add(&rig, "job", "1s", &["--yes", "hold on"]);
    eventually("the command's start", || rig.exists("log"));
    server.kill();
    rig.write("go", "");
    let _server = rig.serve();
    assert_eq!(history_with(&rig, "job", is("ran"))[0]["output"], "all is well");
    assert_eq!((model.requests().len(), rig.read("log").as_str()), (2, "started\n"));
    rig.posel(["run", "--continue"]).exits(2).says("there is no session to continue");
}

#[test]
fn an_interrupted_run_that_cannot_go_on_is_cancelled() {
    let rig = Rig::new();
    rig.model().script_by_turn([Step::run(HELD)]);
    let server = rig.serve();
    add(&rig, "job", "1s", &["--yes", "hold on"]);
    eventually("the command's start", || rig.exists("log"));
    server.kill();

    let _server = rig.config(json!({"model": null})).serve();
    let run = history_with(&rig, "job", is("failed")).remove(0);
    assert_contains(&run["reason"], "no model is set up");
    assert_eq!(rig.posel(["sessions", "list", "--json"]).json()[0]["status"], "cancelled");
}

#[test]
fn each_kind_of_failure_is_one() {
    let rig = Rig::new();
    let targets = json!({"gone": {"backend": "ssh"}, "web[1-2]": {"backend": "local"}});
    rig.config(json!({"targets": targets, "ssh_config": rig.write("ssh_config", "ProxyCommand false\n")}));
    rig.config(json!({"agent": {"verify_attempts": 1}}));
    let fine = || Step::say("all is well");
    let model = rig.script([fine(), Step::say("[PROBLEM] /var is full"), Step::run("uptime"), fine()]);
    let cases: [(&[&str], &str); 6] = [
        (&["--verify", "false", "look"], "unverified: "),
        (&["look"], "the agent reported a problem: /var is full"),
        (&["--on", "gone", "look"], "unreachable on gone"),
        (&["--on", "all", "--command", "echo hello"], "unreachable on gone"),
        (&["--on", "local", "--command", "kill -9 $PPID"], "unknown on local"),
        (&["--on", "local", "--timeout", "1s", "--command", "sleep 977"], "timed_out: it was stopped after 1 s"),
    ];
    for (number, (arguments, reason)) in cases.into_iter().enumerate() {
        add(&rig, &number.to_string(), YEARLY, arguments);
        let run = try_now(&rig, &number.to_string());
        assert_eq!(run["status"], "failed", "{run}");
        assert_contains(&run["reason"], reason);
    }
    assert_contains(history(&rig, "3")[0]["output"].as_str().unwrap(), "[ok on web[1-2]]\nhello");
    assert_contains(model.last().system(), "begin the answer with [PROBLEM]");
    assert!(rig.processes_with("sleep 977").is_empty());
}
