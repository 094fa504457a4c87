use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Output, is_default};

/// How a call ended on one target.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub target: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<i32>,
    pub duration_ms: u64,
    /// It does not name the target, so that equal failures fold.
    #[serde(skip_serializing_if = "is_default")]
    pub error: String,
    /// What else the reader must know, such as that a container was made anew.
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
    /// For a file operation, its result as a JSON object.
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub stdout: Output,
    #[serde(skip_serializing_if = "Output::is_empty")]
    pub stderr: Output,
    /// Lossless output was dropped, or not confirmed.
    #[serde(skip_serializing_if = "is_default")]
    pub undelivered: bool,
    /// The job that goes on there.
    #[serde(skip_serializing_if = "is_default")]
    pub job: Option<String>,
    /// That job's first process.
    #[serde(skip_serializing_if = "is_default")]
    pub pid: Option<u32>,
    /// The agent's new state there, if it changed.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<ShellState>,
}

impl Report {
    pub fn new(target: &str, outcome: Outcome, error: impl ToString) -> Self {
        Self { target: target.to_owned(), outcome, error: error.to_string(), ..Self::default() }
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Failed,
    TimedOut,
    Cancelled,
    /// It did not start.
    Unreachable,
    /// It may have started.
    #[default]
    Unknown,
    Skipped,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Unreachable => "unreachable",
            Self::Unknown => "unknown",
            Self::Skipped => "skipped",
        }
    }
}

/// An agent's directory on a target, and how its variables differ from the base environment there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShellState {
    pub directory: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exported: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub unset: Vec<String>,
}
