#![cfg(test)]

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use posel_archive::{ArchiveError, Header, pack, unpack};
use tempfile::TempDir;

/// A directory with `source/` and `copies/` in it.
fn scene() -> (TempDir, PathBuf, PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let [source, copies] = ["source", "copies"].map(|name| root.path().join(name));
    fs::create_dir(&source).unwrap();
    fs::create_dir(&copies).unwrap();
    (root, source, copies)
}

fn packed(path: &Path) -> Vec<u8> {
    let mut stream = Vec::new();
    pack(path, &mut stream, |_| {}).unwrap();
    stream
}

/// Every name below `root` with its mode, time and content.
fn listing(root: &Path) -> Vec<(PathBuf, u32, SystemTime, Vec<u8>)> {
    let mut found = Vec::new();
    let mut pending = vec![root.to_owned()];
    while let Some(directory) = pending.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = fs::symlink_metadata(&path).unwrap();
            let content = match fs::read_link(&path) {
                Ok(target) => target.as_os_str().as_bytes().to_vec(),
                Err(_) => fs::read(&path).unwrap_or_default(),
            };
            let name = path.strip_prefix(root).unwrap().to_owned();
            found.push((name, metadata.mode(), metadata.modified().unwrap(), content));
            if metadata.is_dir() {
                pending.push(path);
            }
        }
    }
    found.sort();
    found
}

/// Swaps the one occurrence of `from` for bytes of the same length.
fn tampered(mut stream: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = stream.windows(from.len()).position(|window| window == from).unwrap();
    stream[at..at + from.len()].copy_from_slice(to);
    stream
}

#[test]
fn a_tree_arrives_with_its_modes_times_links_and_odd_names() {
    let (_root, source, copies) = scene();
    fs::create_dir_all(source.join("empty/inner")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    fs::write(source.join("large"), (0..700_000).map(|_| random.u8(..)).collect::<Vec<_>>()).unwrap();
    for name in [&b"-rf"[..], b"two\nlines", b"not utf-8 \xff", &[b'n'; 255]] {
        fs::write(source.join(OsStr::from_bytes(name)), name).unwrap();
    }
    let script = File::create(source.join("script")).unwrap();
    script.set_permissions(Permissions::from_mode(0o577)).unwrap();
    script.set_modified(SystemTime::UNIX_EPOCH + Duration::new(1_000_000_000, 5)).unwrap();
    symlink("../nowhere", source.join("dangling")).unwrap();

    let mut stream = Vec::new();
    let sent = pack(&source, &mut stream, |_| {}).unwrap();
    let received = unpack(&stream[..], &copies).unwrap();
    assert_eq!(listing(&copies.join("source")), listing(&source));
    assert_eq!((received.files, received.directories, received.symlinks), (6, 3, 1));
    assert_eq!((received.bytes, &received.checksum), (sent.bytes, &sent.checksum));

    unpack(&stream[..], &copies).unwrap();
    assert_eq!(listing(&copies.join("source")), listing(&source));
}

#[test]
fn destinations_follow_the_rules_of_cp() {
    let (_root, source, copies) = scene();
    fs::write(source.join("a"), "a").unwrap();
    let copy = |from: &str, to: &str| unpack(&packed(&source.join(from))[..], &copies.join(to));
    for (from, to, lands) in [
        ("a", "", "a"),
        ("a", "b", "b"),
        ("", "new", "new/a"),
        ("", "new", "new/source/a"),
        (".", "new/source/", "new/source/a"),
    ] {
        copy(from, to).unwrap();
        assert_eq!(fs::read(copies.join(lands)).unwrap(), b"a", "{from} to {to}");
    }
    assert!(!copies.join("new/source/source").exists());
    assert!(matches!(copy("a", "missing/"), Err(ArchiveError::NoDirectory(_))));
    assert!(matches!(copy("a", "missing/b"), Err(ArchiveError::NoDirectory(_))));
    assert!(matches!(copy("", "b"), Err(ArchiveError::NotDirectory(_))));
}

#[test]
fn a_stream_cut_anywhere_is_an_error_and_leaves_no_partial_file() {
    let (_root, source, copies) = scene();
    fs::write(source.join("file"), "the new content").unwrap();
    let stream = packed(&source.join("file"));
    for length in 0..stream.len() {
        fs::write(copies.join("file"), "old").unwrap();
        assert!(matches!(unpack(&stream[..length], &copies), Err(ArchiveError::Truncated)));
        let left = listing(&copies);
        assert!(left.len() == 1 && [&b"old"[..], b"the new content"].contains(&&left[0].3[..]), "{length}: {left:?}");
    }
}

#[test]
fn damaged_content_is_not_written() {
    let (_root, source, copies) = scene();
    fs::write(source.join("file"), "content").unwrap();
    let stream = tampered(packed(&source.join("file")), b"content", b"contest");
    assert!(matches!(unpack(&stream[..], &copies), Err(ArchiveError::Checksum(_))));
    assert_eq!(listing(&copies), []);
}

#[test]
fn names_cannot_lead_out_of_the_destination() {
    let (root, source, copies) = scene();
    fs::write(source.join("XXXXXXX"), "x").unwrap();
    for name in [b"../../x", b"./../.x"] {
        let stream = tampered(packed(&source), b"XXXXXXX", name);
        assert!(matches!(unpack(&stream[..], &copies), Err(ArchiveError::Malformed(_))));
    }
    let stream = packed(&source.join("XXXXXXX"));
    let mut body = &stream[..];
    let header = Header::read(&mut body).unwrap();
    for name in [root.path().join("x"), "../x".into(), "..".into()] {
        let mut forged = Vec::new();
        Header { name: name.as_os_str().as_bytes().to_vec(), ..header }.write(&mut forged).unwrap();
        forged.extend(body);
        assert!(matches!(unpack(&forged[..], &copies), Err(ArchiveError::Malformed(_))));
    }
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
}

#[test]
fn links_in_the_stream_are_never_written_through() {
    let (root, source, copies) = scene();
    let outside = root.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("kept"), "kept").unwrap();
    symlink(&outside, source.join("AAAA")).unwrap();
    symlink(outside.join("kept"), source.join("BBBB")).unwrap();
    fs::write(source.join("CCCC"), "planted").unwrap();
    fs::create_dir(source.join("DDDD")).unwrap();
    fs::write(source.join("DDDD/kept"), "planted").unwrap();
    let before = listing(&outside);

    let stream = tampered(tampered(packed(&source), b"CCCC", b"BBBB"), b"DDDD", b"AAAA");
    assert!(matches!(unpack(&stream[..], &copies), Err(ArchiveError::NotDirectory(_))));
    assert_eq!(listing(&outside), before);
}

#[test]
fn privileges_and_special_files_stay_behind() {
    let (_root, source, copies) = scene();
    File::create(source.join("tool")).unwrap().set_permissions(Permissions::from_mode(0o6755)).unwrap();
    std::os::unix::net::UnixListener::bind(source.join("socket")).unwrap();
    let summary = unpack(&packed(&source)[..], &copies).unwrap();
    assert_eq!(fs::metadata(copies.join("source/tool")).unwrap().mode() & 0o7777, 0o755);
    assert!(summary.notes[0].contains("socket was left out"), "{:?}", summary.notes);
}

#[test]
fn overwriting_keeps_hard_links_and_a_link_that_was_named() {
    let (_root, source, copies) = scene();
    fs::write(source.join("link"), "new").unwrap();
    fs::write(copies.join("real"), "the old content").unwrap();
    fs::hard_link(copies.join("real"), copies.join("twin")).unwrap();
    symlink("real", copies.join("link")).unwrap();
    unpack(&packed(&source.join("link"))[..], &copies).unwrap();
    let contents: Vec<_> = listing(&copies).into_iter().map(|(.., content)| content).collect();
    assert_eq!(contents, [&b"real"[..], b"new", b"new"]);
}

#[test]
fn garbled_streams_never_panic() {
    let (_root, source, copies) = scene();
    fs::create_dir(source.join("directory")).unwrap();
    fs::write(source.join("directory/file"), "content").unwrap();
    let stream = packed(&source);
    let mut random = fastrand::Rng::with_seed(7);
    let refused = (0..300).filter(|round| {
        let mut garbled = stream.clone();
        garbled[random.usize(..stream.len())] = random.u8(..);
        unpack(&garbled[..], &copies.join(round.to_string())).is_err()
    });
    assert!(refused.count() > 100);
}
