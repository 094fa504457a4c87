//! Targets, Ansible inventories and selectors.

mod target;

use std::{collections::BTreeMap, sync::Arc};

use posel_config::{Config, ConfigError};

pub use self::target::{LOCAL, Origin, Target};

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct SelectError(String);

#[derive(Debug, Clone)]
pub struct Inventory(Arc<Target>);

impl Inventory {
    pub fn load(config: &Config, _override_sources: &[String]) -> Result<Self, ConfigError> {
        Ok(Self(Arc::new(Target::new(LOCAL, config.terminal.clone(), Origin::Local))))
    }
    pub fn with_joined(&self, _workers: impl IntoIterator<Item = (String, BTreeMap<String, String>)>) -> Self {
        self.clone()
    }
    pub fn select(&self, selector: &str) -> Result<Vec<Arc<Target>>, SelectError> {
        if selector == LOCAL { Ok(vec![self.0.clone()]) } else { Err(SelectError(selector.to_owned())) }
    }
    pub fn list(&self) -> Result<Vec<Arc<Target>>, SelectError> {
        self.select(LOCAL)
    }
    pub fn default_target(&self) -> Arc<Target> {
        self.0.clone()
    }
    pub fn needs_selector(&self) -> bool {
        false
    }
    pub fn changed(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Match {
    Yes,
    No,
    Unknown,
}

impl Match {
    pub fn certainly(self) -> bool {
        self == Self::Yes
    }
    pub fn possibly(self) -> bool {
        self != Self::No
    }
}

pub fn matches(_selector: &str, _target: &Target) -> Match {
    Match::Unknown
}

pub fn fold_names(names: &[&str]) -> String {
    names.join(",")
}
