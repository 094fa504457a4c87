use std::path::{Path, PathBuf};
use std::{fs, io};

use super::FileError;

/// Where relative paths and `~` lead.
#[derive(Clone, Debug)]
pub struct Place {
    pub directory: PathBuf,
    pub home: PathBuf,
}

impl Place {
    /// Makes `path` absolute as a shell would. A trailing `/` or `/.` stays, since it matters to a copy.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, FileError> {
        if path.is_empty() {
            return Err(FileError::Argument("the path is empty"));
        }
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let home = match first.strip_prefix('~') {
            Some("") => Some(self.home.clone()),
            Some(user) => home_of(user),
            None => None,
        };
        Ok(match home {
            Some(home) if first == path => home,
            Some(home) => home.join(rest.trim_start_matches('/')),
            None => self.directory.join(path),
        })
    }

    /// As [`Self::resolve`], in the form in which results show it.
    pub(super) fn locate(&self, path: &str) -> Result<PathBuf, FileError> {
        Ok(self.resolve(path)?.components().collect())
    }
}

/// A static binary cannot load the modules that `getpwnam` needs.
fn home_of(user: &str) -> Option<PathBuf> {
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    let account = accounts.lines().find(|line| line.split(':').next() == Some(user))?;
    account.split(':').nth(5).map(PathBuf::from)
}

/// Where a write to `path` would land, with every link followed. Its last parts need not exist.
pub(super) fn real_path(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let entry = real_entry(path)?;
            match fs::read_link(&entry) {
                Ok(target) => real_path(&entry.parent().unwrap_or(&entry).join(target)),
                Err(_) => Ok(entry),
            }
        }
        found => found,
    }
}

/// The directory entry that `path` names: a link there is not followed.
pub(super) fn real_entry(path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(real_path(parent)?.join(name)),
        _ => fs::canonicalize(path),
    }
}
