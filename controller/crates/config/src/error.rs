use std::{
    io,
    path::{Path, PathBuf},
};

/// Bad configuration. The message is complete: print it and exit.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}:{line}: {message}", path.display())]
    At { path: PathBuf, line: usize, message: String },
    #[error("{0}")]
    Invalid(String),
}

impl ConfigError {
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

/// A mistake on a line, from a parser that does not know which file it is reading.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub fn new(line: usize, message: impl ToString) -> Self {
        Self { line, message: message.to_string() }
    }

    pub fn in_file(self, path: &Path) -> ConfigError {
        ConfigError::At { path: path.to_owned(), line: self.line, message: self.message }
    }
}
