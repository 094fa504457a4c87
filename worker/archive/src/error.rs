use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{} is neither a file nor a directory", .0.display())]
    Special(PathBuf),
    #[error("there is no directory {}", .0.display())]
    NoDirectory(PathBuf),
    #[error("cannot put a directory at {}: something else is there", .0.display())]
    NotDirectory(PathBuf),
    #[error("{} was not written: its checksum differs from the source's", .0.display())]
    Checksum(PathBuf),
    #[error("the copy was cut off before its end")]
    Truncated,
    #[error("the copy was refused: {0}")]
    Malformed(&'static str),
    #[error("the copy was interrupted: {0}")]
    Stream(io::Error),
}

impl ArchiveError {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }

    pub(crate) fn stream(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Stream(error) }
    }
}
