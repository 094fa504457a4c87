//! The life of containers.

use posel_tests::docker::{self, Registry, containers, inspect};
use posel_tests::{Rig, Step, Value, assert_contains, eventually, eventually_some, json};

/// A rig with a busybox target named `box`.
pub fn rig_with(settings: Value) -> Option<Rig> {
    let image = docker::busybox()?;
    let rig = docker::rig();
    rig.config(json!({"targets": {"box": {"backend": "docker", "docker_image": image}}}));
    rig.config(json!({"targets": {"box": settings}}));
    Some(rig)
}

#[track_caller]
pub fn on_box(rig: &Rig, command: &str) -> posel_tests::Output {
    rig.posel(["exec", "--on", "box", "--", command])
}

#[test]
fn an_ad_hoc_container_goes_with_its_session() {
    let Some(image) = docker::busybox() else { return };
    let (rig, target) = (docker::rig(), format!("docker://{image}"));
    rig.posel(["exec", "--on", &target, "--", "touch /made; echo $POSEL_TARGET; exit 3"]).exits(3).prints(&target);
    eventually("the container to go", || containers(&rig).is_empty());
    rig.posel(["exec", "--on", &target, "--", "test ! -e /made"]).ok();
}

#[test]
fn a_named_container_is_shared_and_its_workspace_outlives_it() {
    let Some(rig) = rig_with(json!({})) else { return };
    let racers: Vec<_> = (0..3).map(|_| rig.spawn(["exec", "--on", "box", "--", "hostname"])).collect();
    let hosts: Vec<_> = racers.into_iter().map(|racer| racer.wait().ok().stdout).collect();
    assert_eq!(hosts, [(); 3].map(|()| format!("{}\n", containers(&rig).join(" "))));

    on_box(&rig, "echo kept > note; touch /scratch; pwd").ok().prints("/workspace").hides("lost");
    docker::cli(["rm", "--force", &containers(&rig)[0]]).ok();
    on_box(&rig, "test ! -e /scratch && cat /workspace/note").ok().prints("kept").says("are lost");
    on_box(&rig, "true").ok().hides("lost");
}

#[test]
fn changed_settings_make_a_new_container_but_never_end_a_job() {
    let Some(rig) = rig_with(json!({"docker_env": {"STAGE": "one"}})) else { return };
    rig.posel(["exec", "--on", "box", "--background", "--", "sleep 600"]).ok();
    rig.config(json!({"targets": {"box": {"docker_env": {"STAGE": "two"}}}}));
    on_box(&rig, "echo $STAGE").exits(255).says("still in use").hides("one\n");

    let job = rig.posel(["jobs", "list", "--json"]).ok().json()[0]["id"].take();
    rig.posel(["jobs", "kill", job.as_str().unwrap()]).ok();
    on_box(&rig, "echo $STAGE").ok().prints("two");
    assert_eq!(containers(&rig).len(), 1);
}

#[test]
fn a_container_that_cannot_start_is_not_left_behind() {
    let Some(rig) = rig_with(json!({"docker_user": "nobody-by-this-name"})) else { return };
    on_box(&rig, "true").exits(255).says("box").says("nobody-by-this-name");
    eventually("the container to go", || containers(&rig).is_empty());
}

#[test]
fn an_orphan_goes_when_its_lease_has_passed_and_others_stay() {
    let Some(rig) = rig_with(json!({"lifetime_seconds": 3})) else { return };
    let bystander = docker::start(&rig, [docker::busybox().unwrap(), "sleep", "600"]);
    let run = rig.spawn(["exec", "--on", "box", "--", "echo began; until test -e /go; do sleep 0.1; done"]);
    run.wait_for("began");
    run.kill();
    // The command ends with nobody to acknowledge its result.
    docker::cli(["exec", &containers(&rig)[0], "touch", "/go"]).ok();
    eventually("the orphan to go", || containers(&rig).is_empty());
    assert_eq!(inspect(&bystander)["State"]["Running"], true);
}

#[test]
fn an_idle_container_ends_under_a_running_controller() {
    let Some(rig) = rig_with(json!({"lifetime_seconds": 2})) else { return };
    let _server = rig.serve();
    on_box(&rig, "sleep 3; echo outlasted").ok().prints("outlasted");
    eventually("the container to go", || containers(&rig).is_empty());
    on_box(&rig, "true").ok();
}

#[test]
fn a_container_outlasts_a_slow_model() {
    let Some(rig) = rig_with(json!({"lifetime_seconds": 2})) else { return };
    let slow = Step::run("ls /made").after(std::time::Duration::from_secs(5));
    let model = rig.script([Step::run("touch /made"), slow, Step::say("done")]);
    rig.posel(["run", "--yes", "--on", "box", "go"]).ok();
    assert_eq!(model.last().last_result()["exit_code"], 0);
    eventually("the container to go", || containers(&rig).is_empty());
}

#[test]
fn a_container_removed_from_outside_is_replaced_and_the_loss_is_told() {
    let Some(rig) = rig_with(json!({})) else { return };
    let container = {
        on_box(&rig, "true").ok();
        containers(&rig).remove(0)
    };
    let model = rig.script([
        Step::call("terminal", json!({"command": "sleep 600", "background": true})),
        Step::with(move |_| {
            docker::cli(["rm", "--force", &container]).ok();
            Step::run("echo again")
        }),
        Step::with(|request| {
            Step::call("process", json!({"action": "poll", "session_id": request.results()[0]["session_id"]}))
        }),
        Step::say("done"),
    ]);
    rig.posel(["run", "--yes", "--on", "box", "go"]).ok();
    let results = model.last().results();
    assert_contains(&results[1], "again");
    assert_contains(&results[1], "lost");
    assert_contains(&results[2], "lost");

    docker::cli(["rm", "--force", &containers(&rig)[0]]).ok();
    let line = rig.posel(["exec", "--json", "--on", "box", "--", "true"]).ok().json();
    assert_eq!((&line["outcome"], &line["error"]), (&json!("ok"), &json!(null)));
    assert_contains(&line["note"], "lost");
}

#[test]
fn orphaned_children_leave_no_zombies() {
    let Some(rig) = rig_with(json!({})) else { return };
    let jobs = (0..20).map(|code| json!({"command": format!("(sleep 0.2 &); exit {code}"), "background": true}));
    rig.script(jobs.map(|job| Step::call("terminal", job)).chain([Step::say("done")]));
    rig.posel(["run", "--yes", "--on", "box", "go"]).ok();

    let mut codes: Vec<i64> = eventually_some("every job to end", || {
        let jobs = rig.posel(["jobs", "list", "--json"]).ok().json();
        jobs.as_array()?.iter().map(|job| job["exit_code"].as_i64()).collect()
    });
    codes.sort_unstable();
    assert_eq!(codes, Vec::from_iter(0..20));
    eventually("no zombie", || !on_box(&rig, "ps -o stat").ok().stdout.contains('Z'));
}

#[test]
fn an_existing_container_is_used_and_left_as_it_was() {
    let Some(image) = docker::busybox() else { return };
    let rig = docker::rig();
    let container = docker::start(&rig, ["--env=OWN=setting", image, "sleep", "600"]);
    rig.config(json!({"targets": {"box": {"backend": "docker", "docker_container": container}}}));
    on_box(&rig, "echo $OWN; hostname").ok().prints("setting").prints(&container[..12]);
    assert_eq!(containers(&rig), [""; 0]);

    docker::cli(["kill", &container]).ok();
    on_box(&rig, "true").exits(255).says("is not running");
    assert_eq!(inspect(&container)["State"]["Running"], false);
}

#[test]
fn an_image_is_pulled_with_dockers_login() {
    if docker::busybox().is_none() {
        return;
    }
    let registry = Registry::start();
    let rig = rig_with(json!({"docker_image": registry.image})).unwrap();
    on_box(&rig, "true").exits(255).says(&format!("cannot pull {}", registry.image));

    let logins = json!({"auths": {&registry.address: {"auth": Registry::LOGIN}}});
    rig.write(rig.home().join(".docker/config.json"), logins.to_string());
    on_box(&rig, "echo pulled").ok().prints("pulled");
}

#[test]
fn docker_host_names_the_engine() {
    let rig = Rig::new();
    let host = format!("unix://{}/absent.sock", rig.root().display());
    rig.env("DOCKER_HOST", &host).posel(["exec", "--on", "docker://any", "--", "true"]).exits(255).says(&host);
}
