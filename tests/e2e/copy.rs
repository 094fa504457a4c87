//! `posel cp`.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use posel_tests::{Rig, assert_contains, conformance, json};

conformance!(a_tree_goes_there_and_back_unchanged, a_failure_on_either_side_is_named);

fn default_target(rig: &Rig) -> String {
    rig.sh("printf %s \"$POSEL_TARGET\"")
}

/// `web1` to `web3`, each with a directory of its own.
fn fleet() -> Rig {
    let rig = Rig::new();
    for name in ["web1", "web2", "web3"] {
        rig.write(format!("{name}/own"), name);
        rig.config(json!({"targets": {name: {"backend": "local", "cwd": rig.work().join(name)}}}));
    }
    rig
}

fn a_tree_goes_there_and_back_unchanged(rig: &Rig) {
    let mut random = fastrand::Rng::with_seed(5);
    let large: Vec<u8> = std::iter::repeat_with(|| random.u64(..).to_le_bytes()).take(3 << 17).flatten().collect();
    rig.write("tree/large", &large);
    fs::set_permissions(rig.write("tree/odd 'name'\n", "run"), fs::Permissions::from_mode(0o751)).unwrap();
    fs::create_dir(rig.work().join("tree/empty")).unwrap();
    symlink("large", rig.work().join("tree/link")).unwrap();
    let target = default_target(rig);

    let there = rig.posel(["cp", "--json", "tree", &format!("{target}:copied")]).ok().json();
    assert_eq!(
        (&there["outcome"], &there["files"], &there["bytes"]),
        (&json!("ok"), &json!(2), &json!(large.len() + 3))
    );
    assert_eq!(rig.sh("cd copied && stat -c %a odd* && readlink link && ls -d empty"), "751\nlarge\nempty\n");

    let back = rig.posel(["cp", "--json", &format!("{target}:copied"), "back"]).ok().json();
    assert_eq!(back["checksum"], there["checksum"]);
    assert!(fs::read(rig.work().join("back/link")).unwrap() == large);
    let modified = |path: &str| fs::metadata(rig.work().join(path)).unwrap().modified().unwrap();
    assert_eq!(modified("back/large"), modified("tree/large"));
}

fn a_failure_on_either_side_is_named(rig: &Rig) {
    let target = default_target(rig);
    rig.write("file", "data");
    rig.posel(["cp", "absent", &format!("{target}:")]).exits(1).says("cannot read absent");
    rig.posel(["cp", "file", &format!("{target}:nowhere/")]).exits(1).says("there is no directory");
    rig.posel(["cp", &format!("{target}:absent"), "here"]).exits(1).says("No such file");
    rig.posel(["cp", &format!("{target}:/etc/passwd"), "nowhere/here"]).exits(1).says("there is no directory");
    assert!(!rig.exists("here") && !rig.exists("nowhere"));
}

#[test]
fn many_targets_each_get_one_outcome() {
    let rig = fleet();
    rig.write("file", "data");
    rig.write("web1/conf/file", "old");
    rig.write("web3/conf/other", "");
    let mut lines = rig.posel(["cp", "--json", "file", "web*:conf/"]).exits(1).lines();
    lines.sort_by_key(|line| line["target"].to_string());
    assert_eq!(lines.iter().map(|line| line["outcome"].as_str().unwrap()).collect::<Vec<_>>(), ["ok", "failed", "ok"]);
    assert_contains(&lines[1]["error"], "no directory");
    assert_eq!([rig.read("web1/conf/file"), rig.read("web3/conf/file")], ["data", "data"]);
}

#[test]
fn copies_from_many_targets_get_a_directory_each() {
    let rig = fleet();
    rig.posel(["cp", "web*:own", "gathered"]).ok().says("3 ok");
    for name in ["web1", "web2", "web3"] {
        assert_eq!(rig.read(format!("gathered/{name}/own")), name);
    }
}

#[test]
fn one_target_is_copied_to_others() {
    let rig = fleet();
    // More than every buffer on the way holds.
    File::create(rig.work().join("web1/large")).unwrap().set_len(48 << 20).unwrap();
    rig.posel(["cp", "web1:", "web2,web3:mirror"]).ok();
    for name in ["web2", "web3"] {
        assert_eq!(rig.read(format!("{name}/mirror/own")), "web1");
        assert_eq!(fs::metadata(rig.work().join(name).join("mirror/large")).unwrap().len(), 48 << 20);
    }
    rig.posel(["cp", "web1:large", "web2:nowhere/"]).exits(1).says("no directory");
    rig.posel(["cp", "web1:absent", "web2:"]).exits(1).says("web1").says("No such file");
    rig.posel(["cp", "web*:own", "web2:"]).exits(2).says("one source");
    assert_eq!(rig.read("web2/own"), "web2");
}

#[test]
fn a_secret_is_copied_as_it_is() {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), "DEPLOY_KEY=correct-horse-battery\n");
    rig.write("file", "key=correct-horse-battery\n");
    rig.posel(["cp", "file", "local:there"]).ok().hides("correct-horse");
    rig.posel(["cp", "local:there", "back"]).ok().hides("correct-horse");
    assert_eq!(rig.read("back"), "key=correct-horse-battery\n");
}

#[test]
fn a_copy_needs_a_target_that_exists() {
    let rig = Rig::new();
    rig.write("file", "");
    rig.posel(["cp", "file", "other"]).exits(2).says("SELECTOR:PATH");
    rig.posel(["cp", "file", "nosuch:other"]).exits(2).says("nosuch");
}
