//! A rolling restart of SSH hosts, which are containers that the test makes.

use posel_tests::{Rig, SshLab, assert_contains, docker, eventually, json};

use crate::fan_out::outcomes;

/// A machine whose service needs a second to come up. TERM ends it, and the engine starts it again.
const INIT: &str = r#"
    rm -f /run/ready; mkdir -p /run/sshd /root/.ssh
    [ -e /host_key ] || ssh-keygen -q -t ed25519 -N '' -f /host_key
    echo "$1" > /root/.ssh/authorized_keys
    trap 'echo "$(date +%s%N) down"; exit' TERM
    sleep 1; [ -e /broken ] || { echo "$(date +%s%N) up"; touch /run/ready; }
    sleep infinity & wait"#;

/// How many hosts were down after each change, leaving out their first start.
fn hosts_down(containers: &[String]) -> Vec<i32> {
    let changes =
        |id: &String| docker::cli(["logs", id]).ok().stdout.lines().skip(1).map(str::to_owned).collect::<Vec<_>>();
    let mut changes: Vec<String> = containers.iter().flat_map(changes).collect();
    changes.sort();
    let count = |down: &mut i32, change: &String| {
        *down += if change.ends_with("down") { 1 } else { -1 };
        Some(*down)
    };
    changes.iter().scan(0, count).collect()
}

fn six_hosts(rig: &Rig) -> Option<Vec<String>> {
    let (image, lab) = (docker::debian()?, SshLab::new(rig)?);
    let key = lab.public_key("id");
    let start = |number| {
        let id = docker::start(rig, ["--restart=always", "--network=none", image, "bash", "-c", INIT, "init", &key]);
        let proxy = format!("docker exec -i {id} /usr/sbin/sshd -i -h /host_key");
        lab.configure(&format!("Host node{number}\nUser root\nStrictHostKeyChecking accept-new\nProxyCommand {proxy}"));
        id
    };
    let containers: Vec<String> = (1..=6).map(start).collect();
    for id in &containers {
        eventually("a host's first start", || docker::cli(["logs", id]).stdout.contains("up"));
    }
    rig.config(json!({"targets": {"node[1-6]": {"backend": "ssh"}}}));
    Some(containers)
}

#[test]
fn a_rolling_restart_has_one_batch_down_and_stops_at_a_failed_check() {
    let rig = docker::rig();
    let Some(containers) = six_hosts(&rig) else { return };
    let restart = |deadline| {
        let checks =
            ["--reboot", "--reboot-timeout", "120", "--verify", "test -e /run/ready", "--verify-timeout", deadline];
        // Only these containers have that file, so the command is harmless anywhere else.
        let command = ["--", "test -e /run/ready && kill 1"];
        rig.spawn([&["exec", "-n", "--on", "all", "--batch", "2", "--json"][..], &checks, &command].concat())
            .wait_within(std::time::Duration::from_secs(300))
    };

    assert_eq!(outcomes(&restart("120").ok()), ["ok"; 6]);
    let down = hosts_down(&containers);
    assert_eq!((down.len(), down.last()), (12, Some(&0)), "each host went down once and came back: {down:?}");
    assert!(down.iter().all(|&count| count <= 2), "{down:?}");

    docker::cli(["exec", &containers[0], "touch", "/broken"]).ok();
    let stopped = restart("4").exits(1);
    assert_eq!(outcomes(&stopped), ["failed", "ok", "skipped", "skipped", "skipped", "skipped"]);
    assert_contains(&stopped.stdout, "the check `test -e /run/ready` did not pass");
    assert_eq!(hosts_down(&containers[2..]).len(), 8, "the later batches were left alone");
}
