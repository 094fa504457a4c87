use std::{path::PathBuf, sync::Arc, time::Duration};

use posel_config::{McpServerConfig, Profile};
use posel_guard::Masker;

use crate::{catalogue::Knowledge, names::digest, oauth::Tokens, servers::Pool};

/// A timer cannot be set arbitrarily far ahead.
const LONGEST_SECONDS: u64 = 365 * 24 * 3600;

/// A server as a profile describes it: all of it that does not change.
pub struct Profiled {
    pub name: String,
    /// What stands for it in its tools' names.
    pub label: String,
    pub settings: McpServerConfig,
    pub masker: Arc<Masker>,
    pub tokens: Tokens,
    pub pool: Arc<Pool>,
    cache: PathBuf,
}

impl Profiled {
    pub fn new(
        profile: &Profile,
        name: &str,
        label: String,
        settings: &McpServerConfig,
        masker: &Arc<Masker>,
        pool: &Arc<Pool>,
    ) -> Self {
        Self {
            // The digest keeps `db` and `DB` apart where the file system does not.
            cache: profile.cache_dir().join("mcp").join(format!("{label}-{:.8}", digest(name))),
            tokens: Tokens::new(profile, name),
            name: name.to_owned(),
            label,
            settings: settings.clone(),
            masker: masker.clone(),
            pool: pool.clone(),
        }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.settings.timeout.min(LONGEST_SECONDS))
    }

    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.settings.connect_timeout.min(LONGEST_SECONDS))
    }

    /// Masks the profile's secrets and this server's tokens, which may be newer than the profile's masker.
    pub fn mask(&self, text: &str) -> String {
        self.masker.mask(&self.tokens.masker().mask(text)).into_owned()
    }

    pub fn recall(&self) -> Knowledge {
        Knowledge::load(&self.cache, &self.fingerprint()).unwrap_or_default()
    }

    pub fn remember(&self, knowledge: &Knowledge) {
        // Without the file the server is only asked again.
        drop(knowledge.save(&self.cache, &self.fingerprint()));
    }

    fn fingerprint(&self) -> String {
        digest(&serde_json::json!([env!("CARGO_PKG_VERSION"), self.settings]).to_string())
    }
}
