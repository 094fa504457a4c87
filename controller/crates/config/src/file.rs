//! Reading, watching and replacing the small text files that people edit.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::{ConfigError, LineError};

pub fn read_bytes(path: &Path, max_mib: u64) -> Result<Vec<u8>, ConfigError> {
    let limit = max_mib << 20;
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).map_err(ConfigError::io(path))?;
    if bytes.len() as u64 > limit {
        return Err(ConfigError::Invalid(format!("{} is larger than the limit of {max_mib} MiB", path.display())));
    }
    Ok(bytes)
}

/// Reads a text file of at most `max_mib` MiB. A byte-order mark says which Unicode encoding it has, and is dropped.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String, ConfigError> {
    let bytes = read_bytes(path, max_mib)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().take_while(|line| !line.contains(['\0', char::REPLACEMENT_CHARACTER])).count() + 1;
        return Err(LineError::new(line, "this is not UTF-8 text; save the file as UTF-8").in_file(path));
    }
    // Files that were joined end to end each bring their own mark.
    Ok(if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n") } else { text.into_owned() })
}

/// As [`read_text`], for a format of bytes, in which a comment in another encoding is no mistake.
pub fn read_lossy(path: &Path, max_mib: u64) -> Result<String, ConfigError> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path, max_mib)?).0.into_owned())
}

/// Whether a file starts with a byte-order mark, which other programs may not know.
pub fn has_mark(path: &Path) -> bool {
    let mut start = [0; 3];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && encoding_rs::Encoding::for_bom(&start).is_some()
}

/// As [`read_text`], but a missing file is an empty one.
pub fn read_optional(path: &Path, max_mib: u64) -> Result<String, ConfigError> {
    match read_text(path, max_mib) {
        // A link to nowhere is a file that was meant to be read: its deny rules must not silently vanish.
        Err(ConfigError::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            Ok(String::new())
        }
        other => other,
    }
}

/// Replaces a file's text in one step, while other Posel processes wait. Without a `mode`, the file keeps its own.
pub(crate) fn rewrite(
    path: &Path,
    max_mib: u64,
    mode: Option<u32>,
    change: impl FnOnce(&str) -> Result<String, ConfigError>,
) -> Result<(), ConfigError> {
    // The file may be a link into somebody's dotfiles, and has to stay one.
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let dir = real.parent().unwrap_or(Path::new("."));
    let lock = File::open(dir).and_then(|dir| dir.lock().map(|()| dir)).map_err(ConfigError::io(dir))?;
    let old = read_optional(path, max_mib)?;
    let new = change(&old)?;
    if new == old {
        return Ok(());
    }
    if new.len() as u64 > max_mib << 20 {
        return Err(ConfigError::Invalid(format!("{} would pass the limit of {max_mib} MiB", path.display())));
    }
    let mode = mode.or_else(|| Some(fs::metadata(&real).ok()?.mode())).unwrap_or(0o600);
    let replace = || {
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(new.as_bytes())?;
        draft.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        draft.persist(&real)?;
        lock.sync_all()
    };
    replace().map_err(ConfigError::io(path))
}

/// Remembers the state of some files and directories, to tell cheaply when they have to be read again.
#[derive(Debug, Clone, Default)]
pub struct Watch(Vec<(PathBuf, Option<Stamp>)>);

type Stamp = (u64, u64, i64, i64);

impl Watch {
    /// Call it before reading, so that a change in between is not missed. The path need not exist.
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), stamp(path)));
    }

    pub fn changed(&self) -> bool {
        self.0.iter().any(|(path, seen)| stamp(path) != *seen)
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Makes a path on the controller absolute: `~` is the user's home, and a relative path starts at `base`.
pub fn resolve_path(path: impl AsRef<Path>, base: &Path) -> PathBuf {
    let path = path.as_ref();
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path).components().collect(),
    }
}
