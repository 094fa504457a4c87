//! The one rule: a tool is on if the allow list has it, no deny list does, and every limit covers it.

use std::{collections::BTreeMap, fmt};

use posel_config::{Config, McpToolsConfig};

use super::names::{CORE, Members, NO_MCP, NameError, Names, is_everything, server_of, set_of};
use crate::{RequestError, journal::Grant, tools::Definition};

/// What a caller adds to the profile's lists.
#[derive(Clone, Default)]
pub struct Choice {
    /// Replaces the profile's allow list.
    pub allowed: Option<Vec<String>>,
    /// Each narrows the result further, and nothing widens it again. The text says whose limit it is.
    pub limits: Vec<(&'static str, Vec<String>)>,
    /// Denied besides, without a warning.
    pub withheld: Vec<String>,
}

impl Choice {
    pub fn new(allowed: Option<Vec<String>>, grant: &Grant) -> Self {
        let limits = grant.toolsets.iter().map(|names| ("this token's", names.clone())).collect();
        Self { allowed, limits, withheld: Vec::new() }
    }
}

pub struct Policy {
    allowed: Option<Vec<Entry>>,
    denied: Vec<Entry>,
    limits: Vec<(&'static str, Vec<Members>)>,
    withheld: Vec<Members>,
    /// The MCP servers that are configured and enabled, and which of their tools each lets in.
    servers: BTreeMap<String, McpToolsConfig>,
    pub warnings: Vec<String>,
}

/// A name, and the list that it is in.
pub struct Entry {
    name: String,
    list: &'static str,
    members: Members,
}

/// Why a tool is on or off.
pub enum Verdict<'a> {
    Default,
    Core,
    Allowed(&'a Entry),
    NotAllowed,
    Denied(&'a Entry),
    OutsideLimit(&'static str),
    Withheld,
    ServerOff,
}

impl Verdict<'_> {
    pub fn is_on(&self) -> bool {
        matches!(self, Self::Default | Self::Core | Self::Allowed(_))
    }
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => write!(out, "on by default"),
            Self::Core => write!(out, "it serves the other tools"),
            Self::Allowed(Entry { name, list, .. }) => write!(out, "allowed by `{name}` in {list}"),
            Self::NotAllowed => write!(out, "not in the allow list"),
            Self::Denied(Entry { name, list, .. }) => write!(out, "denied by `{name}` in {list}"),
            Self::OutsideLimit(whose) => write!(out, "not in {whose} toolsets"),
            Self::Withheld => write!(out, "not for sub-agents or scheduled runs, or past the depth limit"),
            Self::ServerOff => write!(out, "its MCP server is not enabled"),
        }
    }
}

impl Policy {
    pub fn new(config: &Config, choice: &Choice) -> Result<Self, RequestError> {
        let names = Names(config);
        let mut warnings = Vec::new();
        let mut read = |list: &'static str, items: &[String]| {
            let mut entries = Vec::new();
            for name in items {
                match if list.starts_with("tools.") { names.tool_or_members(name) } else { names.members(name) } {
                    Ok(members) => entries.push(Entry { name: name.clone(), list, members }),
                    Err(error @ NameError::NoServer(_)) => warnings.push(format!("{list}: {error}")),
                    Err(error) => return Err(RequestError::Configuration(format!("{list}: {error}"))),
                }
            }
            Ok(entries)
        };
        let mut denied = read("agent.disabled_toolsets", &config.agent.disabled_toolsets)?;
        denied.extend(read("tools.disabled", &config.tools.disabled)?);
        let allowed = match (&choice.allowed, config.allowed_toolsets()) {
            (Some(chosen), _) => Some(Self::check(config, chosen).and_then(|()| read("--toolsets", chosen))?),
            (None, Some(listed)) => {
                let list = if config.platform_toolsets.cli.is_some() { "platform_toolsets.cli" } else { "toolsets" };
                Some(read(list, listed)?.into_iter().chain(read("tools.enabled", &config.tools.enabled)?).collect())
            }
            (None, None) => None,
        };

        let servers = config.mcp_servers.iter().filter(|(_, server)| server.enabled);
        let servers: BTreeMap<_, _> = servers.map(|(name, server)| (name.clone(), server.tools.clone())).collect();
        if let Some(entry) = allowed.iter().flatten().find(|entry| entry.name == NO_MCP) {
            let members = Members { sets: servers.keys().map(|server| set_of(server)).collect(), ..Members::default() };
            denied.push(Entry { name: NO_MCP.to_owned(), list: entry.list, members });
        }
        for asked in allowed.iter().flatten().filter(|asked| !is_everything(&asked.name)) {
            let surprises = denied.iter().filter(|denial| denial.surprises(asked, choice.allowed.is_some()));
            warnings.extend(surprises.map(|denial| denial.warning(asked)));
        }
        // A limit may outlive a set that it names, and then covers that much less.
        let covered =
            |items: &[String]| -> Vec<_> { items.iter().filter_map(|name| names.members(name).ok()).collect() };
        let limits = choice.limits.iter().map(|(whose, items)| (*whose, covered(items))).collect();
        Ok(Self { allowed, denied, limits, withheld: covered(&choice.withheld), servers, warnings })
    }

    /// Refuses a list that somebody has just typed, if it names what there is not.
    pub fn check(config: &Config, toolsets: &[String]) -> Result<(), RequestError> {
        let names = Names(config);
        let known = |name: &String| match names.members(name) {
            Err(NameError::NoServer(_)) => Err(names.unknown(name)),
            members => members.map(drop),
        };
        toolsets.iter().try_for_each(known).map_err(|error| RequestError::Invalid(error.to_string()))
    }

    pub fn judge(&self, tool: &dyn Definition) -> Verdict<'_> {
        self.judge_name(tool.toolset(), tool.name())
    }

    /// Whether a tool of the catalogue that was made under `earlier` has since been left out of its server's.
    pub fn has_filtered_out(&self, tool: &dyn Definition, earlier: &Self) -> bool {
        let Some(server) = server_of(tool.toolset()) else { return false };
        let changed = self.servers.get(server).filter(|filter| earlier.servers.get(server) != Some(filter));
        changed.is_some_and(|filter| !tool.is_wanted(filter))
    }

    /// With an empty `tool`, the verdict on the set as a whole.
    pub fn judge_name(&self, set: &str, tool: &str) -> Verdict<'_> {
        let has = |entry: &&Entry| entry.members.contains(set, tool);
        if let Some(whose) = self.limit_against(set, tool) {
            return Verdict::OutsideLimit(whose);
        }
        match (self.denied.iter().find(has), &self.allowed) {
            _ if server_of(set).is_some_and(|server| !self.servers.contains_key(server)) => Verdict::ServerOff,
            _ if self.withheld.iter().any(|members| members.contains(set, tool)) => Verdict::Withheld,
            (Some(denial), _) => Verdict::Denied(denial),
            _ if set == CORE => Verdict::Core,
            (None, None) => Verdict::Default,
            (None, Some(allowed)) => allowed.iter().find(has).map_or(Verdict::NotAllowed, Verdict::Allowed),
        }
    }

    /// Whose limit leaves the tool out, if anybody's does.
    pub fn limit_against(&self, set: &str, tool: &str) -> Option<&'static str> {
        let covers = |limit: &[Members]| set == CORE || limit.iter().any(|members| members.contains(set, tool));
        self.limits.iter().find(|(_, limit)| !covers(limit)).map(|(whose, _)| *whose)
    }

    /// Whether the limits let the caller see a server's tools at all.
    pub fn may_see(&self, server: &str) -> bool {
        self.limits.iter().all(|(_, limit)| limit.iter().any(|members| members.may_touch(server)))
    }

    /// Whether any of a server's tools could be on. No other server is started.
    pub fn may_use(&self, server: &str) -> bool {
        let touches = |allowed: &Vec<Entry>| allowed.iter().any(|entry| entry.members.may_touch(server));
        self.servers.contains_key(server)
            && self.may_see(server)
            && !self.denied.iter().any(|denial| denial.members.sets.contains(&set_of(server)))
            && self.allowed.as_ref().is_none_or(touches)
    }

    pub fn may_use_mcp(&self) -> bool {
        self.servers.keys().any(|server| self.may_use(server))
    }
}

impl Entry {
    /// Denying a part of what is allowed is the usual way to trim it, and so is `posel tools disable` of an
    /// allowed set. Any other overlap is likely to be an oversight.
    fn surprises(&self, asked: &Self, just_typed: bool) -> bool {
        let trims = asked.members.includes(&self.members);
        self.members.overlaps(&asked.members) && (!trims || just_typed && self.members.includes(&asked.members))
    }

    fn warning(&self, asked: &Self) -> String {
        let extent = if self.members.includes(&asked.members) { "off" } else { "partly off" };
        let (name, list) = (&asked.name, asked.list);
        format!("`{name}` is in {list} but {extent}: it is {}, and the deny list wins", Verdict::Denied(self))
    }
}
