//! Streams, controllers and sandboxes that fail in the middle of work.

use posel_tests::cloud::Cloud;
use posel_tests::{Rig, Step, assert_contains, cloud_tests, eventually, json};

use super::{nothing_is_left, shorten_lifetime};

cloud_tests!(
    a_dropped_stream_loses_and_repeats_nothing,
    a_killed_controllers_sandbox_is_resumed,
    a_killed_controllers_sandbox_ends_by_itself,
    a_silent_sandbox_ends_the_call_as_unknown,
    a_timeout_kills_one_command_and_the_hard_limit_is_told,
);

fn a_dropped_stream_loses_and_repeats_nothing(rig: &Rig, cloud: &dyn Cloud) {
    let (mut run, mut sent) = (rig.spawn(["exec", "--", "echo began >> log; cat"]), String::new());
    for round in 0..4 {
        let piece: String = (0..20_000).map(|line| format!("{round}.{line}\n")).collect();
        run.write(&piece);
        run.wait_for(&format!("{round}.0\n"));
        cloud.cut_streams();
        sent += &piece;
    }
    assert!(run.wait().ok().stdout == sent, "the output differs from the input");
    assert_eq!((rig.sh("cat log"), cloud.created()), ("began\n".to_owned(), 1));
}

fn a_killed_controllers_sandbox_is_resumed(rig: &Rig, cloud: &dyn Cloud) {
    shorten_lifetime(rig);
    let gated = "echo began >> log; until [ -e go ]; do sleep 0.1; done; echo result$((6 * 7))";
    rig.model().script_by_turn([Step::run(gated), Step::run("cat log"), Step::say("done")]);
    let run = rig.spawn(["run", "--json", "--yes", "go"]);
    run.until("the sandbox", || (cloud.live() == 1).then_some(()));
    rig.sh("until [ -e log ]; do sleep 0.1; done");
    let session = run.kill().session();

    let resumed = rig.spawn(["run", "--json", "--resume", &session]);
    rig.sh("touch go");
    assert_eq!(resumed.wait().ok().end()["answer"], "done");
    let results = rig.model().last().results();
    assert_contains(&results[0], "result42");
    assert_eq!((results[1].to_string().matches("began").count(), cloud.created()), (1, 1));
    nothing_is_left(cloud);
}

fn a_killed_controllers_sandbox_ends_by_itself(rig: &Rig, cloud: &dyn Cloud) {
    shorten_lifetime(rig);
    // One is killed while its command runs, and one as soon as its sandbox exists.
    let run = rig.spawn(["exec", "--", "echo began; sleep 2"]);
    run.wait_for("began");
    run.kill();
    rig.config(json!({"targets": {"early": cloud.target()}}));
    rig.config(json!({"targets": {"early": {"lifetime_seconds": 8}}}));
    let run = rig.spawn(["exec", "--on", "early", "--", "sleep 2"]);
    eventually("the second sandbox", || cloud.created() == 2);
    run.kill();
    nothing_is_left(cloud);
}

fn a_silent_sandbox_ends_the_call_as_unknown(rig: &Rig, cloud: &dyn Cloud) {
    let run = rig.spawn(["exec", "--", "echo partial; sleep 600"]);
    run.wait_for("partial");
    cloud.stall();
    let output = run.wait().exits(255).says("may or may not have run");
    assert_eq!((&*output.stdout, cloud.created()), ("partial\n", 1));
}

fn a_timeout_kills_one_command_and_the_hard_limit_is_told(rig: &Rig, cloud: &dyn Cloud) {
    let _server = rig.serve();
    rig.posel(["exec", "--background", "--", "sleep 601"]).ok();
    cloud.cut_streams();
    rig.posel(["exec", "--timeout", "1", "--", "sleep 602"]).exits(124);
    assert_eq!(rig.sh("pgrep -fx 'sleep 60[12]' | xargs ps -o args= -p"), "sleep 601\n");

    let run = rig.spawn(["exec", "--", "echo began; sleep 600"]);
    run.wait_for("began");
    cloud.expire();
    run.wait().exits(255).says(cloud.vendor()).says("are lost");
    assert_eq!(rig.posel(["jobs", "list", "--json"]).ok().json()[0]["status"], "lost");
    assert_eq!(cloud.created(), 1);
    rig.posel(["exec", "--", "true"]).ok().says("new sandbox");
}
