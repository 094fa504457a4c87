use serde::{Deserialize, Serialize};

/// The two notebooks that each user has: `memory`, about machines and work, and `user`, about the person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryConfig {
    /// Whether the agent has `memory`.
    pub memory_enabled: bool,
    /// Whether it has `user`.
    pub user_profile_enabled: bool,
    /// The size of `memory`, in characters.
    pub memory_char_limit: usize,
    /// The size of `user`, in characters.
    pub user_char_limit: usize,
    /// An agent needs approval to change them.
    pub write_approval: bool,
}

impl Default for MemoryConfig {
    fn default() -> Self {
        Self {
            memory_enabled: true,
            user_profile_enabled: true,
            memory_char_limit: 2_200,
            user_char_limit: 1_375,
            write_approval: false,
        }
    }
}
