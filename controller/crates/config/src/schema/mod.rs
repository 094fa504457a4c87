//! The keys of `config.yaml`, their types and their defaults. Names are Hermes's wherever it has one.

mod addresses;
mod agent;
mod browser;
mod cron;
mod delegation;
mod mcp;
mod media;
mod memory;
mod model;
mod safety;
mod sandbox;
mod target;
mod tools;
mod web;

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use self::{
    addresses::*, agent::*, browser::*, cron::*, delegation::*, mcp::*, media::*, memory::*, model::*, safety::*,
    sandbox::*, target::*, tools::*, web::*,
};

/// The whole file. Once loaded, its paths on the controller are absolute and its variables are expanded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// The agent's model.
    pub model: ModelConfig,
    /// Named endpoints, for `model.provider`.
    pub providers: IndexMap<String, ModelConfig>,
    /// The same as a list, each with a `name`.
    pub custom_providers: Vec<ModelConfig>,
    /// Tried in order when the main model fails.
    pub fallback_providers: Vec<ModelConfig>,
    pub auxiliary: AuxiliaryConfig,
    pub agent: AgentConfig,
    pub compression: CompressionConfig,
    pub tool_output: ToolOutputConfig,
    pub delegation: DelegationConfig,
    pub code_execution: CodeExecutionConfig,
    /// The target that is used without `--on`.
    pub terminal: TargetConfig,
    /// Whether the file names `terminal.backend`.
    #[serde(skip)]
    pub terminal_is_explicit: bool,
    /// A key is a name, or a range of names such as `web[01-20]`. Here `backend` defaults to `ssh`.
    pub targets: IndexMap<String, TargetConfig>,
    /// Ansible inventories: files, directories or `a,b,` lists.
    pub inventory: Vec<String>,
    /// As `ssh -F`.
    pub ssh_config: Option<PathBuf>,
    pub fleet: FleetConfig,
    /// How many sessions a controller runs before it refuses a new one. Without it, or with 0, it is 10,000.
    pub max_concurrent_sessions: Option<usize>,
    /// The allow list of toolsets. Without it, the default ones are on.
    pub toolsets: Option<Vec<String>>,
    pub platform_toolsets: PlatformToolsets,
    /// A name for a list of tools and toolsets.
    pub custom_toolsets: IndexMap<String, Vec<String>>,
    pub tools: ToolsConfig,
    pub mcp_servers: IndexMap<String, McpServerConfig>,
    pub web: WebConfig,
    pub image_gen: ImageGenConfig,
    pub tts: TtsConfig,
    pub browser: BrowserConfig,
    pub memory: MemoryConfig,
    pub cron: CronConfig,
    /// The zone of new schedules, such as `Europe/Prague`, in place of the controller's.
    pub timezone: Option<String>,
    pub approvals: ApprovalsConfig,
    /// Commands that were approved for always.
    pub command_allowlist: Vec<String>,
    pub security: SecurityConfig,
    pub secrets: IndexMap<String, SecretConfig>,
}

impl Config {
    /// The allow list, or `None` for the default toolsets. As in Hermes, `platform_toolsets.cli` wins.
    pub fn allowed_toolsets(&self) -> Option<&[String]> {
        self.platform_toolsets.cli.as_deref().or(self.toolsets.as_deref())
    }

    pub fn max_sessions(&self) -> usize {
        self.max_concurrent_sessions.filter(|most| *most > 0).unwrap_or(10_000)
    }

    /// The zone of new schedules, if it is not to be the controller's.
    pub fn timezone(&self) -> Option<&str> {
        self.timezone.as_deref().filter(|zone| !zone.is_empty())
    }

    /// Every model section, with its path in the file.
    pub(crate) fn models(&self) -> Vec<(Vec<String>, &ModelConfig)> {
        let path = |keys: &[&str]| keys.iter().map(|key| (*key).to_owned()).collect();
        let mut models = vec![(path(&["model"]), &self.model)];
        models.push((path(&["auxiliary", "compression"]), &self.auxiliary.compression));
        models.push((path(&["auxiliary", "vision"]), &self.auxiliary.vision));
        models.extend(self.providers.iter().map(|(name, model)| (path(&["providers", name]), model)));
        for (key, list) in
            [("custom_providers", &self.custom_providers), ("fallback_providers", &self.fallback_providers)]
        {
            models.extend(list.iter().enumerate().map(|(index, model)| (path(&[key, &index.to_string()]), model)));
        }
        models
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FleetConfig {
    /// How many targets a fan-out works on at once. At least 1.
    pub parallel: usize,
}

impl Default for FleetConfig {
    fn default() -> Self {
        Self { parallel: 128 }
    }
}

/// A switch that can also be left to Posel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    #[default]
    Auto,
    On,
    Off,
}
