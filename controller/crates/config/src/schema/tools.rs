use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Switch;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlatformToolsets {
    /// The same as `toolsets`, and wins over it.
    pub cli: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolsConfig {
    /// Single tools that are on although their toolset is not.
    pub enabled: Vec<String>,
    /// Single tools that are off.
    pub disabled: Vec<String>,
    pub tool_search: ToolSearchConfig,
}

/// A plain `on`, `off` or `auto` stands for `enabled`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolSearchConfig {
    /// Whether tools are found by search, and not all sent to the model.
    pub enabled: Switch,
    /// With `auto`, search starts above this many tools.
    pub threshold: usize,
    /// Whether an embedding model ranks too.
    pub semantic: bool,
    /// A folder that holds the embedding model, in place of a download.
    pub model_dir: Option<PathBuf>,
    /// Tools that one search gives.
    pub search_default_limit: usize,
    /// The most that the model may ask for.
    pub max_search_limit: usize,
}

impl Default for ToolSearchConfig {
    fn default() -> Self {
        Self {
            enabled: Switch::Auto,
            threshold: 30,
            semantic: true,
            model_dir: None,
            search_default_limit: 5,
            max_search_limit: 20,
        }
    }
}
