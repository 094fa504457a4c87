//! What can go wrong with a request to Vercel, and how the operator is told.

use reqwest::StatusCode;

use crate::ConnectError;

pub(super) struct Failure {
    /// What was being asked, such as "create the sandbox".
    pub action: &'static str,
    /// `None` if no answer came, or none that could be read.
    pub status: Option<StatusCode>,
    pub cause: String,
}

impl Failure {
    /// Whether the request may have had its effect.
    pub fn is_ambiguous(&self) -> bool {
        self.status.is_none_or(|status| status.is_server_error())
    }

    pub fn is_throttled(&self) -> bool {
        self.status == Some(StatusCode::TOO_MANY_REQUESTS)
    }

    /// Whether the sandbox is stopping, stopped or deleted.
    pub fn is_gone(&self) -> bool {
        matches!(self.status, Some(StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::UNPROCESSABLE_ENTITY))
    }

    /// Whether a later look may find things otherwise.
    pub fn may_pass(&self) -> bool {
        self.is_ambiguous() || self.is_throttled() || self.is_gone()
    }

    /// For a request to a sandbox that was there a moment ago, where its absence is no mistake in the settings.
    pub fn in_sandbox(self) -> ConnectError {
        if self.is_gone() { ended() } else { self.into() }
    }
}

/// Worth another try, which finds it gone or makes a new one.
pub(super) fn ended() -> ConnectError {
    ConnectError::Unavailable("the Vercel sandbox has expired or was stopped, and its state is lost".into())
}

impl From<Failure> for ConnectError {
    fn from(failure: Failure) -> Self {
        let Failure { action, cause, .. } = &failure;
        match failure.status {
            None => Self::Unavailable(format!("Vercel gave no answer when asked to {action}: {cause}")),
            Some(StatusCode::TOO_MANY_REQUESTS) => {
                Self::Unavailable(format!("Vercel is throttling requests to {action}: {cause}"))
            }
            Some(StatusCode::PAYMENT_REQUIRED) => {
                Self::Refused(format!("the Vercel account is over its quota, and cannot {action}: {cause}"))
            }
            Some(_) if failure.is_ambiguous() => Self::Unavailable(format!("Vercel failed to {action}: {cause}")),
            Some(_) => Self::Refused(format!("Vercel refused to {action}: {cause}")),
        }
    }
}
