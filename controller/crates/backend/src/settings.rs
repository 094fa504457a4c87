use std::path::PathBuf;

use posel_config::{BackendKind, Profile, Variables};

use crate::ConnectError;

/// The variables that hold cloud vendors' credentials, each with the back end that reads it.
pub const VENDOR_KEY_VARIABLES: [(&str, BackendKind); 4] = [
    ("MODAL_TOKEN_ID", BackendKind::Modal),
    ("MODAL_TOKEN_SECRET", BackendKind::Modal),
    ("VERCEL_OIDC_TOKEN", BackendKind::VercelSandbox),
    ("VERCEL_TOKEN", BackendKind::VercelSandbox),
];

/// What the back ends need to know about the controller that they serve.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Two stores share no worker and no container.
    pub store_id: String,
    /// Holds what can be made again, such as the local worker's binary. It is made when it is first needed.
    pub cache_directory: PathBuf,
    /// Variables of this process that must not reach the local worker: provider keys and Posel's own credentials.
    pub withheld_variables: Vec<String>,
    /// Its `.env` may hold a vendor's credentials.
    pub profile: Option<Profile>,
}

impl Settings {
    /// The environment, and then `.env` as it is now.
    pub(crate) fn variables(&self) -> Result<Variables, ConnectError> {
        let loaded = self.profile.as_ref().map(Variables::load).transpose();
        Ok(loaded.map_err(|error| ConnectError::Refused(error.to_string()))?.unwrap_or_default())
    }
}
