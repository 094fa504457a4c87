//! Every controller reaches every joined machine.

use std::process::Command;

use posel_tests::{Cluster, Launch, eventually};

/// The state of `edge`, as one controller has it.
fn state_at(cluster: &Cluster, node: usize) -> String {
    cluster.node(node).posel(["worker", "list", "--json"]).ok().json()[0]["state"].as_str().unwrap().to_owned()
}

/// `posel worker join` with the key that `edge` has already.
fn with_the_same_key(cluster: &Cluster, node: usize) -> Command {
    let mut command = cluster.rig.command(["worker", "join", &cluster.node(node).url]);
    command.env("POSEL_HOME", cluster.rig.root().join("machines/edge/.posel"));
    command
}

#[test]
fn a_machine_is_reached_held_once_and_revoked_through_any_controller() {
    let cluster = Cluster::start(3);
    let first = cluster.join_at("edge", &[0]);
    let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    let echoed = cluster.node(1).command(["exec", "--on", "edge", "--", "cat"]).run_with(bytes.clone()).ok();
    assert!(echoed.stdout_bytes == bytes, "the tunnel's bytes differ");
    eventually("every controller to list it", || (0..3).all(|node| state_at(&cluster, node) == "online"));
    let targets = [0, 1, 2].map(|node| cluster.node(node).posel(["targets", "--json"]).ok().prints("edge").stdout);
    assert!(targets.iter().all(|listed| *listed == targets[0]), "{targets:?}");

    let run = cluster.node(2).command(["exec", "-n", "--on", "edge", "--", "echo began; sleep 600"]).start();
    run.wait_for("began");
    let second = with_the_same_key(&cluster, 1).start();
    first.wait().exits(1).says("another process");
    cluster.node(0).posel(["exec", "--on", "edge", "--", "echo moved"]).ok().prints("moved");

    cluster.node(0).posel(["worker", "revoke", "edge"]).ok();
    second.wait().exits(1).says("revoked");
    run.wait().exits(255).says("unknown").says("revoked");
    assert_eq!(state_at(&cluster, 2), "revoked");
    let _again = cluster.join_at("edge", &[1]);
    cluster.node(0).posel(["exec", "--on", "edge", "--", "true"]).ok();
}

#[test]
fn a_machine_leaves_a_controller_that_the_others_have_lost() {
    let cluster = Cluster::start(2);
    cluster.node(1).kill();
    let machine = cluster.join("edge");
    cluster.node(1).start();
    let gated = format!("seq 3; until [ -e {}/go ]; do sleep 0.1; done; seq 4 6", cluster.rig.work().display());
    let run = cluster.node(1).command(["exec", "-n", "--on", "edge", "--", &gated]).start();
    run.wait_for("3\n");

    cluster.node(0).cut_from_etcd();
    machine.wait_for(&format!("joined {}", cluster.node(1).url));
    cluster.rig.write("go", "");
    assert_eq!(run.wait().ok().stdout, "1\n2\n3\n4\n5\n6\n");
}

#[test]
fn a_revocation_reaches_a_controller_that_was_not_told() {
    let cluster = Cluster::start(1);
    let machine = cluster.join("edge");
    cluster.database.sql("update workers set revoked_ms = 1");
    machine.wait().exits(1).says("revoked");
}
