//! Putting a plan in place. Every new content is stored and read back before the first file changes, and a later
//! failure takes back the steps before it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use posel_archive::Draft;
use posel_proto::ChangeKind;
use tempfile::TempPath;

use super::original::Lock;
use super::plan::{Name, Plan, Planned};
use crate::files::error::Problem;
use crate::files::{FileError, Task};

const READ_BACK_BYTES: usize = 256 << 10;

/// Writes content to a new file. Tests put a faulty disk here.
pub(in crate::files) type Store = fn(&File, &[u8]) -> io::Result<()>;

pub(super) fn store_durably(mut file: &File, content: &[u8]) -> io::Result<()> {
    file.write_all(content)?;
    file.sync_data()
}

/// Returns notes on metadata that could not be kept.
pub(super) fn commit(plan: &Plan, store: Store, task: &Task) -> Result<Vec<String>, FileError> {
    let mut transaction = Transaction { store, done: Vec::new(), locks: Vec::new(), notes: Vec::new() };
    match transaction.apply(plan, task) {
        Ok(()) => Ok(transaction.notes),
        Err(cause) => match transaction.take_back() {
            Ok(()) => Err(cause),
            Err(undo) => Err(FileError::PartlyApplied { cause: Box::new(cause), undo: Box::new(undo) }),
        },
    }
}

enum Done<'a> {
    MadeDirectory(PathBuf),
    Wrote(&'a Planned),
    Moved {
        from: &'a Name,
        to: &'a Name,
    },
    /// The file is gone for good when `aside` is dropped.
    SetAside {
        name: &'a Name,
        aside: TempPath,
    },
}

struct Transaction<'a> {
    store: Store,
    done: Vec<Done<'a>>,
    /// On the new files, so that the next editor waits until they have been read back.
    locks: Vec<Lock>,
    notes: Vec<String>,
}

impl<'a> Transaction<'a> {
    fn apply(&mut self, plan: &'a Plan, task: &Task) -> Result<(), FileError> {
        let mut drafts = Vec::new();
        for file in plan.files.values() {
            if let (ChangeKind::Created | ChangeKind::Modified, Some(content)) = (file.kind(), file.after()) {
                self.make_directories(&file.name)?;
                let draft = self.draft(&file.name, content)?;
                let handle = draft.file().try_clone().map_err(FileError::writing(&file.name.shown))?;
                self.locks.push(Lock::take(handle, &file.name.shown, task)?);
                drafts.push((file, content, draft));
            }
        }
        task.proceed()?;
        for file in plan.files.values() {
            if file.original.as_ref().is_some_and(|original| !original.is_still_at(&file.name.real)) {
                return Err(Problem::Contended.at(&file.name.shown));
            }
        }

        for (file, content, mut draft) in drafts {
            self.notes.extend(draft.commit().map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => Problem::Contended.at(&file.name.shown),
                _ => FileError::writing(&file.name.shown)(error),
            })?);
            self.done.push(Done::Wrote(file));
            let written = File::open(&file.name.real).map_err(FileError::reading(&file.name.shown))?;
            check_start(&written, content, &file.name.shown)?;
        }
        for file in plan.files.values() {
            if let Some(to) = &file.destination {
                self.make_directories(to)?;
                fs::rename(&file.name.real, &to.real).map_err(FileError::writing(&to.shown))?;
                self.done.push(Done::Moved { from: &file.name, to });
            } else if file.kind() == ChangeKind::Deleted {
                let aside = set_aside(&file.name.real).map_err(FileError::writing(&file.name.shown))?;
                self.done.push(Done::SetAside { name: &file.name, aside });
            }
        }
        Ok(())
    }

    fn make_directories(&mut self, name: &Name) -> Result<(), FileError> {
        let missing: Vec<_> = name.real.ancestors().skip(1).take_while(|directory| !directory.exists()).collect();
        for directory in missing.into_iter().rev() {
            match fs::create_dir(directory) {
                Ok(()) => self.done.push(Done::MadeDirectory(directory.to_owned())),
                Err(_) if directory.is_dir() => {}
                Err(error) => return Err(FileError::writing(directory)(error)),
            }
        }
        Ok(())
    }

    fn draft(&self, name: &Name, content: &[u8]) -> Result<Draft, FileError> {
        let unwritable = FileError::writing(&name.shown);
        let draft = Draft::begin(&name.real, None).map_err(&unwritable)?;
        (self.store)(draft.file(), content).map_err(&unwritable)?;
        if draft.file().metadata().map_err(&unwritable)?.len() != content.len() as u64 {
            return Err(Problem::Unverified.at(&name.shown));
        }
        check_start(draft.file(), content, &name.shown)?;
        Ok(draft)
    }

    /// Goes on past a step that cannot be undone, and reports the first such.
    fn take_back(&mut self) -> Result<(), FileError> {
        let steps = std::mem::take(&mut self.done);
        let outcomes: Vec<_> = steps.into_iter().rev().map(|step| self.undo(step)).collect();
        outcomes.into_iter().collect()
    }

    fn undo(&self, step: Done) -> Result<(), FileError> {
        match step {
            Done::MadeDirectory(directory) => {
                // If somebody else has put a file in it meanwhile, it is theirs now.
                let _ = fs::remove_dir(directory);
                Ok(())
            }
            Done::Wrote(file) => match file.before() {
                Some(content) => self.draft(&file.name, content)?.commit().map(drop),
                None => fs::remove_file(&file.name.real),
            }
            .map_err(FileError::writing(&file.name.shown)),
            Done::Moved { from, to } => fs::rename(&to.real, &from.real).map_err(FileError::writing(&from.shown)),
            Done::SetAside { name, mut aside } => {
                aside.disable_cleanup(true);
                fs::rename(&aside, &name.real).map_err(FileError::writing(&name.shown))
            }
        }
    }
}

fn set_aside(path: &Path) -> io::Result<TempPath> {
    let aside = posel_archive::temporary_name().tempfile_in(path.parent().unwrap_or(path))?.into_temp_path();
    fs::rename(path, &aside)?;
    Ok(aside)
}

/// Reads `content` back. What follows it is no concern: a log may have grown since.
fn check_start(file: &File, content: &[u8], path: &Path) -> Result<(), FileError> {
    let mut buffer = vec![0; READ_BACK_BYTES.min(content.len())];
    for (index, expected) in content.chunks(READ_BACK_BYTES).enumerate() {
        let stored = &mut buffer[..expected.len()];
        match file.read_exact_at(stored, (index * READ_BACK_BYTES) as u64) {
            Ok(()) if stored == expected => {}
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(FileError::reading(path)(error)),
            _ => return Err(Problem::Unverified.at(path)),
        }
    }
    Ok(())
}
