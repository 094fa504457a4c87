//! A profile that cannot be written or read.

use posel_tests::{Launch, Rig, ScriptedModel, Step, assert_contains, docker, json};

#[test]
fn when_the_journal_cannot_grow_the_run_stops_and_can_be_resumed() {
    const STEPS: usize = 40;
    let rig = Rig::new();
    let step = |number| Step::run(&format!("echo {number} >> log; seq {number}0000 {number}2000"));
    rig.model().script_by_turn((1..=STEPS).map(step).chain([Step::say("done")]));
    rig.config(json!({"compression": {"enabled": false}, "model": {"context_length": 10_000_000}}));
    // The worker starts here, without the limit.
    rig.sh("true");
    let limited = "trap '' XFSZ; ulimit -f 600; exec \"$0\" run --json --yes go";
    let stopped = rig.program("bash").args(["-c", limited]).arg(rig.binary()).run().exits(1);
    assert_contains(stopped.end()["error"].to_string() + &stopped.stderr, "disk");
    assert!(rig.read("log").lines().count() < STEPS);

    rig.posel(["run", "--resume", &stopped.session()]).ok().prints("done");
    assert_eq!(rig.read("log"), (1..=STEPS).map(|number| format!("{number}\n")).collect::<String>());
    for (number, result) in (1..).zip(rig.model().last().results()) {
        assert_contains(result, &format!("{number}2000"));
    }
}

#[test]
fn a_full_disk_is_named_and_costs_nothing_once_there_is_room() {
    let Some(image) = docker::debian() else { return };
    let rig = docker::rig();
    let fill = "echo ran >> /log; cat /dev/zero > /small/filler; seq 1 5000";
    let model = rig.model().script_by_turn([Step::run(fill), Step::say("done")]);
    let variables = [format!("--env=OPENAI_BASE_URL={}", model.url()), "--env=POSEL_HOME=/small/profile".to_owned()];
    let options = ["--init", "--network=host", "--tmpfs=/small:size=16m,exec", image, "sleep", "600"];
    let container = docker::start(&rig, variables.iter().map(String::as_str).chain(options));
    docker::cli(["cp", rig.binary().to_str().unwrap(), &format!("{container}:/usr/bin/posel")]).ok();
    let inside = |command: &str| docker::cli(["exec", &container, "sh", "-c", command]);

    let stopped = inside("posel run --json --yes -m scripted go").exits(1);
    assert_contains(stopped.end()["error"].to_string() + &stopped.stderr, "disk is full");
    assert_ne!(inside("posel exec -- 'echo unrecorded >> /log'").says("disk is full").code(), 0);

    inside(&format!("rm /small/filler; posel run --resume {}", stopped.session())).ok().prints("done");
    assert_contains(model.last().last_result(), "5000");
    assert_eq!(inside("cat /log").stdout, "ran\n");
}

#[test]
fn a_damaged_database_is_named_and_left_as_it_is() {
    let rig = Rig::new();
    let damage = "this is not a database\n".repeat(400);
    let database = rig.write(rig.profile().join("posel.db"), &damage);
    let output = rig.posel(["exec", "--", "touch ran"]).says("posel.db").says("not a database");
    assert!(output.code() != 0 && !rig.exists("ran"), "{output}");
    assert_eq!(rig.read(database), damage);
}

#[test]
fn a_broken_configuration_stops_a_run_before_it_starts() {
    let rig = Rig::new();
    let model = rig.model();
    let path = rig.profile().join("config.yaml");
    rig.write(&path, rig.read(&path) + "agent: {max_turns: [}\n");
    rig.posel(["run", "go"]).exits(2).says("config.yaml").hides(ScriptedModel::KEY);
    assert!(model.requests().is_empty());
}
