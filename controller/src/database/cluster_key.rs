use posel_config::Loaded;
use posel_guard::Seal;

use crate::RequestError;

const VARIABLE: &str = "POSEL_CLUSTER_KEY";
const BYTES: usize = 32;

/// Encrypts the keys that a shared database holds, so that a copy of the database gives none of them away.
pub(crate) struct ClusterKey(Seal);

impl ClusterKey {
    pub fn load(loaded: &Loaded) -> Result<Self, RequestError> {
        let wrong = |how| {
            RequestError::Configuration(format!(
                "{VARIABLE} {how}: it must be 64 hex digits, the same on every controller (`openssl rand -hex 32` makes one)"
            ))
        };
        let text = loaded.variables.get(VARIABLE).ok_or_else(|| wrong("is not set"))?;
        let key =
            hex::decode(text.trim()).ok().filter(|key| key.len() == BYTES).ok_or_else(|| wrong("is malformed"))?;
        Ok(Self(Seal::new(Box::new(move || Some(key.clone())))))
    }

    pub fn close(&self, text: &str) -> Result<String, RequestError> {
        self.0.close(text).ok_or_else(|| RequestError::Unavailable("a key cannot be encrypted".to_owned()))
    }

    pub fn open(&self, sealed: &str) -> Result<String, RequestError> {
        let wrong =
            || RequestError::Configuration(format!("{VARIABLE} is not the key that this database was set up with"));
        self.0.open(sealed).ok_or_else(wrong)
    }
}
