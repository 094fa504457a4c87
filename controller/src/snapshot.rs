use std::sync::{Arc, OnceLock};

use posel_config::{Config, Loaded, Profile};
use posel_guard::Masker;
use posel_inventory::Inventory;
use posel_mcp::Servers;

use crate::{RequestError, guard};

/// The profile's files as they were at one moment. A session keeps the one that it began with.
pub struct Snapshot {
    pub loaded: Loaded,
    pub masker: Arc<Masker>,
    pub mcp: Servers,
    /// Read on first use: a broken inventory must not stop `posel sessions list`.
    inventory: OnceLock<Inventory>,
}

impl Snapshot {
    /// Those of the `earlier` MCP servers whose settings are the same go on running.
    pub fn load(profile: &Profile, earlier: &Servers) -> Result<Self, RequestError> {
        let loaded = Config::load(profile)?;
        let masker = Arc::new(guard::masker(profile, &loaded));
        let mcp = earlier.reconfigured(profile, &loaded.config, &masker);
        Ok(Self { masker, mcp, loaded, inventory: OnceLock::new() })
    }

    pub fn config(&self) -> &Config {
        &self.loaded.config
    }

    pub fn is_stale(&self) -> bool {
        self.loaded.changed() || self.inventory.get().is_some_and(Inventory::changed)
    }

    /// The profile's inventory, or the one that `sources` name in its place.
    pub fn inventory(&self, sources: &[String]) -> Result<Inventory, RequestError> {
        if !sources.is_empty() {
            return Ok(Inventory::load(self.config(), sources)?);
        }
        if let Some(inventory) = self.inventory.get() {
            return Ok(inventory.clone());
        }
        let inventory = Inventory::load(self.config(), &[])?;
        Ok(self.inventory.get_or_init(|| inventory).clone())
    }
}
