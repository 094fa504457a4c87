//! The file tools, on every back end.

use posel_tests::{Launch, Rig, Step, Value, assert_contains, conformance, json};
use sha2::{Digest, Sha256};

conformance!(
    an_edit_changes_no_other_byte,
    an_edit_keeps_the_mode_the_group_and_hard_links,
    an_edit_never_guesses,
    a_large_write_arrives_whole,
    paths_are_resolved_on_the_target,
    files_are_read_and_searched_in_pages,
    one_patch_changes_several_files_or_none,
);

const SECRET: &str = "correct-horse-battery-staple";

pub fn replace(path: &str, old: &str, new: &str) -> Value {
    json!({"mode": "replace", "path": path, "old_string": old, "new_string": new})
}

fn with_secret() -> Rig {
    let rig = Rig::new();
    rig.write(rig.profile().join(".env"), format!("API_TOKEN={SECRET}\n"));
    rig
}

fn an_edit_changes_no_other_byte(rig: &Rig) {
    rig.sh(r"printf '\357\273\277one\r\ntwo\r\nthree' > dos; printf '\236lu\235\none\ntwo\n' > czech");
    let result = rig.call("patch", replace("dos", "two\nthree", "2\nC:\\run\\new"));
    assert_contains(
        result["diff"].as_str().unwrap(),
        "@@ -1,3 +1,3 @@\n one\n-two\n-three\n\\ No newline at end of file\n+2\n",
    );
    assert_eq!(rig.sh("cat dos"), "\u{feff}one\r\n2\r\nC:\\run\\new");

    assert_eq!(rig.call("patch", replace("czech", "one\ntwo", "1\n2"))["success"], true);
    assert_contains(&rig.call("patch", replace("czech", "1", "ž"))["error"], "not UTF-8");
    rig.sh(r"printf '\236lu\235\n1\n2\n' | cmp - czech");
}

fn an_edit_keeps_the_mode_the_group_and_hard_links(rig: &Rig) {
    let group = "$(if [ $(id -u) = 0 ]; then echo 4; else id -G | sed 's/.* //'; fi)";
    rig.sh(&format!("mkdir d; cd d; echo old > a; echo old > single; ln a b; chgrp {group} *; chmod 2750 *"));
    let state = || rig.sh("cd d; ls -A; stat -c '%n %a %u %g %h' *");
    let before = state();
    for path in ["d/a", "d/single"] {
        assert_eq!(rig.call("patch", replace(path, "old", "newer"))["success"], true);
    }
    assert_eq!((state(), rig.sh("cat d/*")), (before, "newer\n".repeat(3)));
}

fn an_edit_never_guesses(rig: &Rig) {
    rig.sh(r"printf 'top\nbegin\n  real\nend\nend\n' > f");
    let absent = rig.call("patch", replace("f", "begin\n  imagined\nend", "x"));
    assert_contains(absent["error"].as_str().unwrap(), "2|begin\n3|  real\n4|end");
    assert_contains(&rig.call("patch", replace("f", "end", "x"))["error"], "several places");
    assert_eq!(rig.sh("cat f"), "top\nbegin\n  real\nend\nend\n");
}

fn a_large_write_arrives_whole(rig: &Rig) {
    let content = "it's \"$HOME\" \\n `ž` and 32 bytes\n".repeat((6 << 20) / 32);
    let arguments = json!({"path": "new/large", "content": content}).to_string();
    let result = rig.command(["tools", "call", "write_file", "-"]).run_with(arguments).ok().json();
    let hash = hex::encode(Sha256::digest(&content));
    assert_eq!((&result["bytes_written"], &result["sha256"]), (&json!(content.len()), &json!(hash)));
    assert_contains(rig.sh("sha256sum new/large"), &hash);
}

fn paths_are_resolved_on_the_target(rig: &Rig) {
    let write = |path: &str| Step::call("write_file", json!({"path": path, "content": path}));
    let results = rig.agent([Step::run("mkdir sub && cd sub"), write("~/a.txt"), write("b.txt")]);
    let reported = format!(
        "{}\n{}\n",
        results[1]["resolved_path"].as_str().unwrap(),
        results[2]["resolved_path"].as_str().unwrap()
    );
    assert_eq!(reported, rig.sh("echo ~/a.txt; echo $PWD/sub/b.txt"));
    assert_eq!(rig.sh("cat ~/a.txt sub/b.txt"), "~/a.txtb.txt");
}

fn files_are_read_and_searched_in_pages(rig: &Rig) {
    rig.sh("mkdir d; seq 1 1000 > d/numbers; echo 999 > d/one.txt; mkfifo d/fifo");
    let read = |offset: i64| rig.call("read_file", json!({"path": "d/numbers", "offset": offset, "limit": 2}));
    let page = read(10);
    assert_eq!(
        (&page["content"], &page["total_lines"], &page["next_offset"]),
        (&json!("10|10\n11|11"), &json!(1000), &json!(12))
    );
    assert_eq!(read(-1)["content"], "1000|1000");
    assert_contains(&rig.call("read_file", json!({"path": "d/number"}))["similar_files"], "d/numbers");
    assert_contains(&rig.call("read_file", json!({"path": "d/fifo"}))["error"], "FIFO");

    let found =
        rig.call("search_files", json!({"pattern": "^99.$", "path": "d", "offset": 1, "limit": 1, "context": 1}));
    assert_eq!((&found["total_count"], &found["next_offset"]), (&json!(11), &json!(2)));
    let hit = &found["matches"][0];
    assert_eq!((&hit["line"], &hit["before"], &hit["after"]), (&json!(991), &json!(["990"]), &json!(["992"])));
    let named = rig.call("search_files", json!({"pattern": "*.txt", "target": "files", "path": "d"}));
    assert_eq!(named["files"], json!([rig.sh("printf %s $PWD/d/one.txt")]));
}

fn one_patch_changes_several_files_or_none(rig: &Rig) {
    rig.sh("mkdir d; echo a > d/a; echo b > d/b");
    let patch = |old: &str| {
        let body = format!("*** Add File: d/c\n+c\n*** Delete File: d/b\n*** Update File: d/a\n-{old}\n+A");
        rig.call("patch", json!({"mode": "patch", "patch": format!("*** Begin Patch\n{body}\n*** End Patch")}))
    };
    assert_contains(&patch("wrong")["error"], "hunk 1 was not found");
    assert_eq!(rig.sh("ls -A d; cat d/*"), "a\nb\na\nb\n");
    assert_contains(&patch("a")["files_deleted"], "d/b");
    assert_eq!(rig.sh("ls -A d; cat d/*"), "a\nc\nA\nc\n");
}

#[test]
fn an_edit_keeps_the_acl_and_attributes_and_inherits_none() {
    let rig = Rig::new();
    rig.sh("mkdir d; cd d; echo old | tee plain > rich; setfacl -m u:1:r rich; setfattr -n user.a -v b rich; setfacl -dm u:2:rw .");
    let state = || rig.sh("getfacl -n d/*; getfattr -d d/*");
    let before = state();
    for path in ["d/plain", "d/rich"] {
        assert_eq!(rig.call("patch", replace(path, "old", "new"))["success"], true);
    }
    assert_eq!(state(), before);
}

#[test]
fn a_mask_is_never_written_over_a_secret_yet_the_file_can_be_edited() {
    let rig = with_secret();
    rig.write("app.conf", format!("TOKEN={SECRET}\nPORT=80\n"));
    let results = rig.agent([
        Step::call("read_file", json!({"path": "app.conf"})),
        Step::call("write_file", json!({"path": "app.conf", "content": "TOKEN=***API_TOKEN***\nPORT=82\n"})),
        Step::call("patch", replace("app.conf", "PORT=80", "PORT=80\nCOPY=***API_TOKEN***")),
        Step::call("patch", replace("app.conf", "TOKEN=***API_TOKEN***\nPORT=80", "TOKEN=***API_TOKEN***\nPORT=83")),
        Step::call("patch", replace("app.conf", "PORT=80", "PORT=81")),
        Step::call("search_files", json!({"pattern": "horse"})),
    ]);
    assert_eq!(results[0]["content"], "1|TOKEN=***API_TOKEN***\n2|PORT=80");
    results[1..4].iter().for_each(|refused| assert_contains(refused, "mask"));
    assert_contains(&results[4]["diff"], " TOKEN=***API_TOKEN***");
    assert_eq!(results[5]["matches"][0]["content"], "TOKEN=***API_TOKEN***");
    assert_eq!(rig.read("app.conf"), format!("TOKEN={SECRET}\nPORT=81\n"));
    assert!(!json!(results).to_string().contains("battery"));
}

#[test]
fn a_token_that_the_model_writes_is_stored_whole_and_shown_masked() {
    let rig = with_secret();
    let script = format!("printf %s \"Bearer {SECRET}\" > sent\n");
    let results = rig.agent([
        Step::call("write_file", json!({"path": "call.sh", "content": script})),
        Step::run("sh call.sh"),
        Step::call("read_file", json!({"path": "call.sh"})),
    ]);
    assert_eq!((rig.read("call.sh"), rig.read("sent")), (script, format!("Bearer {SECRET}")));
    assert_eq!(results[2]["content"], "1|printf %s \"Bearer ***API_TOKEN***\" > sent");
}

#[test]
fn a_secret_that_is_cut_by_a_line_limit_or_a_page_is_still_masked() {
    let rig = with_secret();
    rig.write("long", format!("{}{SECRET}{}\n", "-".repeat(1990), "-".repeat(100)));
    assert_contains(&rig.call("read_file", json!({"path": "long"}))["content"], "-***API_TOKEN***…");

    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n".repeat(20);
    rig.write("key", format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n"));
    for (tool, arguments) in [
        ("read_file", json!({"path": "key", "offset": 10, "limit": 1})),
        ("search_files", json!({"pattern": "Us8", "offset": 10, "limit": 1})),
        ("patch", replace("key", "Us8cKj", "x")),
    ] {
        let result = rig.call(tool, arguments).to_string();
        assert!(result.contains("***") && !result.contains("MIIE"), "{result}");
    }
}

#[test]
fn the_profile_cannot_be_changed() {
    let rig = with_secret();
    std::os::unix::fs::symlink(rig.profile(), rig.work().join("innocent")).unwrap();
    let write = |path: Value| Step::call("write_file", json!({"path": path, "content": "X=1"}));
    for result in rig.agent([write(json!(rig.profile().join(".env"))), write(json!("innocent/.env"))]) {
        assert_contains(&result["error"], "Posel's own");
    }
    assert_contains(rig.read(rig.profile().join(".env")), SECRET);
    for own in ["config.yaml", "login.json", "posel.db-journal", "cache/new/file", "profiles/new/config.yaml"] {
        let result = rig.call("write_file", json!({"path": format!("innocent/{own}"), "content": "x"}));
        assert_contains(&result["error"], "Posel's own");
    }
    rig.agent([write(json!("innocent/notes/today.txt"))]);
    assert_eq!(rig.read(rig.profile().join("notes/today.txt")), "X=1");
}

#[test]
fn the_same_content_on_many_targets_is_reported_once() {
    let rig = Rig::new();
    rig.config(json!({"targets": {"web[1-3]": {"backend": "local"}}})).write("f", "port 80\n");
    let result = rig.call("read_file", json!({"path": rig.work().join("f"), "on": "all"})).to_string();
    assert!(result.contains("web[1-3]") && result.matches("port 80").count() == 1, "{result}");
}
