//! A file as it was before a change, locked so that concurrent edits take turns.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::files::error::Problem;
use crate::files::{FileError, Task, text};

/// A change holds the old and the new content in memory.
const MAX_FILE_MIB: u64 = 256;
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const LOCK_INTERVAL: Duration = Duration::from_millis(2);

/// An advisory lock, so it also holds against root's helper and other profiles' workers.
pub(super) struct Lock(File);

impl Lock {
    pub fn take(file: File, path: &Path, task: &Task) -> Result<Self, FileError> {
        let started = Instant::now();
        // Any other failure means a file system without locks, where only the check before commit protects.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            task.proceed()?;
            if started.elapsed() > LOCK_PATIENCE {
                return Err(Problem::Locked.at(path));
            }
            std::thread::sleep(LOCK_INTERVAL);
        }
        Ok(Self(file))
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that was forked meanwhile shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub(super) struct Original {
    /// For a symbolic link that is to be deleted or moved, nothing.
    pub content: Vec<u8>,
    pub metadata: Metadata,
    _lock: Option<Lock>,
}

impl Original {
    /// Gives nothing if there is no such file.
    pub fn load(path: &Path, task: &Task) -> Result<Option<Self>, FileError> {
        let unreadable = FileError::reading(path);
        loop {
            match fs::symlink_metadata(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                Ok(metadata) if metadata.is_symlink() => {
                    return Ok(Some(Self { content: Vec::new(), metadata, _lock: None }));
                }
                Ok(metadata) if metadata.is_dir() => return Err(Problem::Directory.at(path)),
                _ => {}
            }
            let lock = Lock::take(text::open_regular(path)?, path, task)?;
            let metadata = lock.0.metadata().map_err(&unreadable)?;
            // Whoever had the lock before may have renamed a new file into place.
            if fs::symlink_metadata(path).is_ok_and(|now| identity(&now) == identity(&metadata)) {
                let content = text::read_whole(&lock.0, path, MAX_FILE_MIB)?;
                return Ok(Some(Self { content, metadata, _lock: Some(lock) }));
            }
            task.proceed()?;
        }
    }

    pub fn is_still_at(&self, path: &Path) -> bool {
        let state = |metadata: &Metadata| (identity(metadata), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        fs::symlink_metadata(path).is_ok_and(|now| state(&now) == state(&self.metadata))
    }
}

pub(super) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}
