use posel_proto::{SearchFiles, SearchMode, SearchResults};

use super::{Scene, shown, utf16};
use crate::files::search::search;

fn query(pattern: &str, mode: SearchMode) -> SearchFiles {
    SearchFiles { pattern: pattern.into(), path: ".".into(), mode: mode.into(), limit: 50, ..SearchFiles::default() }
}

/// The page as `path` or `path line`, relative to the scene.
fn found(scene: &Scene, request: &SearchFiles) -> (Vec<String>, SearchResults) {
    let results = search(request, &scene.task()).unwrap();
    let lines = results.files.iter().flat_map(|file| {
        let path = file.path.strip_prefix(scene.path("").to_str().unwrap()).unwrap();
        match &file.quote {
            Some(quote) => shown(quote).iter().map(|line| format!("{path} {line}")).collect(),
            None => vec![path.to_owned()],
        }
    });
    (lines.collect(), results)
}

#[test]
fn pages_join_up_to_every_match_in_order() {
    let (mut scene, mut expected) = (Scene::new(), Vec::new());
    for file in 10..40 {
        let name = format!("d{}/f{file}", file / 10);
        scene = scene.with(&name, "hit\nmiss\n".repeat(file % 4));
        expected.extend((0..file % 4).map(|hit| format!("{name} {}:hit", 2 * hit + 1)));
    }
    for (limit, page_bytes) in [(1, 10_000), (7, 10_000), (50, 40)] {
        scene.limits.page_bytes = page_bytes;
        let (mut all, mut next) = (Vec::new(), Some(0));
        while let Some(offset) = next {
            let (lines, results) = found(&scene, &SearchFiles { offset, limit, ..query("h.t", SearchMode::Lines) });
            assert_eq!(results.total_lines, expected.len() as u64);
            all.extend(lines);
            next = results.next_offset;
        }
        assert_eq!(all, expected);
    }
}

#[test]
fn context_surrounds_only_the_matches_of_the_page() {
    let scene = Scene::new().with("f", "hit\na\nb\nc\nhit\nhit\nd\ne\nhit\n");
    let page =
        |offset| found(&scene, &SearchFiles { offset, limit: 1, context: 1, ..query("hit", SearchMode::Lines) }).0;
    assert_eq!(page(1), ["f 4|c", "f 5:hit", "f 6|hit"]);
    assert_eq!(page(2), ["f 5|hit", "f 6:hit", "f 7|d"]);
}

#[test]
fn files_are_listed_counted_and_found_by_name() {
    let scene = Scene::new().with("a.rs", "x\nx\n").with("src/b.rs", "x").with("src/notes.txt", "x").with("c.rs", "");
    let among_rust = |mode| found(&scene, &SearchFiles { file_glob: "*.rs".into(), ..query("x", mode) });
    assert_eq!(among_rust(SearchMode::Files).0, ["a.rs", "src/b.rs"]);
    assert_eq!(
        among_rust(SearchMode::Count).1.files.iter().map(|file| file.matching_lines).collect::<Vec<_>>(),
        [2, 1]
    );
    for (glob, expected) in
        [("src/*.rs", "src/b.rs"), ("note", "src/notes.txt"), ("!*.rs", "src/notes.txt"), ("./{a,b}.rs", "a.rs")]
    {
        assert_eq!(found(&scene, &query(glob, SearchMode::Names)).0, [expected]);
    }
}

#[test]
fn ignored_binary_and_hidden_places_are_searched_only_when_named() {
    let scene =
        Scene::new().with(".ignore", "built").with(".bashrc", "hit").with("built/a", "hit").with(".ci/run", "hit");
    let scene = scene.with("binary", b"\0\nhit");
    let files = query("hit", SearchMode::Files);
    assert_eq!(found(&scene, &files).0, [".bashrc"]);
    assert_eq!(found(&scene, &SearchFiles { file_glob: ".ci/*".into(), ..files.clone() }).0, [".ci/run"]);
    for (path, expected) in [("built", "built/a"), (".ci", ".ci/run"), ("binary", "binary")] {
        assert_eq!(found(&scene, &SearchFiles { path: path.into(), ..files.clone() }).0, [expected]);
    }
}

#[test]
fn files_saved_on_windows_match_as_clean_ones_do() {
    let scene = Scene::new().with("bom", "\u{feff}žluť\r\n\r\nx\r\n").with("wide", utf16("a\r\nžluť\r\n"));
    assert_eq!(found(&scene, &query("^žluť$", SearchMode::Lines)).0, ["bom 1:žluť", "wide 2:žluť"]);
    assert_eq!(found(&scene, &query("^$", SearchMode::Lines)).0, ["bom 2:"]);
    assert_eq!(found(&scene, &query(r"^\s*$", SearchMode::Lines)).0, ["bom 2:"]);
}

#[test]
fn a_match_far_into_a_long_line_is_in_view() {
    let scene = Scene::new().with("f", format!("{0}needle{0}", "x".repeat(100_000)));
    assert_eq!(
        found(&scene, &query("needle", SearchMode::Lines)).0,
        [format!("f 1:{}needle{}", "x".repeat(50), "x".repeat(44))]
    );
}

#[test]
fn a_broken_pattern_is_named() {
    let error = search(&query("a(", SearchMode::Lines), &Scene::new().task()).unwrap_err();
    assert!(error.to_string().contains("unclosed group"), "{error}");
}
