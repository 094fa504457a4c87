//! Why a command could not do its work, and the exit status that says so.

use std::io;

use tonic::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The status of a command that did its work.
pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
const USAGE: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or configuration: nothing ran.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    #[error("cannot {action}: {source}")]
    Io { action: &'static str, source: io::Error },
    /// Whoever read our output has had enough, as `head` does. It gets no message.
    #[error("the output was closed")]
    OutputClosed,
}

impl Error {
    pub fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }

    /// For `map_err`. The action completes "cannot …".
    pub fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, source }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Usage(_) => USAGE,
            Self::Failed(_) | Self::Io { .. } => FAILURE,
            Self::OutputClosed => signal_status(rustix::process::Signal::PIPE.as_raw()),
        }
    }
}

impl From<posel_controller::RequestError> for Error {
    fn from(error: posel_controller::RequestError) -> Self {
        if error.is_usage() { Self::usage(error) } else { Self::failed(error) }
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        match status.code() {
            Code::InvalidArgument
            | Code::NotFound
            | Code::FailedPrecondition
            | Code::PermissionDenied
            | Code::Unauthenticated => Self::usage(status.message()),
            _ if std::error::Error::source(&status).is_some() => {
                Self::Failed(format!("lost the connection to the controller: {}", root_cause(&status)))
            }
            _ => Self::failed(status.message()),
        }
    }
}

/// Whether the same call may work later, or at another controller.
pub fn is_passing(status: &tonic::Status) -> bool {
    !matches!(Error::from(status.clone()), Error::Usage(_))
}

/// Transport errors wrap the one sentence that helps in several that do not.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

pub fn success_if(succeeded: bool) -> u8 {
    if succeeded { SUCCESS } else { FAILURE }
}

/// What a shell reports for a process that this signal ended.
pub fn signal_status(signal: i32) -> u8 {
    u8::try_from(signal.saturating_add(128)).unwrap_or(u8::MAX)
}
