use std::os::unix::fs::symlink;

use super::{Scene, patch};
use crate::files::edit::{FilePatch, apply_hunks, parse_patch};

fn patched(text: &str, hunks: &str) -> Result<String, String> {
    let source = format!("*** Update File: f\n{hunks}");
    let parsed = parse_patch(&source).map_err(|error| error.to_string())?;
    let [FilePatch::Update { hunks, .. }] = &parsed[..] else { return Err("not one update".into()) };
    let edited = apply_hunks(text.as_bytes(), hunks).map_err(|mismatch| {
        mismatch.quote(text.as_bytes(), posel_proto::QuoteLimits::default()).unwrap();
        mismatch.to_string()
    })?;
    Ok(String::from_utf8(edited.text).unwrap())
}

const TWINS: &str = "def a():\n    return 1\ndef b():\n    return 1\n";

#[test]
fn hunks_find_their_places() {
    let second_changed = "def a():\n    return 1\ndef b():\n    return 2\n";
    for (text, hunks, expected) in [
        (TWINS, "@@ def b():\n-    return 1\n+    return 2", second_changed),
        (TWINS, "@@ def b @@\n-return 1\n+return 2", second_changed),
        (TWINS, "@@ -3,2 +3,2 @@\n def b():\n-    return 1\n+    return 2\n\n", second_changed),
        (TWINS, "-    return 1\n+    return 2\n*** End of File", second_changed),
        (TWINS, "@@\n def b():\n@@\n-    return 1\n+    return 2", second_changed),
        ("A\n f\n  x\nB\n f\n  x\n", "@@ B\n@@ f\n-  x\n+  y", "A\n f\n  x\nB\n f\n  y\n"),
        ("a\r\nb\r\nc", "@@\n-c\n+C\n+D\n@@\n-a\n+A", "A\r\nb\r\nC\r\nD"),
        ("a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C", "A\nb\nC\n"),
        ("a\nb\n", "@@ a\n+x", "a\nx\nb\n"),
        ("a", "+x", "a\nx"),
        ("", "+x", "x\n"),
    ] {
        assert_eq!(patched(text, hunks).as_deref(), Ok(expected), "{hunks}");
    }
}

#[test]
fn a_hunk_without_one_place_is_refused() {
    for (hunks, reason) in [
        ("-    return 1\n+    return 2", "hunk 1 matches in several places"),
        ("@@ def\n-    return 1\n+    return 2", "several places"),
        ("@@ def c():\n-    return 1\n+    return 2", "several places"),
        ("@@ def c():\n+    return 2", "was not found"),
        ("-def a():\n+def c():\n@@\n-def z():", "hunk 2 was not found"),
        ("-def a():\n+def c():\n@@\n-def a():", "hunk 2 overlaps"),
    ] {
        let error = patched(TWINS, hunks).unwrap_err();
        assert!(error.contains(reason), "{hunks}: {error}");
    }
}

#[test]
fn a_malformed_patch_is_explained() {
    for (source, reason) in [
        ("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b", "names no file"),
        ("*** Begin Patch\n*** Add File: f\n+a", "cut off"),
        ("*** Add File: f\n+a\nb", "line 3"),
        ("*** Update File: f\n a", "no line that starts with"),
        ("*** Rename File: f", "not known"),
        ("*** Delete File: f\n+a", "belongs to no file"),
    ] {
        let error = parse_patch(source).unwrap_err().to_string();
        assert!(error.contains(reason), "{source}: {error}");
    }
}

#[test]
fn one_patch_adds_updates_moves_and_deletes() {
    let scene = Scene::new().with("edit", "a\n").with("move", "a\n").with("gone", "a\n");
    symlink("edit", scene.path("link")).unwrap();
    let body = "*** Add File: new/file\n+x\n*** Update File: edit\n-a\n+b\n*** Update File: link\n-b\n+c\n\
                *** Update File: move\n*** Move to: new/moved\n-a\n+m\n*** Delete File: gone\n*** Delete File: link";
    scene.change(&patch(body)).unwrap();
    assert_eq!(scene.names(), ["edit", "new"]);
    assert_eq!(["edit", "new/file", "new/moved"].map(|name| scene.text(name)), ["c\n", "x\n", "m\n"]);
}

#[test]
fn a_failure_in_any_file_leaves_all_as_they_were() {
    let scene = Scene::new().with("a", "a\n").with("b", "b\n").with("z", "z\n");
    let good = "*** Add File: deep/er/new\n+x\n*** Update File: a\n-a\n+A\n*** Delete File: b\n";
    // The last is found out only when the other files have been changed: `deep/er/new` is then not a directory.
    for bad in [
        "*** Update File: z\n-y",
        "*** Add File: z\n+z",
        "*** Delete File: y",
        "*** Move File: z -> a",
        "*** Move File: z -> deep/er/new/z",
    ] {
        scene.change(&patch(&format!("{good}{bad}"))).unwrap_err();
        assert_eq!(scene.names(), ["a", "b", "z"], "{bad}");
        assert_eq!(["a", "b", "z"].map(|name| scene.text(name)), ["a\n", "b\n", "z\n"]);
    }
}

#[test]
fn the_diff_of_two_texts_turns_one_into_the_other() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let before: String = (0..random.usize(1..40))
            .map(|number| format!("{}line {number}\n", ["", "+", "-", "@@", " "][number % 5]))
            .collect();
        let mut after = format!("{}start\n", ["", "*** End Patch"][random.usize(..2)]);
        for line in before.split_inclusive('\n') {
            after.extend(
                random.choice([vec![line], vec![line], vec![line], vec![line], vec![], vec![line, "new\n"]]).unwrap(),
            );
        }
        let diff = similar::TextDiff::from_lines(&before, &after)
            .unified_diff()
            .context_radius(random.usize(1..4))
            .to_string();
        let diff = if random.bool() { diff.replace('\n', "\r\n") } else { diff };
        assert_eq!(patched(&before, &diff), Ok(after), "seed {seed}");
    }
}

#[test]
fn no_patch_causes_a_panic() {
    let pieces = [
        "@@",
        "@@ a",
        "@@ ž @@",
        " a",
        " b",
        "-a",
        "-b",
        "- a",
        "+c",
        "+ ž",
        "",
        "a",
        "*** End of File",
        "***",
        "\\ No newline",
    ];
    let mut applied = 0;
    for seed in 0..10_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let hunks: Vec<_> = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text: String =
            (0..random.usize(..6)).map(|_| ["a\n", "b\r\n", "\ta\n", "\n", "ž"][random.usize(..5)]).collect();
        applied += usize::from(patched(&text, &hunks.join("\n")).is_ok());
    }
    assert!(applied > 300, "only {applied} were valid");
}
