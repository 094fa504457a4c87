use std::fs;

use super::{Scene, refusal, replace, shown, utf16};
use crate::files::edit;

fn edited(text: &str, old: &str, new: &str) -> String {
    String::from_utf8(edit::replace(text.as_bytes(), old, new, false).unwrap().text).unwrap()
}

#[test]
fn new_lines_take_the_endings_of_the_file() {
    for (text, old, new, expected) in [
        ("a\r\nb\r\nc", "b\nc", "B\nC:\\run\\new\nD", "a\r\nB\r\nC:\\run\\new\r\nD"),
        ("a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n"),
        ("a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nB\nc\nD", "a\nB\r\nc\nD\r\n"),
        ("a\r\nb\r\nc\r\n", "\nb", "", "a\r\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"),
        ("a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n"),
        ("a\r\nb\n", "a\r\n", "a\n", "a\nb\n"),
        ("a\nb", "b\n", "c\n", "a\nc"),
    ] {
        assert_eq!(edited(text, old, new), expected, "{text:?}");
    }
}

#[test]
fn whitespace_is_forgiven_and_new_lines_are_indented_as_the_file_is() {
    for (text, old, new, expected) in [
        ("a  \nb\t\nc\n", "a\nb\n", "a\nB\n", "a  \nB\nc\n"),
        (
            "    if x:\n        y\n",
            "if x:\n    y",
            "if x:\n    if z:\n        y\nw",
            "    if x:\n        if z:\n            y\n    w\n",
        ),
        (
            "\tif x {\n\t\ty\n\t}\n",
            "  if x {\n    y\n  }",
            "  if x {\n    for {\n      y\n    }\n  }",
            "\tif x {\n\t\tfor {\n\t\t\ty\n\t\t}\n\t}\n",
        ),
        ("all:\n\tcc a\n", "    cc a", "    cc a\n    cc b", "all:\n\tcc a\n\tcc b\n"),
        ("\tx\n", "    x", "    if y:\n        x", "\tif y:\n\t\tx\n"),
        ("a:\n  b: 1\n", "a:\n    b: 1", "a:\n    b:\n        c: 1", "a:\n  b:\n    c: 1\n"),
        ("        x\n", "\t\tx", "\t\tx\n\n\ty", "        x\n\n    y\n"),
        ("a:\n  b\n    c\n", "a:\nb\nc", "a:\nB\nC", "a:\n  B\n    C\n"),
        ("key   =  1\nother\n", "\nkey = 1\n\n", "\nkey = 2\n\n", "key = 2\nother\n"),
        ("a\n  b \nc\n", "\tb\n", "", "a\nc\n"),
    ] {
        assert_eq!(edited(text, old, new), expected, "{text:?}");
    }
}

#[test]
fn doubt_about_the_place_changes_nothing_and_shows_the_candidates() {
    let text = "1\n2\n3\n4\nfn main() {\n    let real = 1;\n}\n8\n9\nx = 1\n11\n12\n13\n14\n15\n  x = 1\naaa\n";
    let scene = Scene::new().with("f", text);
    for (old, reason, line) in [
        ("fn main() {\n    something_else();\n}", "was not found", "6|    let real = 1;"),
        ("let reel = 1", "was not found", "6|    let real = 1;"),
        ("x = 1", "several places", "16|  x = 1"),
        ("x   = 1", "several places", "10|x = 1"),
        ("aa", "several places", "17|aaa"),
    ] {
        let refusal = refusal(scene.change(&replace("f", old, "new")).unwrap_err());
        assert!(refusal.reason.contains(reason), "{old}: {}", refusal.reason);
        assert!(shown(&refusal.candidates.unwrap()).contains(&line.to_owned()), "{old}");
        assert_eq!(scene.text("f"), text);
    }
}

#[test]
fn every_occurrence_is_replaced_on_request() {
    let exact = edit::replace(b"aaaaa\r\naa\n", "aa", "b\n", true).unwrap();
    assert_eq!((&exact.text[..], exact.replacements), (&b"b\r\nb\r\na\r\nb\n\n"[..], 3));
    assert_eq!(edit::replace(b" x  y\n\tx y\n", "x   y", "z", true).unwrap().text, b" z\n\tz\n");
}

#[test]
fn encodings_are_kept_or_the_edit_is_refused() {
    let czech = b"\x9elu\x9dou\xe8k\xfd\r\nport=80\r\n";
    let scene = Scene::new().with("bom", "\u{feff}a\r\nb").with("wide", utf16("a\r\nb")).with("czech", czech);
    for name in ["bom", "wide"] {
        scene.change(&replace(name, "a\nb", "ž\n😀")).unwrap();
    }
    assert_eq!(scene.text("bom"), "\u{feff}ž\r\n😀");
    assert_eq!(fs::read(scene.path("wide")).unwrap(), utf16("ž\r\n😀"));

    assert!(scene.change(&replace("czech", "port", "přístav")).unwrap_err().to_string().contains("not UTF-8"));
    assert!(scene.change(&super::write("czech", &String::from_utf8_lossy(czech))).is_err());
    scene.change(&replace("czech", "80", "81")).unwrap();
    assert_eq!(fs::read(scene.path("czech")).unwrap(), b"\x9elu\x9dou\xe8k\xfd\r\nport=81\r\n");
}

#[test]
fn an_edit_changes_only_its_own_line_however_the_old_text_is_spaced() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..20);
        let mut lines: Vec<_> = (0..count)
            .map(|number| {
                let [indent, trailing] = [(); 2].map(|()| ["", " ", "\t", "    "][random.usize(..4)]);
                let ending = ["\n", "\r\n", ""][random.usize(..if number + 1 == count { 3 } else { 2 })];
                (indent, format!("<line {number}>"), trailing, ending)
            })
            .collect();
        let whole = |lines: &[(&str, String, &str, &str)]| {
            lines.iter().map(|(a, b, c, d)| format!("{a}{b}{c}{d}")).collect::<String>()
        };
        let first = random.usize(..count);
        let last = random.usize(first..count);
        let changed = random.usize(first..=last);
        lines[changed].2 = "";
        let text = whole(&lines);

        let shift = ["", "  ", "\t"][random.usize(..3)];
        let given = |lines: &[(&str, String, &str, &str)]| {
            lines[first..=last]
                .iter()
                .map(|(indent, words, ..)| format!("{shift}{indent}{words}"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let old = given(&lines);
        lines[changed].1 = "changed".into();
        assert_eq!(edited(&text, &old, &given(&lines)), whole(&lines), "seed {seed}");
    }
}

#[test]
fn a_unique_piece_is_replaced_as_the_standard_library_would_and_nothing_panics() {
    for seed in 0..5000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let alphabet = &["a", "b", "ž", " ", "\t", "\n", "\r\n", "\r"][..if seed % 2 == 0 { 6 } else { 8 }];
        let mut noise =
            |lengths| (0..random.usize(lengths)).map(|_| alphabet[random.usize(..alphabet.len())]).collect::<String>();
        let (text, old, new) = (noise(0..30), noise(1..5), noise(0..6));
        for all in [false, true] {
            match edit::replace(text.as_bytes(), &old, &new, all) {
                Ok(edited) if seed % 2 == 0 && text.contains(&old) => {
                    assert_eq!(edited.text, text.replace(&old, &new).as_bytes(), "seed {seed}");
                    assert!(all || text.find(&old) == text.rfind(&old), "seed {seed}");
                }
                Ok(_) => {}
                Err(mismatch) => drop(mismatch.quote(text.as_bytes(), posel_proto::QuoteLimits::default()).unwrap()),
            }
        }
    }
}
