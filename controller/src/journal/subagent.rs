//! What journals say of sub-agents. Each has a journal of its own; its parent's has only its start and its end.

use std::collections::BTreeMap;

use posel_model::Usage;
use serde::{Deserialize, Serialize};

use super::{Ending, is_default};

/// A session's place in a tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lineage {
    pub session: String,
    /// Its target or its number, after the names of the sub-agents above it.
    pub name: String,
    /// 1 for a sub-agent of the root.
    pub depth: usize,
}

impl Lineage {
    /// Between the parts of a name. No target's name has a space.
    pub const SEPARATOR: &str = " > ";
}

/// The part of a setup that only a sub-agent has.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subagent {
    pub lineage: Lineage,
    /// Replaces `delegation.model`.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<u64>,
    /// Where its parent stood on each target, which is where it starts. They hold references already.
    #[serde(skip_serializing_if = "is_default")]
    pub directories: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChildEnd {
    pub call: u64,
    /// Its place among the children of the call.
    pub index: usize,
    pub child: Lineage,
    pub ending: Ending,
    /// With that of its own sub-agents.
    pub usage: Usage,
    pub facts: ChildFacts,
}

/// What Posel saw for itself, whatever the summary says.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChildFacts {
    pub model: String,
    pub replies: usize,
    pub duration_ms: u64,
    /// Its checks ran, and passed.
    pub verified: bool,
    /// Its last call on some target did not reach it, or has an unknown outcome.
    pub lost_contact: bool,
    pub running_jobs: usize,
}
