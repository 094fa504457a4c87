use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentConfig {
    /// Model requests in one run.
    pub max_turns: u32,
    /// Retries of a failed model request.
    pub api_max_retries: u32,
    /// The deny list. It wins over `toolsets`.
    pub disabled_toolsets: Vec<String>,
    /// How often a failed `--verify` goes back to the agent.
    pub verify_attempts: u32,
    /// A run stops when the same call has failed in the same way this many times in a row.
    pub max_repeated_failures: u32,
    /// Seconds that `clarify` waits for an attached operator. Zero means for ever.
    pub clarify_timeout: u64,
    /// Passed to the model, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// Added to the system prompt.
    pub system_prompt: Option<String>,
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            max_turns: 90,
            api_max_retries: 3,
            disabled_toolsets: Vec::new(),
            verify_attempts: 3,
            max_repeated_failures: 5,
            clarify_timeout: 3600,
            reasoning_effort: None,
            system_prompt: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CompressionConfig {
    /// Whether a long history is compacted.
    pub enabled: bool,
    /// The share of the context window at which compaction starts.
    pub threshold: f64,
    /// The share of that which is kept as it is.
    pub target_ratio: f64,
    /// The operator's first messages, which are kept as far as they fit.
    pub protect_first_n: usize,
    /// The latest messages, which are kept as far as they fit.
    pub protect_last_n: usize,
}

impl Default for CompressionConfig {
    fn default() -> Self {
        Self { enabled: true, threshold: 0.5, target_ratio: 0.2, protect_first_n: 3, protect_last_n: 20 }
    }
}

/// How much of one result the model reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolOutputConfig {
    /// In all.
    pub max_bytes: usize,
    /// Of a file.
    pub max_lines: usize,
    /// Characters in one of those lines.
    pub max_line_length: usize,
}

impl Default for ToolOutputConfig {
    fn default() -> Self {
        Self { max_bytes: 50_000, max_lines: 2_000, max_line_length: 2_000 }
    }
}
