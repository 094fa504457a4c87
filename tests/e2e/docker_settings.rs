//! What a container is given, and what it is not.

use posel_tests::docker::{containers, inspect};
use posel_tests::json;

use crate::docker::{on_box, rig_with};

#[test]
fn by_default_a_container_is_confined() {
    let Some(rig) = rig_with(json!({})) else { return };
    rig.env("HOST_ONLY", "host-value");
    let probe = "env; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; cat /proc/1/comm";
    on_box(&rig, probe).ok().hides("host-value").prints("00000000000000fb").prints("NoNewPrivs:\t1").prints("init");

    let container = inspect(&containers(&rig)[0]);
    let limits = ["NanoCpus", "Memory", "PidsLimit"].map(|limit| container["HostConfig"][limit].as_i64());
    assert_eq!(limits, [Some(1_000_000_000), Some(5 << 30), Some(1024)]);
    let mounts: Vec<_> = container["Mounts"].as_array().unwrap().iter().map(|mount| &mount["Type"]).collect();
    assert_eq!(mounts, ["volume"]);
    assert_eq!(container["Config"]["Labels"]["posel.target"], "box");
}

#[test]
fn the_docker_and_container_keys_take_effect() {
    let Some(rig) = rig_with(json!({
        "docker_env": {"FIXED": "a b"},
        "docker_forward_env": ["FORWARDED", "UNSET"],
        "docker_network": false,
        "docker_mount_cwd_to_workspace": true,
        "container_cpu": 0.5,
        "container_memory": 256,
    })) else {
        return;
    };
    let data = rig.write(rig.root().join("data/file"), "from the host");
    rig.config(json!({"targets": {"box": {"docker_volumes": [format!("{}:/data/file:ro", data.display())]}}}));
    rig.env("FORWARDED", "on");

    let probe =
        "echo \"$FIXED/$FORWARDED/${UNSET-none}\"; cat /data/file; echo back > /workspace/out; ! touch /data/file";
    on_box(&rig, probe).ok().prints("a b/on/none").prints("from the host");
    assert_eq!(rig.read("out"), "back\n");
    let host = inspect(&containers(&rig)[0])["HostConfig"].take();
    assert_eq!(json!([host["NetworkMode"], host["NanoCpus"], host["Memory"]]), json!(["none", 500_000_000, 256 << 20]));
}

#[test]
fn a_user_without_an_account_can_work() {
    let Some(rig) = rig_with(json!({"docker_user": "4321:4321", "container_cpu": 4096})) else { return };
    on_box(&rig, "id -u > /workspace/id; cat /workspace/id").ok().prints("4321");
}
