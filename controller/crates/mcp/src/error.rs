/// Why there is no connection to a server. The message completes "the MCP server `NAME` …".
#[derive(Debug, Clone, thiserror::Error)]
pub enum ConnectError {
    #[error("is not available: {0}")]
    Unavailable(String),
    #[error("wants credentials: check its `headers`, or run `posel mcp login {0}`")]
    Unauthorised(String),
    #[error("failed its `verify` check, so its tools are refused: expected `{expected}`, and got `{came}`")]
    Unverified { expected: String, came: String },
}

/// Why a call has no reply. The message completes "the MCP server `NAME` …".
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// It is certain that the server did not act on it.
    #[error("did not get the call: {0}")]
    NotSent(String),
    #[error("did not get the call: it was cancelled")]
    Cancelled,
    #[error("did not get the call: {0}; look the tool up again")]
    Changed(&'static str),
    #[error("answered with error {code}: {message}")]
    Rejected { code: i32, message: String },
    #[error("may or may not have carried out the call, which was not repeated: {0}")]
    Unknown(String),
}

impl CallError {
    /// The cause alone, for a request that was Posel's own.
    pub(crate) fn during(self, step: &str) -> ConnectError {
        match self {
            Self::Connect(error) => error,
            Self::NotSent(why) | Self::Unknown(why) | Self::Rejected { message: why, .. } => {
                ConnectError::Unavailable(format!("{step} failed: {why}"))
            }
            Self::Cancelled | Self::Changed(_) => ConnectError::Unavailable(format!("{step} was given up")),
        }
    }
}

/// The start of a text that another program wrote.
pub(crate) fn shortened(text: &str, bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start}…"),
    }
}
