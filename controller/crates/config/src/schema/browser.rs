use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BrowserConfig {
    /// Chromium or Chrome, in place of the one on `PATH`.
    pub executable_path: Option<PathBuf>,
    /// A running browser's DevTools address, in place of starting one.
    pub cdp_url: Option<String>,
    /// Seconds that a page has to answer.
    pub command_timeout: u64,
}

impl Default for BrowserConfig {
    fn default() -> Self {
        Self { executable_path: None, cdp_url: None, command_timeout: 30 }
    }
}
