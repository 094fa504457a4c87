use std::{fs, os::unix::fs::PermissionsExt};

use super::{Files, jumble};
use crate::{Variables, dotenv};

fn values(text: &str) -> Vec<String> {
    dotenv::parse(text).unwrap().into_iter().map(|entry| entry.value).collect()
}

#[test]
fn values_are_taken_as_written() {
    for (line, value) in [
        ("A=plain", "plain"),
        ("  export A = two words  # comment\r\n", "two words"),
        ("A=pa$word${B}#1", "pa$word${B}#1"),
        ("A=#first", "#first"),
        ("A= # comment", ""),
        ("A=it's C:\\new", "it's C:\\new"),
        ("A='a \"b\" \\n # c' # comment", "a \"b\" \\n # c"),
        ("A='it'\\''s'", "it's"),
        ("A=\"a\\n\\\"b\\\" \\$c $d \\q\"", "a\n\"b\" $c $d \\q"),
        ("A=\"one\r\ntwo\"\r\n", "one\ntwo"),
    ] {
        assert_eq!(values(line), [value], "{line:?}");
    }
}

#[test]
fn a_mistake_names_its_line_but_not_its_value() {
    for text in ["A=1\nhunter2", "A=1\nB='hunter2\nC=3", "A=1\nB='x'hunter2", "A=1\nhunter2 x=1"] {
        let error = Files::new("", text).error();
        assert!(error.contains(".env:2: ") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn setting_keeps_the_other_lines_and_makes_the_file_private() {
    let files = Files::new("", "# keys\r\nB=old\r\nexport B='x' # why\r\nC=3");
    Variables::set(&files.profile, "B", "new one").unwrap();
    Variables::set(&files.profile, "D", "4").unwrap();
    assert!(Variables::remove(&files.profile, "C").unwrap());
    assert!(!Variables::remove(&files.profile, "C").unwrap());
    let path = files.profile.env_path();
    assert_eq!(fs::read_to_string(&path).unwrap(), "# keys\r\nexport B='new one' # why\r\nD=4\r\n");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn any_value_reads_back_from_any_valid_file() {
    let pieces =
        ["A=", "B=", "a", "$", "${B}", "'", "\"", "\\", "#", " ", "\t", "\n", "\r", "\r\n", "`", "ž", "n", "\u{a0}"];
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let (text, value) = (jumble(&mut rng, &pieces, 6), jumble(&mut rng, &pieces, 8));
        let Ok(edited) = dotenv::replace(&text, "A", Some(&value)) else { continue };
        let named = |text, name| -> Vec<_> {
            dotenv::parse(text)
                .unwrap()
                .into_iter()
                .filter(|entry| entry.name == name)
                .map(|entry| entry.value)
                .collect()
        };
        assert_eq!(named(&edited, "A"), [value], "{text:?} became {edited:?}");
        assert_eq!(named(&edited, "B"), named(&text, "B"), "{text:?} became {edited:?}");
    }
}

#[test]
fn a_shell_script_and_joined_files_are_read_and_typographic_quotes_are_not_guessed_at() {
    let variables = Files::new("", "A=1\nexport A B # both\n\u{feff}B='“2”'\n").load().variables;
    assert_eq!(variables.secrets().collect::<Vec<_>>(), [("A", "1"), ("B", "“2”")]);
    let error = Files::new("", "A=1\nB=“hunter2” # pasted").error();
    assert!(error.contains(":2: the quotes around B's value") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_full_file_takes_no_more() {
    let full: String = (0..10_000).map(|number| format!("A{number}=1\n")).collect();
    assert!(dotenv::replace(&full, "A0", Some("2")).is_ok());
    assert!(dotenv::replace(&full, "B", Some("2")).unwrap_err().message.contains("limit"));
}
