use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use posel_proto::{ChangeFiles, ChangeKind, HunkHeader};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::{Scene, patch, replace, shown, write};
use crate::files::FileError;
use crate::files::change::{Store, change_through};

#[test]
fn a_write_makes_directories_and_reports_what_it_stored() {
    let scene = Scene::new();
    let file = scene.change(&write("~/deep/./file", "abc")).unwrap().files.remove(0);
    assert_eq!(scene.text("home/deep/file"), "abc");
    assert_eq!(file.path, scene.path("home/deep/file").display().to_string());
    assert_eq!((file.kind(), file.directories_created, file.size), (ChangeKind::Created, true, 3));
    assert_eq!(file.sha256, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[test]
fn an_edit_returns_its_diff() {
    let scene = Scene::new().with("f", "1\n2\n3\n4\n5\n6\n");
    let diff = scene.change(&replace("f", "5", "five\nmore")).unwrap().files.remove(0).diff.unwrap();
    assert_eq!(shown(&diff), ["2|2", "3|3", "4|4", "5-5", "5+five", "6+more", "6|6"]);
    assert_eq!(diff.lines[0].hunk, Some(HunkHeader { old_start: 2, old_lines: 5, new_start: 2, new_lines: 6 }));
}

#[test]
fn mode_attributes_and_links_are_kept() {
    for hard_linked in [false, true] {
        let scene = Scene::new().with("real", "old, and longer");
        symlink("real", scene.path("link")).unwrap();
        fs::set_permissions(scene.path("real"), Permissions::from_mode(0o2750)).unwrap();
        setxattr(scene.path("real"), "user.note", b"kept", XattrFlags::empty()).unwrap();
        if hard_linked {
            fs::hard_link(scene.path("real"), scene.path("twin")).unwrap();
        }
        let names = scene.names();

        let changes = scene.change(&write("link", "new")).unwrap();
        assert_eq!((&changes.files[0].real_path, changes.notes), (&scene.path("real").display().to_string(), vec![]));
        assert!(names.iter().all(|name| scene.text(name) == "new") && scene.path("link").is_symlink());
        assert_eq!(fs::metadata(scene.path("real")).unwrap().mode() & 0o7777, 0o2750);
        let mut value = [0; 4];
        getxattr(scene.path("real"), "user.note", &mut value).unwrap();
        assert_eq!((&value, scene.names()), (b"kept", names));
    }
}

#[test]
fn a_faulty_disk_gives_an_error_and_leaves_the_original() {
    let drops: Store = |_, _| Ok(());
    let garbles: Store = |mut file, content| file.write_all(&content.to_ascii_uppercase());
    let fails_halfway: Store =
        |mut file, content| file.write_all(&content[..content.len() / 2]).and(Err(io::ErrorKind::StorageFull.into()));
    let scene = Scene::new().with("f", "old");
    for (store, reason) in [(drops, "read back"), (garbles, "read back"), (fails_halfway, "no storage space")] {
        for request in [replace("f", "old", "newer"), write("new/file", "newer")] {
            let error = change_through(store, &request, &scene.task()).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
            assert_eq!((scene.text("f"), scene.names()), ("old".into(), vec!["f".into()]));
        }
    }
}

#[test]
fn concurrent_edits_all_arrive() {
    let slots = |word: &str| (0..16).map(|slot| format!("<{slot}> {word}\n")).collect::<String>();
    let scene = Scene::new().with("f", slots("empty"));
    std::thread::scope(|threads| {
        for slot in 0..16 {
            let scene = &scene;
            threads.spawn(move || {
                scene.change(&replace("f", &format!("<{slot}> empty"), &format!("<{slot}> full"))).unwrap()
            });
        }
    });
    assert_eq!(scene.text("f"), slots("full"));
}

#[test]
fn a_preview_writes_nothing_and_binds_the_change() {
    let scene = Scene::new().with("f", "a\n");
    let preview = scene.change(&ChangeFiles { preview: true, ..replace("f", "a", "b") }).unwrap();
    assert_eq!(scene.text("f"), "a\n");
    let approved = ChangeFiles { expected_fingerprints: vec![preview.fingerprint.clone()], ..replace("f", "a", "b") };

    let scene = scene.with("f", "a, edited since\n");
    assert!(matches!(scene.change(&approved), Err(FileError::Outdated)));
    assert_eq!(scene.with("f", "a\n").change(&approved).unwrap(), preview);
}

#[test]
fn a_protected_directory_cannot_be_reached_by_any_name() {
    let scene = Scene::new().with("profile/config", "x\n").with("dotfiles/env", "x\n").with("other", "x\n");
    symlink("profile", scene.path("alias")).unwrap();
    symlink("profile/new", scene.path("dangling")).unwrap();
    symlink("../dotfiles/env", scene.path("profile/.env")).unwrap();
    fs::hard_link(scene.path("profile/config"), scene.path("twin")).unwrap();
    let protected_paths = vec![scene.path("profile").display().to_string()];
    let guarded = |request| scene.change(&ChangeFiles { protected_paths: protected_paths.clone(), ..request });

    let writes = ["profile/a/b", "alias/config", "dangling", "twin", "dotfiles/env", "dotfiles/../profile/config"]
        .map(|path| write(path, "y"));
    for request in
        writes.into_iter().chain(["*** Delete File: alias/.env", "*** Move File: other -> alias/other"].map(patch))
    {
        assert!(guarded(request).unwrap_err().to_string().contains("own profile"));
    }
    guarded(write("other", "y")).unwrap();
}

#[test]
fn only_ordinary_files_are_written() {
    let scene = Scene::new().with("directory/binary", b"a\0");
    rustix::fs::mkfifoat(rustix::fs::CWD, scene.path("fifo"), rustix::fs::Mode::RWXU).unwrap();
    for (request, reason) in [
        (write("directory", ""), "is a directory"),
        (write("fifo", "x"), "not a file"),
        (write("/proc/self/comm", "x"), "kernel"),
        (replace("directory/binary", "a", "b"), "binary"),
    ] {
        assert!(scene.change(&request).unwrap_err().to_string().contains(reason), "{reason}");
    }
}
