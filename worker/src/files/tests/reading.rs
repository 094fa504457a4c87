use std::fs::File;
use std::os::unix::fs::FileExt;

use posel_proto::{FileContent, ReadFile};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::{Scene, refusal, shown, utf16};
use crate::files::{FileError, read};

fn read(scene: &Scene, path: &str, offset: i64, limit: u32) -> Result<FileContent, FileError> {
    read::read(&ReadFile { path: path.into(), offset, limit }, &scene.task())
}

fn page(scene: &Scene, path: &str, offset: i64, limit: u32) -> (Vec<String>, Option<u64>, Option<i64>) {
    let content = read(scene, path, offset, limit).unwrap();
    (shown(&content.quote.unwrap()), content.total_lines, content.next_offset)
}

#[test]
fn any_page_agrees_with_the_lines_of_the_file() {
    let mut random = fastrand::Rng::with_seed(3);
    for count in [0, 1, 2, 7, 50_000] {
        let lines: Vec<_> = (1..=count).map(|number| format!("line {number}")).collect();
        let ending = ["\n", "\r\n"][random.usize(..2)];
        let last_ending = if count > 0 && random.bool() { ending } else { "" };
        let scene = Scene::new().with("file", lines.join(ending) + last_ending);
        for _ in 0..40 {
            let (offset, limit) = (random.i64(-count - 2..count + 3), random.u32(1..5));
            let first = if offset < 0 { count + 1 + offset } else { offset }.max(1);
            let expected: Vec<_> =
                (first..=count).take(limit as usize).map(|number| format!("{number}|line {number}")).collect();
            let next = Some(first + i64::from(limit)).filter(|next| *next <= count);
            assert_eq!(
                page(&scene, "file", offset, limit),
                (expected, Some(count as u64), next),
                "{offset} of {count}"
            );
        }
    }
}

#[test]
fn the_end_of_a_huge_file_is_read_without_counting() {
    let scene = Scene::new().with("log", "first\n".repeat(2000));
    File::options().write(true).open(scene.path("log")).unwrap().write_all_at(b"\na\nb\nc\n", 1 << 40).unwrap();
    assert_eq!(page(&scene, "log", -3, 2), (vec!["-3|a".into(), "-2|b".into()], None, Some(-1)));
    assert_eq!(page(&scene, "log", 1, 1), (vec!["1|first".into()], None, Some(2)));
}

#[test]
fn a_long_line_is_clipped_between_characters_with_overlap_beyond_the_cut() {
    let scene = Scene::new().with("file", format!("x{}\nnext\n", "ž".repeat(500_000)));
    let quote = read(&scene, "file", 1, 5).unwrap().quote.unwrap();
    assert_eq!(shown(&quote), [format!("1|x{}", "ž".repeat(49)), "2|next".into()]);
    assert!(quote.lines[0].clipped_end);
    assert_eq!(quote.passages.iter().map(|passage| passage.len()).collect::<Vec<_>>(), [150, 55]);
}

#[test]
fn a_full_page_says_where_to_go_on() {
    let scene = Scene::new().with("file", format!("{}\n", "x".repeat(91)).repeat(500));
    let (lines, _, next) = page(&scene, "file", 1, 500);
    assert_eq!((lines.len(), next), (101, Some(102)));
}

#[test]
fn marked_encodings_read_as_plain_text_and_binaries_do_not() {
    let scene =
        Scene::new().with("bom", "\u{feff}žluť\r\n").with("wide", utf16("žluť\r\n")).with("binary", b"\x7fELF\0");
    assert_eq!(page(&scene, "bom", 1, 5).0, ["1|žluť"]);
    assert_eq!(page(&scene, "wide", 1, 5).0, ["1|žluť"]);
    let binary = read(&scene, "binary", 1, 5).unwrap();
    assert_eq!((binary.binary, binary.size, binary.quote), (true, 5, None));
}

#[test]
fn kernel_files_are_read_and_special_files_are_refused() {
    let scene = Scene::new();
    assert!(page(&scene, "/proc/self/status", 1, 1).0[0].starts_with("1|Name:"));
    mkfifoat(CWD, scene.path("fifo"), Mode::RWXU).unwrap();
    for path in ["fifo", "/dev/zero"] {
        assert!(read(&scene, path, 1, 1).unwrap_err().to_string().contains("not a file"));
    }
}

#[test]
fn a_wrong_path_is_answered_with_likely_ones() {
    let scene = Scene::new().with("etc/config.yaml", "").with("etc/unrelated", "");
    let similar = |path| refusal(read(&scene, path, 1, 1).unwrap_err()).similar_files;
    assert_eq!(similar("etc/config.yml"), [scene.path("etc/config.yaml").display().to_string()]);
    assert_eq!(similar("etcc/config.yaml"), [scene.path("etc/").display().to_string()]);
    assert_eq!(similar("etc").len(), 2);
}
