use std::io;
use std::path::{Path, PathBuf};

use posel_proto::FileRefusal;

use super::edit::PatchSyntaxError;

/// No message quotes a file's content: that would escape masking.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("this worker does not know the file operation")]
    UnknownOperation,
    #[error("cancelled before anything was changed")]
    Cancelled,
    #[error("{0}")]
    Argument(&'static str),
    #[error("{}", .0.reason)]
    Refused(Box<FileRefusal>),
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{} {problem}", path.display())]
    Unsuitable { path: PathBuf, problem: Problem },
    #[error("the pattern is not a valid regular expression: {0}")]
    Regex(#[from] grep_regex::Error),
    #[error(transparent)]
    Glob(#[from] globset::Error),
    #[error(transparent)]
    PatchSyntax(#[from] PatchSyntaxError),
    #[error("the files are no longer as they were when this change was approved; nothing was written")]
    Outdated,
    #[error("{cause}; and earlier parts of the change could not be taken back: {undo}")]
    PartlyApplied { cause: Box<Self>, undo: Box<Self> },
}

/// Why a file cannot be used as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("is a directory")]
    Directory,
    #[error("is a FIFO, a socket or a device, not a file")]
    Special,
    #[error("is a binary file")]
    Binary,
    #[error("is larger than the {0} MiB that this tool takes; use the terminal")]
    TooLarge(u64),
    #[error("is not UTF-8, so only ASCII text can be put into it safely; convert it with iconv first")]
    ForeignEncoding,
    #[error("is an interface to the kernel, which cannot be written and read back like a file; use the terminal")]
    Kernel,
    #[error("belongs to Posel's own profile, which the file tools never change")]
    Protected,
    #[error("already exists")]
    Exists,
    #[error("is named more than once in the patch")]
    NamedTwice,
    #[error("is locked by another process")]
    Locked,
    #[error("is being changed by another process")]
    Contended,
    #[error("did not read back as it was written")]
    Unverified,
}

impl Problem {
    pub(super) fn at(self, path: &Path) -> FileError {
        FileError::Unsuitable { path: path.to_owned(), problem: self }
    }
}

impl FileError {
    pub(super) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    pub(super) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}

impl From<FileRefusal> for FileError {
    fn from(refusal: FileRefusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}
