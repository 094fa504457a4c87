use std::time::Duration;

use crate::Dialog;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Chromium did not start: {0}")]
    Start(String),
    #[error("the browser at browser.cdp_url cannot be reached: {0}")]
    Connect(String),
    #[error("the browser has gone, and its pages with it; browser_navigate starts another")]
    Gone,
    #[error("no page is open; call browser_navigate first")]
    NoPage,
    #[error("the page has crashed; browser_navigate opens another")]
    Crashed,
    #[error("the page did not answer within {} s; what it was asked to do may have happened", .0.as_secs())]
    Timeout(Duration),
    #[error("the page waits for an answer to its {} dialog, {:?}; call browser_dialog", .0.kind, .0.message)]
    Dialog(Dialog),
    #[error("the page did not load: {0}")]
    Load(String),
    /// A request that cannot be carried out, in a whole sentence.
    #[error("{0}")]
    Refused(String),
    #[error("the browser answered: {0}")]
    Protocol(String),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Protocol(error.to_string())
    }
}
