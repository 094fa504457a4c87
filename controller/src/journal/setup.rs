use serde::{Deserialize, Serialize};

use super::{Grant, Subagent, is_default};

/// What a session was started with.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub kind: Kind,
    pub title: String,
    pub user: String,
    pub grant: Grant,
    /// The host name of the machine that is this session's `local`.
    pub machine: String,
    /// Where `local` starts.
    pub directory: String,
    /// Replaces the profile's inventory.
    #[serde(skip_serializing_if = "is_default")]
    pub inventory: Vec<String>,
    /// The names that `--on` selected: the default, and the limit.
    #[serde(skip_serializing_if = "is_default")]
    pub scope: Option<Vec<String>>,
    /// Replaces the profile's allow list.
    #[serde(skip_serializing_if = "is_default")]
    pub toolsets: Option<Vec<String>>,
    /// Further allow lists. A tool must be in each.
    #[serde(skip_serializing_if = "is_default")]
    pub toolset_limits: Vec<Vec<String>>,
    /// Off, whatever the lists say.
    #[serde(skip_serializing_if = "is_default")]
    pub withheld_toolsets: Vec<String>,
    /// Replaces the profile's model.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The model that this run of the session began with.
    #[serde(skip_serializing_if = "is_default")]
    pub model_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<String>,
    pub yes: bool,
    pub read_only: bool,
    /// Questions wait for somebody to come.
    pub detached: bool,
    /// The client that began this run can answer them.
    #[serde(skip_serializing_if = "is_default")]
    pub attended: bool,
    /// Names that client's request, if it had a key.
    #[serde(skip_serializing_if = "is_default")]
    pub request: String,
    /// This run is a turn of a chat.
    #[serde(skip_serializing_if = "is_default")]
    pub in_chat: bool,
    /// This run only summarises the history.
    #[serde(skip_serializing_if = "is_default")]
    pub only_compacts: bool,
    /// The span that this run is part of, on whichever controller it goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<posel_telemetry::TraceParent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<Subagent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled: Option<Scheduled>,
}

/// The part of a setup that only a scheduled job's run has.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scheduled {
    /// An agent wrote the job and no person has read it, so its command and checks are judged as an agent's.
    pub unreviewed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Agent,
    Exec,
    Cp,
    Tool,
    /// Its agent runs elsewhere, such as in an MCP host.
    Hosted,
}

impl Kind {
    /// Whether a model chooses its calls, Posel's or another program's.
    pub fn has_agent(self) -> bool {
        matches!(self, Self::Agent | Self::Hosted)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Exec => "exec",
            Self::Cp => "cp",
            Self::Tool => "tool",
            Self::Hosted => "hosted",
        }
    }
}
