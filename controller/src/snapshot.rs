use std::sync::{Arc, OnceLock};

use posel_config::{Config, Loaded, Profile};
use posel_guard::Masker;
use posel_inventory::Inventory;

use crate::{RequestError, guard};

/// The profile's files as they were at one moment. A session keeps the one that it began with.
pub struct Snapshot {
    pub loaded: Loaded,
    pub masker: Arc<Masker>,
    /// Read on first use: a broken inventory must not stop `posel sessions list`.
    inventory: OnceLock<Inventory>,
}

impl Snapshot {
    pub fn load(profile: &Profile) -> Result<Self, RequestError> {
        let loaded = Config::load(profile)?;
        Ok(Self { masker: Arc::new(guard::masker(&loaded)), loaded, inventory: OnceLock::new() })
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
