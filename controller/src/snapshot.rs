use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use indexmap::IndexSet;
use parking_lot::Mutex;
use posel_config::{Config, Loaded, Profile};
use posel_guard::Masker;
use posel_inventory::Inventory;
use posel_mcp::Servers;
use posel_model::Model;

use crate::{RequestError, database::SharedKeys, guard, journal::Setup, tools::excerpt};

const TITLE_BYTES: usize = 200;
/// Callers choose the names, so there could be any number.
const MOST_MODELS: usize = 64;

/// The session's model and, for a sub-agent, its own.
type ModelChoice = (Option<String>, Option<Option<String>>);

/// The profile's files as they were at one moment. A session keeps the one that it began with.
pub struct Snapshot {
    pub loaded: Loaded,
    pub masker: Arc<Masker>,
    pub mcp: Servers,
    /// Read on first use: a broken inventory must not stop `posel sessions list`.
    inventory: OnceLock<Inventory>,
    /// Shared by sessions, with their connections.
    models: Mutex<HashMap<ModelChoice, Arc<Model>>>,
}

impl Snapshot {
    /// Those of the `earlier` MCP servers whose settings are the same go on running.
    pub fn load(profile: &Profile, earlier: &Servers, shared: Option<&SharedKeys>) -> Result<Self, RequestError> {
        let loaded = Config::load(profile)?;
        let masker = Arc::new(match shared {
            Some(keys) => keys.equip(guard::masker(profile, &loaded)),
            None => guard::masker(profile, &loaded),
        });
        let for_telemetry = masker.clone();
        posel_telemetry::mask_with(move |text| for_telemetry.mask(text).into_owned());
        let mcp = earlier.reconfigured(profile, &loaded.config, &masker);
        Ok(Self { masker, mcp, loaded, inventory: OnceLock::new(), models: Mutex::default() })
    }

    pub fn config(&self) -> &Config {
        &self.loaded.config
    }

    /// What no command inherits, from the controller or from its caller.
    pub fn withheld_variables(&self, shared: Option<&SharedKeys>) -> Vec<String> {
        let mut names = guard::withheld_variables(&self.loaded);
        names.extend(shared.map(|_| "PGPASSWORD".to_owned()));
        names
    }

    /// What a session that was asked for this is called.
    pub fn title(&self, request: &str) -> String {
        excerpt::start(&self.masker.mask(request), TITLE_BYTES)
    }

    pub fn model(&self, setup: &Setup) -> Result<Arc<Model>, RequestError> {
        let choice = (setup.model.clone(), setup.subagent.as_ref().map(|subagent| subagent.model.clone()));
        let mut models = self.models.lock();
        if let Some(model) = models.get(&choice) {
            return Ok(model.clone());
        }
        let variables = |name: &str| self.loaded.variables.get(name);
        let model = match &choice {
            (main, None) => Model::from_config(self.config(), main.as_deref(), variables),
            (main, Some(own)) => {
                let (mut config, mut entry) = (self.config().clone(), self.config().delegation.model_config());
                config.agent.reasoning_effort =
                    config.delegation.reasoning_effort.take().or(config.agent.reasoning_effort);
                entry.default = own.clone().or(entry.default);
                Model::auxiliary(&config, main.as_deref(), &entry, variables)
            }
        };
        let model = Arc::new(model.map_err(|error| RequestError::Configuration(error.to_string()))?);
        if models.len() >= MOST_MODELS {
            models.clear();
        }
        models.insert(choice, model.clone());
        Ok(model)
    }

    pub fn is_stale(&self) -> bool {
        self.loaded.changed() || self.inventory.get().is_some_and(Inventory::changed)
    }

    /// The profile's inventory, or the one that `sources` name in its place.
    pub fn inventory(&self, sources: &[String]) -> Result<Inventory, RequestError> {
        if !sources.is_empty() {
            return self.load_inventory(sources);
        }
        if let Some(inventory) = self.inventory.get() {
            return Ok(inventory.clone());
        }
        let inventory = self.load_inventory(&[])?;
        Ok(self.inventory.get_or_init(|| inventory).clone())
    }

    fn load_inventory(&self, sources: &[String]) -> Result<Inventory, RequestError> {
        let inventory = Inventory::load(self.config(), sources)?;
        let passwords: IndexSet<_> = inventory.passwords().collect();
        let named = (1..).zip(passwords).map(|(number, value)| (format!("SSH_PASSWORD_{number}"), value.to_owned()));
        self.masker.learn(named);
        Ok(inventory)
    }
}
