use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Once loaded, it has exactly one of `command` and `url`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct McpServerConfig {
    /// Whether the server is used.
    pub enabled: bool,
    /// The program of a stdio server.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables.
    pub env: IndexMap<String, String>,
    /// Its directory.
    pub cwd: Option<PathBuf>,
    /// The address of an HTTP server.
    pub url: Option<String>,
    /// Sent with each request to it.
    pub headers: IndexMap<String, String>,
    /// Follows from `command` or `url`. `sse` is refused.
    #[serde(alias = "type")]
    pub transport: Option<McpTransport>,
    /// `oauth` logs in through `posel mcp login`.
    pub auth: Option<McpAuth>,
    pub oauth: McpOauthConfig,
    /// Seconds for one call.
    pub timeout: u64,
    /// Seconds to start or connect.
    pub connect_timeout: u64,
    /// Whether several of its calls may run at once.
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
    /// A client that is registered already.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The name under which a new client is registered.
    pub client_name: Option<String>,
    /// Separated by spaces.
    pub scope: Option<String>,
    /// The loopback port to which the browser comes back.
    pub redirect_port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct McpToolsConfig {
    /// When given, only these, and `exclude` is not read.
    pub include: Option<Vec<String>>,
    /// Tools to leave out.
    pub exclude: Vec<String>,
    /// Whether the server's resources are offered.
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
    /// The tool to call.
    pub tool: String,
    /// Its arguments.
    #[serde(default)]
    pub arguments: serde_json::Map<String, serde_json::Value>,
    /// Text that its answer must contain.
    pub expect: String,
}
