use serde::{Deserialize, Serialize};

use super::ModelConfig;

/// Sub-agents. What is left out of the first five keys is the main model's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DelegationConfig {
    /// The model's name.
    pub model: Option<String>,
    /// As `model.provider`.
    pub provider: Option<String>,
    /// As `model.base_url`.
    pub base_url: Option<String>,
    /// As `model.api_key`.
    pub api_key: Option<String>,
    /// As `model.api_mode`.
    pub api_mode: Option<String>,
    /// In place of `agent.reasoning_effort`.
    pub reasoning_effort: Option<String>,
    /// Model requests of one sub-agent.
    pub max_iterations: u32,
    /// At each depth of one tree. The rest queue.
    pub max_concurrent_children: usize,
    /// At 1, sub-agents cannot delegate.
    pub max_spawn_depth: usize,
    /// Whether sub-agents may delegate, as far as the depth allows.
    pub orchestrator_enabled: bool,
    /// How long one sub-agent may run. Zero means no limit.
    pub child_timeout_seconds: u64,
    /// Of one summary, as its parent first reads it. Zero means no limit of its own.
    pub max_summary_chars: usize,
    /// What all of a session's sub-agents may use for one message of the operator. Zero means no limit.
    pub max_tree_tokens: u64,
}

impl Default for DelegationConfig {
    fn default() -> Self {
        Self {
            model: None,
            provider: None,
            base_url: None,
            api_key: None,
            api_mode: None,
            reasoning_effort: None,
            max_iterations: 50,
            max_concurrent_children: 32,
            max_spawn_depth: 1,
            orchestrator_enabled: true,
            child_timeout_seconds: 0,
            max_summary_chars: 24_000,
            max_tree_tokens: 20_000_000,
        }
    }
}

impl DelegationConfig {
    pub fn model_config(&self) -> ModelConfig {
        let Self { model, provider, base_url, api_key, api_mode, .. } = self.clone();
        ModelConfig { default: model, provider, base_url, api_key, api_mode, ..ModelConfig::default() }
    }
}

/// The limits of one script on one target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeExecutionConfig {
    /// In seconds.
    pub timeout: u64,
    /// Calls that the script may make.
    pub max_tool_calls: usize,
}

impl Default for CodeExecutionConfig {
    fn default() -> Self {
        Self { timeout: 300, max_tool_calls: 50 }
    }
}
