use serde::{Deserialize, Serialize};

use super::{BlocklistConfig, PrivateUrls};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApprovalsConfig {
    /// `off` asks nothing, and denials still apply.
    pub mode: ApprovalMode,
    /// Seconds that a question waits for an attached operator. Silence is a no.
    pub timeout: u64,
    /// Globs of commands that never run.
    pub deny: Vec<String>,
    pub rules: Vec<RuleConfig>,
}

impl Default for ApprovalsConfig {
    fn default() -> Self {
        Self { mode: ApprovalMode::Manual, timeout: 300, deny: Vec::new(), rules: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    /// Hermes's `smart` lets a model approve. Here a person does.
    #[default]
    #[serde(alias = "smart")]
    Manual,
    /// Nothing asks. Denials still apply.
    Off,
}

/// Applies to a call that fits all the conditions given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuleConfig {
    /// What happens to the call. It must be given.
    pub action: RuleAction,
    /// A glob of tool names.
    pub tool: Option<String>,
    /// A glob of commands.
    pub command: Option<String>,
    /// A selector.
    pub on: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleAction {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecurityConfig {
    /// Whether what looks like a credential is masked too. Known secrets always are.
    pub redact_secrets: bool,
    /// Which private addresses the web tools and the browser may reach.
    pub allow_private_urls: PrivateUrls,
    pub website_blocklist: BlocklistConfig,
}

impl Default for SecurityConfig {
    fn default() -> Self {
        Self {
            redact_secrets: true,
            allow_private_urls: PrivateUrls::All(false),
            website_blocklist: BlocklistConfig::default(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretConfig {
    /// A selector: the only targets that get the secret.
    pub on: Option<String>,
    /// The only web sites into which the browser types it, such as `https://grafana.example.com`.
    pub sites: Vec<String>,
}
