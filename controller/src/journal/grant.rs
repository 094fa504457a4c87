use serde::{Deserialize, Serialize};

use super::is_default;

/// What somebody may do. A session keeps its starter's, and so does all that it starts in turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub role: Role,
    /// A selector of the only targets.
    #[serde(skip_serializing_if = "is_default")]
    pub on: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub toolsets: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_user: Option<String>,
    /// Globs of the only commands, if there are any.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub deny: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub no_yes: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub no_self_approval: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub local: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub ad_hoc: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub all_sessions: bool,
    /// When its token was made, which tells that from a later one of the same name. The profile's owner has none.
    #[serde(skip_serializing_if = "is_default")]
    pub issued_ms: Option<i64>,
}

/// Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Viewer,
    Operator,
    Admin,
}

impl Grant {
    pub fn admin() -> Self {
        Self { role: Role::Admin, ..Self::default() }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// Whether other people's sessions, jobs and audit records are open.
    pub fn sees_all(&self) -> bool {
        self.role != Role::Operator || self.all_sessions
    }
}
