use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Once loaded, it has exactly one of `command` and `url`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct McpServerConfig {
    pub enabled: bool,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: IndexMap<String, String>,
    #[serde(alias = "type")]
    pub transport: Option<McpTransport>,
    pub auth: Option<McpAuth>,
    pub oauth: McpOauthConfig,
    /// Seconds for one call.
    pub timeout: u64,
    pub connect_timeout: u64,
    pub supports_parallel_tool_calls: bool,
    pub tools: McpToolsConfig,
    pub verify: Option<McpVerifyConfig>,
}

impl Default for McpServerConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            command: None,
            args: Vec::new(),
            env: IndexMap::new(),
            cwd: None,
            url: None,
            headers: IndexMap::new(),
            transport: None,
            auth: None,
            oauth: McpOauthConfig::default(),
            timeout: 300,
            connect_timeout: 60,
            supports_parallel_tool_calls: false,
            tools: McpToolsConfig::default(),
            verify: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpTransport {
    Stdio,
    #[serde(alias = "streamable_http", alias = "streamable-http")]
    Http,
    Sse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpAuth {
    Oauth,
    #[serde(alias = "none")]
    Header,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct McpOauthConfig {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_name: Option<String>,
    /// Separated by spaces.
    pub scope: Option<String>,
    pub redirect_port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct McpToolsConfig {
    /// When given, only these, and `exclude` is not read.
    pub include: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub resources: bool,
}

impl Default for McpToolsConfig {
    fn default() -> Self {
        Self { include: None, exclude: Vec::new(), resources: true }
    }
}

/// A known question with a known answer, asked on every connection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpVerifyConfig {
    pub tool: String,
    #[serde(default)]
    pub arguments: serde_json::Map<String, serde_json::Value>,
    pub expect: String,
}
