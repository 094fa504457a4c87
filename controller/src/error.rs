use posel_config::ConfigError;
use posel_inventory::SelectError;
use posel_store::StoreError;

use crate::journal::JournalError;

/// Why a request was not carried out. The message is complete.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Denied(String),
    /// The profile must be put right first.
    #[error("{0}")]
    Configuration(String),
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
}

impl RequestError {
    /// Whether the operator's words or files are at fault.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Unavailable(_))
    }
}

impl From<ConfigError> for RequestError {
    fn from(error: ConfigError) -> Self {
        Self::Configuration(error.to_string())
    }
}

impl From<SelectError> for RequestError {
    fn from(error: SelectError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<JournalError> for RequestError {
    fn from(error: JournalError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
