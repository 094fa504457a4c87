use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use posel_config::TargetConfig;
use serde::{Deserialize, Serialize};

/// The name of the controller's own machine.
pub const LOCAL: &str = "local";
/// The name of the `terminal` section's target, when that is not `local`.
pub const TERMINAL: &str = "terminal";
/// Among the opaque labels: a vaulted file may hold any label.
pub(crate) const ANY_LABEL: &str = "*";

/// A machine that commands can be sent to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub settings: Arc<TargetConfig>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Every Ansible group that holds it, directly or through children.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<String>,
    pub origin: Origin,
    /// Why it must not be connected to: its inventory asks for something that cannot be honoured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Labels whose values are vaulted or templated, and so not known.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub opaque_labels: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Local,
    /// The `terminal` section, when it names another machine than the controller's.
    Terminal,
    /// `targets`, or an Ansible inventory.
    Inventory,
    SshAlias,
    /// An `ssh://` or `docker://` address.
    AdHoc,
    Joined,
}

impl Target {
    /// Its labels and groups, a long one counting as several.
    pub(crate) fn weight(&self) -> usize {
        let labels = self.labels.iter().map(|(name, value)| name.len() + value.len());
        let names = self.groups.iter().chain(&self.opaque_labels).map(String::len);
        labels.chain(names).map(|bytes| 1 + bytes / 64).sum()
    }

    pub fn new(name: impl Into<String>, settings: impl Into<Arc<TargetConfig>>, origin: Origin) -> Self {
        let settings = settings.into();
        Self {
            name: name.into(),
            labels: settings.labels.clone(),
            settings,
            groups: BTreeSet::new(),
            origin,
            refusal: None,
            opaque_labels: BTreeSet::new(),
        }
    }

    pub(crate) fn is_opaque(&self, label: &str) -> bool {
        self.opaque_labels.contains(label) || self.opaque_labels.contains(ANY_LABEL)
    }
}
