//! File operations: read, change and search. They block, so run them off the async threads.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use posel_proto::{FileOperation, FileResult};

/// Where relative paths and `~` lead.
#[derive(Clone, Debug)]
pub struct Place {
    pub directory: PathBuf,
    pub home: PathBuf,
}

impl Place {
    pub fn resolve(&self, path: &str) -> Result<PathBuf, FileError> {
        match path.strip_prefix('~') {
            Some(rest) => Ok(self.home.join(rest.trim_start_matches('/'))),
            None => Ok(self.directory.join(path)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("this worker does not know the file operation")]
    UnknownOperation,
}

pub fn run(_operation: FileOperation, _place: &Place, _cancelled: &AtomicBool) -> Result<FileResult, FileError> {
    Err(FileError::UnknownOperation)
}
