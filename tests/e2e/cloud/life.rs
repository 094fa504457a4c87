//! When sandboxes are made, when they end, and what reaches them.

use std::time::Duration;

use posel_tests::cloud::{Cloud, Fault};
use posel_tests::{Rig, Signal, Step, Value, assert_contains, cloud_tests, eventually, json};

use super::{nothing_is_left, shorten_lifetime};

cloud_tests!(
    a_sandbox_exists_from_its_first_use_until_it_is_idle,
    a_job_keeps_its_sandbox,
    a_run_keeps_its_sub_agents_sandbox_while_it_thinks,
    a_frozen_run_keeps_no_sandbox,
    a_detached_run_keeps_its_sandbox_for_an_approval_but_not_for_ever,
    racers_and_a_lost_answer_make_one_sandbox,
    a_pool_serves_selectors_and_sub_agents,
    a_sessions_own_sandbox_goes_with_it,
    changed_settings_make_a_new_sandbox_but_never_end_a_job,
    a_refusal_names_the_vendor_and_the_cause,
    only_listed_secrets_reach_a_sandbox,
);

fn live_targets(rig: &Rig) -> Vec<Value> {
    let targets = rig.posel(["targets", "--json"]).ok().json();
    let live = targets.as_array().unwrap().iter().filter(|target| target["live"] == true);
    live.map(|target| target["name"].clone()).collect()
}

fn a_sandbox_exists_from_its_first_use_until_it_is_idle(rig: &Rig, cloud: &dyn Cloud) {
    shorten_lifetime(rig);
    let _server = rig.serve();
    assert_eq!(rig.posel(["targets", "terminal", "--json"]).ok().json()[0]["live"], false);
    rig.posel(["targets", "terminal", "--check"]).ok().prints("first use");
    assert_eq!(cloud.created(), 0);

    rig.posel(["exec", "--", "echo kept > note"]).ok().hides("lost");
    assert_eq!(rig.sh("cat note"), "kept\n");
    assert!(!rig.exists("note"));
    rig.posel(["targets"]).ok().prints("(live)");
    rig.posel(["targets", "terminal", "--check"]).ok().prints("Linux");
    nothing_is_left(cloud);
    assert_eq!(live_targets(rig), [""; 0]);

    rig.posel(["exec", "--", "test ! -e note"]).ok().says("new sandbox").says("lost");
    assert_eq!(cloud.created(), 2);
}

fn a_job_keeps_its_sandbox(rig: &Rig, cloud: &dyn Cloud) {
    shorten_lifetime(rig);
    // No controller runs for longer than the lifetime. The job tells of its end without one.
    rig.posel(["exec", "--background", "--", "sleep 11; echo outlasted > note"]).ok();
    std::thread::sleep(Duration::from_secs(12));
    rig.posel(["exec", "--", "for n in $(seq 300); do cat note && break; sleep 0.1; done"]).ok().prints("outlasted");
    assert_eq!(cloud.created(), 1);
    nothing_is_left(cloud);
}

fn a_run_keeps_its_sub_agents_sandbox_while_it_thinks(rig: &Rig, cloud: &dyn Cloud) {
    shorten_lifetime(rig);
    rig.model().respond(|request| match (request.system().contains("only target is"), request.turn()) {
        (false, 0) => Step::call("delegate_task", json!({"goal": "write", "for_each": "terminal"})),
        (true, 0) => Step::run("echo kept > note"),
        (true, _) => Step::say("written"),
        (false, _) => Step::say("done").after(Duration::from_secs(12)),
    });
    rig.posel(["run", "--yes", "go"]).ok();
    // The idle time counts from the run's end, not from its last command.
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(rig.sh("cat note"), "kept\n");
    nothing_is_left(cloud);
}

fn a_frozen_run_keeps_no_sandbox(rig: &Rig, cloud: &dyn Cloud) {
    shorten_lifetime(rig);
    rig.script([Step::run("echo made$((6 * 7))"), Step::say("never").stall()]);
    let mut run = rig.spawn(["run", "--json", "--yes", "go"]);
    run.wait_for("made42");
    run.signal(Signal::STOP);
    nothing_is_left(cloud);
    run.kill();
}

fn a_detached_run_keeps_its_sandbox_for_an_approval_but_not_for_ever(rig: &Rig, cloud: &dyn Cloud) {
    rig.config(json!({"terminal": {"lifetime_seconds": 3}}));
    rig.config(json!({"approvals": {"rules": [
        {"action": "allow", "command": "touch *"},
        {"action": "ask", "command": "ls *"},
    ]}}));
    let _server = rig.serve();
    let model = rig.script([Step::run("touch note"), Step::run("ls note"), Step::run("ls ."), Step::say("done")]);
    let session = rig.posel(["run", "--detach", "go"]).ok().stdout.trim().to_owned();
    let asked = |command: &str| {
        eventually("an approval", || rig.posel(["approvals", "list", "--json"]).ok().json()[0]["detail"] == command);
    };
    asked("ls note");
    std::thread::sleep(Duration::from_secs(6));
    rig.posel(["approvals", "approve", &session]).ok();
    asked("ls .");
    nothing_is_left(cloud);
    rig.posel(["approvals", "approve", &session]).ok();
    rig.posel(["sessions", "attach", &session]).ok();
    let results = model.last().results();
    assert_eq!(results[1]["exit_code"], 0, "{results:?}");
    assert_contains(&results[2], "are lost");
}

fn racers_and_a_lost_answer_make_one_sandbox(rig: &Rig, cloud: &dyn Cloud) {
    cloud.fail_create(Fault::LostAnswer);
    let racers: Vec<_> = (0..3).map(|_| rig.spawn(["exec", "--", "echo here >> log"])).collect();
    racers.into_iter().for_each(|racer| drop(racer.wait().ok()));
    assert_eq!((rig.sh("cat log"), cloud.created()), ("here\n".repeat(3), 1));
}

fn a_pool_serves_selectors_and_sub_agents(rig: &Rig, cloud: &dyn Cloud) {
    rig.config(json!({"targets": {"burst": cloud.target()}})).config(json!({"targets": {"burst": {"count": 4}}}));
    rig.posel(["exec", "--on", "burst-2", "--", "echo $POSEL_TARGET >> log"]).ok();
    assert_eq!(live_targets(rig), ["burst-2"]);

    let model = rig.model();
    model.respond(|request| match (request.system().contains("only target is"), request.turn()) {
        (false, 0) => Step::call("delegate_task", json!({"goal": "sign", "for_each": "@burst,!burst-4"})),
        (true, 0) => Step::run("echo $POSEL_TARGET >> log"),
        _ => Step::say("done"),
    });
    rig.posel(["run", "--yes", "go"]).ok();
    assert_eq!(live_targets(rig), ["burst-1", "burst-2", "burst-3"]);
    let mut lines = rig.posel(["exec", "--json", "--on", "burst-[1-3]", "--", "cat log"]).ok().lines();
    lines.sort_by_key(|line| line["target"].to_string());
    let logs: Vec<_> = lines.iter().map(|line| line["stdout"].as_str().unwrap()).collect();
    assert_eq!((logs, cloud.created()), (vec!["burst-1\n", "burst-2\nburst-2\n", "burst-3\n"], 3));
}

fn a_sessions_own_sandbox_goes_with_it(rig: &Rig, cloud: &dyn Cloud) {
    rig.config(json!({"terminal": {"docker_persist_across_processes": false, "lifetime_seconds": 600}}));
    rig.sh("true");
    nothing_is_left(cloud);
    assert_eq!(cloud.created(), 1);
}

fn changed_settings_make_a_new_sandbox_but_never_end_a_job(rig: &Rig, cloud: &dyn Cloud) {
    rig.posel(["exec", "--background", "--", "sleep 600"]).ok();
    rig.config(json!({"terminal": {"container_cpu": 2}}));
    rig.posel(["exec", "--", "true"]).exits(255).says("still in use");

    let job = rig.posel(["jobs", "list", "--json"]).ok().json()[0]["id"].take();
    rig.posel(["jobs", "kill", job.as_str().unwrap()]).ok();
    eventually("the sandbox to be free", || rig.posel(["exec", "--", "true"]).code() == 0);
    assert_eq!((cloud.created(), cloud.live()), (2, 1));
}

fn a_refusal_names_the_vendor_and_the_cause(rig: &Rig, cloud: &dyn Cloud) {
    let refused = |cause| drop(rig.posel(["exec", "--", "true"]).exits(255).says(cloud.vendor()).says(cause));
    let (variable, secret) = cloud.credential();
    rig.env(variable, "");
    refused(variable);
    rig.posel(["targets"]).ok().says(variable);
    rig.env(variable, "not-the-secret");
    refused("credentials");
    rig.posel(["targets", "terminal", "--check"]).exits(1).prints("credentials");
    rig.env(variable, secret);
    for (fault, cause) in [(Fault::Image, "image"), (Fault::Quota, "quota")] {
        cloud.fail_create(fault);
        refused(cause);
    }
    assert_eq!(cloud.created(), 0);

    cloud.fail_create(Fault::Throttle(2));
    rig.sh("true");
    assert_eq!(cloud.created(), 1);
}

fn only_listed_secrets_reach_a_sandbox(rig: &Rig, cloud: &dyn Cloud) {
    let (variable, secret) = cloud.credential();
    let stored = format!("LISTED=listed-value-1\nUNLISTED=unlisted-value-2\n{variable}={secret}\n");
    rig.write(rig.profile().join(".env"), stored);
    rig.env(variable, "").config(json!({"terminal": {"env_passthrough": ["LISTED"]}}));
    let lengths = format!(": $UNLISTED ${variable}; echo ${{#LISTED}} ${{#UNLISTED}} ${{#{variable}}}");
    assert_contains(&rig.agent([Step::run(&lengths)])[0], "14 0 0");
    let (on_local, unnamed) =
        (|command| rig.posel(["exec", "--on", "local", "--", command]), format!("printenv {variable}"));
    rig.env(variable, &secret);
    on_local(&lengths).ok().prints(&format!("16 {}\n", secret.len()));
    on_local(&unnamed).exits(1);
    let seen = rig.sh("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline");
    assert!(!seen.contains(&secret) && !seen.contains(&format!("***{variable}")));

    rig.config(json!({"terminal": {"env_passthrough": [variable]}}));
    assert_eq!(rig.sh(&lengths), format!("0 0 {}\n", secret.len()));
}

#[test]
fn without_sandboxes_a_vendors_token_is_a_variable_like_another_but_masked() {
    let rig = Rig::new();
    rig.env("VERCEL_TOKEN", "for-deploying");
    assert_contains(&rig.agent([Step::run("printenv VERCEL_TOKEN")])[0], "***VERCEL_TOKEN***");
}
