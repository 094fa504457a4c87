//! `posel doctor`.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use posel_tests::{McpMock, Rig, SshLab, Step, Value, assert_contains, docker, json};

fn private_rig() -> Rig {
    let rig = docker::rig();
    set_permissions(rig.profile(), Permissions::from_mode(0o700)).unwrap();
    rig
}

#[track_caller]
fn finding<'a>(findings: &'a Value, check: &str, status: &str) -> &'a Value {
    let found = findings.as_array().unwrap().iter().find(|it| it["check"] == check && it["status"] == status);
    found.unwrap_or_else(|| panic!("no {check} is {status}: {findings:#}"))
}

#[test]
fn a_sound_profile_passes_and_no_container_is_made() {
    let rig = private_rig();
    let (Some(lab), Some(image)) = (SshLab::new(&rig), docker::busybox()) else { return };
    let _sshd = lab.server("web").hosts(2).start();
    rig.config(json!({"targets": {"web[1-2]": {}, "box": {"backend": "docker", "docker_image": image}}}));
    McpMock::new(&rig, "crm").offer_plain(&["find", "add"]);
    rig.model().respond(|_| Step::say("Yes."));

    let findings = rig.posel(["doctor", "--json"]).ok().json();
    for check in ["config", "files", "model", "docker", "browser"] {
        finding(&findings, check, "ok");
    }
    assert_contains(&finding(&findings, "targets", "ok")["detail"], "web[1-2]");
    assert_contains(&finding(&findings, "mcp", "ok")["detail"], "crm offers 2 tools");
    assert_contains(&finding(&findings, "targets", "off")["fix"], "--on 'box'");
    assert_eq!(docker::containers(&rig), [""; 0]);
    rig.posel(["doctor", "--on", "box"]).ok().prints("box: reached");
}

#[test]
fn each_failure_comes_with_its_fix() {
    let rig = private_rig();
    let Some(lab) = SshLab::new(&rig) else { return };
    lab.server("db").start().stop();
    let env = rig.write(rig.profile().join(".env"), "MODEL_KEY=sk-doctor-0123456789abcdef\n");
    set_permissions(&env, Permissions::from_mode(0o644)).unwrap();
    // A fallback that answers must not hide that the model does not.
    let fallback = rig.model().config();
    rig.model().respond(|request| match request.body()["model"] == "main" {
        true => Step::error(401, "bad key sk-doctor-0123456789abcdef"),
        false => Step::say("Yes."),
    });
    rig.env("DOCKER_HOST", format!("unix://{}/no-engine", rig.root().display())).config(json!({
        "model": {"default": "main", "api_key": "${MODEL_KEY}"},
        "fallback_providers": [fallback],
        "targets": {"db": {}, "box": {"backend": "docker"}},
        "mcp_servers": {"crm": {"command": "no-such-program"}},
        "browser": {"executable_path": "/bin/false"},
    }));

    let findings = rig.posel(["doctor", "--json"]).exits(1).hides("sk-doctor").json();
    for (check, cause, fix) in [
        ("files", "mode 644", "chmod go-rwx"),
        ("model", "401", "posel config show model"),
        ("targets", "db: ", "the host is up"),
        ("docker", "no-engine", "DOCKER_HOST"),
        ("mcp", "no-such-program", "mcp_servers.crm.command"),
        ("browser", "did not start", "browser.executable_path"),
    ] {
        let failure = finding(&findings, check, "failed");
        assert_contains(&failure["detail"], cause);
        assert_contains(&failure["fix"], fix);
    }
    finding(&findings, "model", "ok");
}

#[test]
fn a_file_that_does_not_load_is_a_finding_with_its_line() {
    let rig = private_rig();
    rig.write(rig.profile().join("config.yaml"), "agent:\n  max_trns: 3\n");
    rig.posel(["doctor"]).exits(1).prints("failed config").prints("config.yaml:2").prints("max_turns").prints("fix:");
}
