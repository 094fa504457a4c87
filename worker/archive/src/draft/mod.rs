//! Replacing a file so that a failure leaves the old one, and success changes nothing but its content.
//!
//! The new content goes to a scratch file, which takes on the old file's metadata and is renamed over it. Where a
//! rename would lose something (hard links, an owner that we cannot give away) or cannot be done (a bind mount, a
//! read-only directory), the old file is rewritten in place, with a recovery copy.

mod attributes;
mod in_place;
mod scratch;

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use attributes::Attributes;
use scratch::Scratch;
pub use scratch::temporary_name;

/// A file's next content. Dropping it leaves no trace.
pub struct Draft {
    target: PathBuf,
    scratch: Scratch,
    mode: Option<u32>,
    previous: Previous,
}

enum Previous {
    Nothing,
    Symlink,
    File { attributes: Attributes, renamable: bool },
}

impl Draft {
    /// Starts to replace or create `target`, an absolute path. A symbolic link there is replaced, not followed.
    ///
    /// Without a `mode`, an existing file keeps its own, and a new one follows the umask.
    pub fn begin(target: &Path, mode: Option<u32>) -> io::Result<Self> {
        let directory = target.parent().ok_or(ErrorKind::IsADirectory)?;
        let fresh = || Scratch::create(directory, mode.unwrap_or(0o666));
        let (scratch, previous) = match fs::symlink_metadata(target) {
            Err(error) if error.kind() == ErrorKind::NotFound => (fresh()?, Previous::Nothing),
            Err(error) => return Err(error),
            Ok(found) if found.is_symlink() => (fresh()?, Previous::Symlink),
            Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is a socket, a FIFO or a device")),
            Ok(found) => {
                let (scratch, place) = scratch::near(directory, |place| Scratch::create(place, 0o600))?;
                let attributes = Attributes::of(target, &found, mode);
                (scratch, Previous::File { attributes, renamable: place == directory && found.nlink() == 1 })
            }
        };
        Ok(Self { target: target.to_owned(), scratch, mode, previous })
    }

    /// Where the content goes. It can be read back too.
    pub fn file(&self) -> &File {
        &self.scratch.file
    }

    /// Puts the content in place, and says what metadata could not be kept.
    ///
    /// It fails with [`ErrorKind::AlreadyExists`] if somebody else has created the file meanwhile.
    pub fn commit(&mut self) -> io::Result<Vec<String>> {
        let Previous::File { attributes, renamable } = &self.previous else {
            return self.commit_new();
        };
        if *renamable && attributes.give_to(&self.scratch.file).is_empty() {
            match self.scratch.replace(&self.target) {
                Ok(()) => return Ok(Vec::new()),
                Err(error) if forbids_rename(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let rewritten = in_place::rewrite(&self.target, &self.scratch.file)?;
        let lost = attributes.give_to(&rewritten);
        Ok(lost.iter().map(|what| format!("{what} of {} could not be kept", self.target.display())).collect())
    }

    fn commit_new(&mut self) -> io::Result<Vec<String>> {
        let mut notes = Vec::new();
        // The umask has had its say, and a mode that was asked for is meant exactly.
        if let Some(Err(error)) = self.mode.map(|mode| self.scratch.file.set_permissions(Permissions::from_mode(mode)))
        {
            notes.push(format!("the mode of {} could not be set: {error}", self.target.display()));
        }
        match self.previous {
            Previous::Nothing => self.scratch.create_as(&self.target)?,
            _ => self.scratch.replace(&self.target)?,
        }
        Ok(notes)
    }
}

/// The target is a mount point, or sits in a sticky directory.
fn forbids_rename(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::CrossesDevices | ErrorKind::PermissionDenied)
}
