//! What a name in a list of toolsets stands for. The names are Hermes's.

use std::collections::{BTreeMap, BTreeSet};

use posel_config::{Config, suggestion};

use crate::tools::builtins;

/// Its tools serve the others, so they come with any allow list.
pub const CORE: &str = "core";
/// An MCP server's set is its name after this, so that it can never hide a built-in one.
const MCP_PREFIX: &str = "mcp-";
/// In an allow list, it leaves out every MCP server.
pub const NO_MCP: &str = "no_mcp";

const PLAIN: &str = "terminal file web browser vision image_gen tts todo clarify memory session_search cronjob \
                     code_execution delegation core";
const COMPOSITES: [(&str, &str); 3] = [
    ("debugging", "terminal web file"),
    ("safe", "web vision image_gen"),
    ("coding", "web terminal file browser vision todo memory session_search clarify code_execution delegation"),
];
/// Hermes has these, and its users' files name them. Here they are empty.
const FOREIGN: &str = "skills skills_list skill_view skill_manage messaging send_message homeassistant moa rl \
                       computer_use kanban video video_gen x_search spotify discord discord_admin yuanbao feishu_doc \
                       feishu_drive context_engine project no_mcp";

/// The sets that each tool belongs to one of: the built-in ones, then those of the MCP servers.
pub fn plain_sets(config: &Config) -> impl Iterator<Item = String> {
    PLAIN.split(' ').map(str::to_owned).chain(config.mcp_servers.keys().map(|server| set_of(server)))
}

pub fn set_of(server: &str) -> String {
    format!("{MCP_PREFIX}{server}")
}

pub fn server_of(set: &str) -> Option<&str> {
    set.strip_prefix(MCP_PREFIX)
}

/// Hermes has a `hermes-PLATFORM` bundle of all its tools for each platform.
pub fn is_everything(name: &str) -> bool {
    name == "all" || name == "*" || name.starts_with("hermes-")
}

/// The plain sets and single tools that a name stands for.
#[derive(Default)]
pub struct Members {
    pub sets: BTreeSet<String>,
    /// Each with its set.
    pub tools: BTreeMap<String, String>,
}

impl Members {
    pub fn contains(&self, set: &str, tool: &str) -> bool {
        self.sets.contains(set) || self.tools.contains_key(tool)
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.sets.is_subset(&self.sets) && other.tools.iter().all(|(tool, set)| self.contains(set, tool))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let has_tool_of = |one: &Self, other: &Self| other.tools.iter().any(|(tool, set)| one.contains(set, tool));
        !self.sets.is_disjoint(&other.sets) || has_tool_of(self, other) || has_tool_of(other, self)
    }

    /// Whether it could hold any of a server's tools, before those are known.
    pub fn may_touch(&self, server: &str) -> bool {
        self.sets.contains(&set_of(server)) || self.tools.keys().any(|tool| posel_mcp::may_own(server, tool))
    }

    pub fn is_empty(&self) -> bool {
        self.sets.is_empty() && self.tools.is_empty()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    /// Removing a server must not break the lists that still name it.
    #[error("`{0}` belongs to no MCP server that is configured")]
    NoServer(String),
    #[error("there is no toolset `{name}`{near}\nThe toolsets are: {valid}")]
    Unknown { name: String, near: String, valid: String },
}

pub struct Names<'a>(pub &'a Config);

impl Names<'_> {
    pub fn members(&self, name: &str) -> Result<Members, NameError> {
        let mut members = Members::default();
        self.add(name, &mut members, &mut BTreeSet::new())?;
        Ok(members)
    }

    /// For the lists of single tools, where `terminal` is the tool and not its set.
    pub fn tool_or_members(&self, name: &str) -> Result<Members, NameError> {
        let alone = |set| Members { tools: [(name.to_owned(), set)].into(), ..Members::default() };
        self.set_of_tool(name).map(alone).map_or_else(|| self.members(name), Ok)
    }

    /// A built-in name wins over a custom set's, and both over a server's bare name.
    fn add(&self, name: &str, members: &mut Members, expanded: &mut BTreeSet<String>) -> Result<(), NameError> {
        let config = self.0;
        if !expanded.insert(name.to_owned()) {
            return Ok(());
        }
        if plain_sets(config).any(|set| set == name) {
            members.sets.insert(name.to_owned());
        } else if let Some((_, sets)) = COMPOSITES.iter().find(|(composite, _)| *composite == name) {
            members.sets.extend(sets.split(' ').map(str::to_owned));
        } else if name == "search" {
            members.tools.insert("web_search".to_owned(), "web".to_owned());
        } else if let Some(parts) = config.custom_toolsets.get(name) {
            for part in parts {
                match self.add(part, members, expanded) {
                    Ok(()) | Err(NameError::NoServer(_)) => {}
                    unknown => return unknown,
                }
            }
        } else if let Some(set) = self.set_of_tool(name) {
            members.tools.insert(name.to_owned(), set);
        } else if config.mcp_servers.contains_key(name) {
            members.sets.insert(set_of(name));
        } else if is_everything(name) {
            members.sets.extend(plain_sets(config));
        } else if name.starts_with(MCP_PREFIX) || name.starts_with("mcp__") {
            return Err(NameError::NoServer(name.to_owned()));
        } else if !FOREIGN.split(' ').any(|foreign| foreign == name) {
            return Err(self.unknown(name));
        }
        Ok(())
    }

    fn set_of_tool(&self, name: &str) -> Option<String> {
        let built_in = builtins().iter().find(|tool| tool.name() == name).map(|tool| tool.toolset().to_owned());
        let server = || self.0.mcp_servers.keys().find(|server| posel_mcp::may_own(server, name));
        built_in.or_else(|| server().map(|server| set_of(server)))
    }

    pub fn unknown(&self, name: &str) -> NameError {
        let composites = COMPOSITES.iter().map(|(name, _)| *name).chain(["search", "all"]).map(str::to_owned);
        let valid: Vec<_> =
            plain_sets(self.0).chain(composites).chain(self.0.custom_toolsets.keys().cloned()).collect();
        let near = suggestion(name, valid.iter().map(String::as_str).chain(builtins().iter().map(|tool| tool.name())));
        NameError::Unknown { name: name.to_owned(), near, valid: valid.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_tool_is_in_a_plain_set() {
        for tool in builtins() {
            assert!(plain_sets(&Config::default()).any(|set| set == tool.toolset()), "{}", tool.name());
        }
    }
}
