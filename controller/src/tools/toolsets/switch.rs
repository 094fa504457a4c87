//! Switching a set or a tool on or off in `config.yaml`.

use std::sync::Arc;

use posel_config::{Config, ConfigError, Editor, Switch};
use serde_json::{Value, json};

use super::{
    Policy,
    names::{Members, Names, plain_sets, server_of},
};
use crate::{
    RequestError,
    tools::{Definition, builtins, search},
};

const DENIED_SETS: &[&str] = &["agent", "disabled_toolsets"];
const DENIED_TOOLS: &[&str] = &["tools", "disabled"];
const ALLOWED_TOOLS: &[&str] = &["tools", "enabled"];

/// Changes whose names have been checked.
#[derive(Default)]
pub struct Switches {
    pub named: Vec<Named>,
    pub search: Option<Switch>,
}

pub struct Named {
    /// As it is written to the file.
    pub name: String,
    pub members: Members,
    pub on: bool,
}

impl Switches {
    /// Whether `name` can only be looked up among the tools of MCP servers.
    pub fn needs_servers(name: &str) -> bool {
        name.starts_with("mcp__") || name.contains(':')
    }

    /// `name` is a set, a tool, or Hermes's `SERVER:TOOL`. `served` are the MCP tools.
    pub fn add(
        &mut self,
        config: &Config,
        served: &[Arc<dyn Definition>],
        name: &str,
        on: bool,
    ) -> Result<(), RequestError> {
        if search::is_search_tool(name) {
            self.search = Some(if on { Switch::On } else { Switch::Off });
            return Ok(());
        }
        let is_meant = |tool: &&Arc<dyn Definition>| {
            tool.name() == name || name.split_once(':') == server_of(tool.toolset()).zip(Some(tool.own_name()))
        };
        let mut name = match Self::needs_servers(name).then(|| served.iter().find(is_meant)) {
            None => name.to_owned(),
            Some(Some(tool)) => tool.name().to_owned(),
            Some(None) => {
                let near = posel_config::suggestion(name, served.iter().map(|tool| tool.name()));
                return Err(RequestError::Invalid(format!("no MCP server offers a tool `{name}`{near}")));
            }
        };
        Policy::check(config, std::slice::from_ref(&name))?;
        let members = Names(config).members(&name).unwrap_or_default();
        // A server's bare name would become a typo once the server is removed.
        if let Some(set) = members.sets.iter().find(|set| server_of(set) == Some(&name))
            && members.sets.len() == 1
        {
            name.clone_from(set);
        }
        self.named.push(Named { name, members, on });
        Ok(())
    }

    pub fn apply(&self, config: &Config, editor: &mut Editor) -> Result<(), ConfigError> {
        for named in &self.named {
            if named.on { named.enable(config, editor) } else { named.disable(editor) }?;
        }
        self.search.map_or(Ok(()), |search| editor.set(&["tools", "tool_search", "enabled"], &json!(search)))
    }
}

impl Named {
    fn is_tool(&self) -> bool {
        self.members.tools.contains_key(&self.name)
    }

    fn disable(&self, editor: &mut Editor) -> Result<(), ConfigError> {
        if self.is_tool() {
            change(editor, ALLOWED_TOOLS, |names| names.retain(|name| *name != self.name))?;
        }
        add(editor, if self.is_tool() { DENIED_TOOLS } else { DENIED_SETS }, &self.name)
    }

    /// Lifts the denials of what it names. One that reaches further stays, unless it can be split exactly.
    fn enable(&self, config: &Config, editor: &mut Editor) -> Result<(), ConfigError> {
        let names = Names(config);
        let lifted = |name: &str, members: Option<Members>| {
            name == self.name || members.is_some_and(|members| !members.is_empty() && self.members.includes(&members))
        };
        change(editor, DENIED_SETS, |list| list.retain(|name| !lifted(name, names.members(name).ok())))?;
        change(editor, DENIED_TOOLS, |list| list.retain(|name| !lifted(name, names.tool_or_members(name).ok())))?;

        // A server's set is not split: the tools that it gains later would be on.
        let set = self.members.tools.get(&self.name).filter(|set| server_of(set).is_none());
        if let Some(set) = set.filter(|set| read(editor, DENIED_SETS).contains(set)) {
            change(editor, DENIED_SETS, |list| list.retain(|name| name != set))?;
            let mut others = builtins().iter().filter(|tool| tool.toolset() == set && tool.name() != self.name);
            others.try_for_each(|tool| add(editor, DENIED_TOOLS, tool.name()))?;
        }
        if let Some(server) = server_of(&self.name)
            && config.mcp_servers.get(server).is_some_and(|server| !server.enabled)
        {
            editor.set(&["mcp_servers", server, "enabled"], &json!(true))?;
        }

        let Some(allowed) = config.allowed_toolsets() else { return Ok(()) };
        let covers = |name: &String| names.members(name).is_ok_and(|members| members.includes(&self.members));
        match &config.platform_toolsets.cli {
            _ if allowed.iter().any(covers) => Ok(()),
            _ if self.is_tool() => add(editor, ALLOWED_TOOLS, &self.name),
            Some(_) => add(editor, &["platform_toolsets", "cli"], &self.name),
            None => add(editor, &["toolsets"], &self.name),
        }
    }

    /// Why it is not, or not wholly, as it was asked to be. `policy` is that of the saved file.
    pub fn shortfall(&self, config: &Config, policy: &Policy) -> Option<String> {
        let sets = plain_sets(config)
            .filter(|set| self.members.sets.contains(set))
            .map(|set| (set.clone(), policy.judge_name(&set, "")));
        let tools = self.members.tools.iter().map(|(tool, set)| (tool.clone(), policy.judge_name(set, tool)));
        let (name, verdict) = sets.chain(tools).find(|(_, verdict)| verdict.is_on() != self.on)?;
        Some(format!("`{name}` is still {}: {verdict}", if self.on { "off" } else { "on" }))
    }
}

/// A list as it is written, where one item may hold several names with commas.
fn read(editor: &Editor, path: &[&str]) -> Vec<String> {
    let items = editor.get(path).map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
    let names = items.into_iter().flatten().filter_map(Value::as_str).flat_map(|names| names.split(',')).map(str::trim);
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn change(editor: &mut Editor, path: &[&str], change: impl FnOnce(&mut Vec<String>)) -> Result<(), ConfigError> {
    let before = read(editor, path);
    let mut after = before.clone();
    change(&mut after);
    if after == before { Ok(()) } else { editor.set(path, &after.into()) }
}

fn add(editor: &mut Editor, path: &[&str], name: &str) -> Result<(), ConfigError> {
    change(editor, path, |names| names.extend((!names.iter().any(|other| other == name)).then(|| name.to_owned())))
}
