use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// A model and the way to it. A plain string stands for `default`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelConfig {
    /// What an entry of `custom_providers` is called.
    pub name: Option<String>,
    /// The model's name.
    pub default: Option<String>,
    /// A built-in provider, a key of `providers`, `custom` or `auto`.
    pub provider: Option<String>,
    /// The API's address, such as `http://localhost:11434/v1`.
    pub base_url: Option<String>,
    /// The key, usually as `${NAME}`.
    pub api_key: Option<String>,
    /// The variable that holds the key.
    pub key_env: Option<String>,
    /// The wire protocol, such as `chat_completions` or `anthropic_messages`.
    pub api_mode: Option<String>,
    /// The model's window in tokens, in place of what its name implies.
    pub context_length: Option<u64>,
    /// The most tokens in one reply.
    pub max_tokens: Option<u64>,
    /// Seconds for a whole request.
    pub request_timeout_seconds: Option<f64>,
    /// Seconds that a stream may stay silent.
    pub stale_timeout_seconds: Option<f64>,
    /// Headers added to every request.
    pub extra_headers: IndexMap<String, String>,
    /// Fields added to every request.
    pub extra_body: serde_json::Map<String, serde_json::Value>,
}

/// Models for side tasks. What is left out, or `provider: auto`, means the main model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuxiliaryConfig {
    pub compression: ModelConfig,
    pub vision: ModelConfig,
}
