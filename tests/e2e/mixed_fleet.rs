//! Every back end at once.

use posel_tests::{Hub, SshLab, Step, assert_contains, docker, json};

#[test]
fn one_agent_run_uses_a_local_an_ssh_a_docker_and_a_joined_target() {
    let Some(image) = docker::debian() else { return };
    let rig = docker::rig();
    let Some(lab) = SshLab::new(&rig) else { return };
    let sshd = lab.server("remote").start();
    rig.config(json!({"targets": {"remote": {"backend": "ssh"}, "box": {"backend": "docker", "docker_image": image}}}));
    let hub = Hub::start(&rig);
    let _machine = hub.join("edge");

    let targets = ["local", "remote", "box", "edge"];
    let on = targets.join(",");
    let model = rig.script([
        Step::call("write_file", json!({"path": "~/note", "content": "from the agent\n", "on": on})),
        Step::call("terminal", json!({"command": "echo \"I am $POSEL_TARGET\" | tee -a ~/note", "on": on})),
        Step::say("done"),
    ]);
    rig.posel(["run", "--yes", "--on", &on, "leave a note"]).ok();

    let in_container = docker::cli(["exec", &docker::containers(&rig)[0], "cat", "/root/note"]).ok().stdout;
    let note = |home: std::path::PathBuf| rig.read(home.join("note"));
    let notes = [note(rig.home()), note(sshd.home()), in_container, note(hub.home_of("edge"))];
    for (target, note) in targets.iter().zip(notes) {
        assert_eq!(note, format!("from the agent\nI am {target}\n"));
        assert_contains(model.last().text(), &format!("I am {target}"));
    }
}
