use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CronConfig {
    /// Fetched for as long as `posel serve` is looking after the schedules, so that a monitor can miss it.
    pub heartbeat_url: Option<String>,
    /// How often it is fetched.
    pub heartbeat_seconds: u64,
}

impl Default for CronConfig {
    fn default() -> Self {
        Self { heartbeat_url: None, heartbeat_seconds: 60 }
    }
}
