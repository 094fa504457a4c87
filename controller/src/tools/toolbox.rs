//! Which tools a session has.

use std::sync::Arc;

use posel_config::{Config, suggestion};

use super::{Definition, ToolError, builtins};
use crate::RequestError;

/// Its tools serve the others, so they come with any toolset.
pub const CORE: &str = "core";

pub struct Toolbox {
    pub tools: Vec<Listed>,
    pub warnings: Vec<String>,
}

pub struct Listed {
    pub definition: Arc<dyn Definition>,
    pub enabled: bool,
    /// Why it is on or off.
    pub reason: String,
    /// Whether the token allows it, whatever the profile says.
    granted: bool,
}

impl Toolbox {
    /// `allowed` replaces the profile's allow list. The deny list and a token's `limit` win over both.
    pub fn resolve(
        config: &Config,
        allowed: Option<&[String]>,
        limit: Option<&[String]>,
    ) -> Result<Self, RequestError> {
        let definitions = builtins();
        let allowed = allowed.or(config.allowed_toolsets());
        let everything = |name: &String| ["all", "*", "hermes-cli"].contains(&name.as_str());
        for name in allowed.unwrap_or_default().iter().filter(|name| !everything(name)) {
            if !definitions.iter().any(|tool| tool.toolset() == name) {
                let near = suggestion(name, definitions.iter().map(|tool| tool.toolset()));
                return Err(RequestError::Invalid(format!("there is no toolset `{name}`{near}")));
            }
        }
        let list = |definition: Arc<dyn Definition>| {
            let names = |name: &String| name == definition.toolset() || everything(name);
            let granted = definition.toolset() == CORE || limit.is_none_or(|limit| limit.iter().any(names));
            let (enabled, reason) = match allowed {
                _ if !granted => (false, "not in this token's toolsets"),
                _ if config.agent.disabled_toolsets.iter().any(names) => (false, "in agent.disabled_toolsets"),
                _ if definition.toolset() == CORE => (true, "it serves the other tools"),
                None => (true, "on by default"),
                Some(allowed) if allowed.iter().any(names) => (true, "in the allow list"),
                Some(_) => (false, "not in the allow list"),
            };
            Listed { definition, enabled, reason: reason.to_owned(), granted }
        };
        Ok(Self { tools: definitions.into_iter().map(list).collect(), warnings: Vec::new() })
    }

    pub fn check_names(config: &Config, toolsets: &[String]) -> Result<(), RequestError> {
        Self::resolve(config, Some(toolsets), None).map(drop)
    }

    /// Whether the session's token allows this tool. `exec` and `cp` go by the tools that do the same.
    pub fn is_granted(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.granted && tool.definition.name() == name)
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Arc<dyn Definition>> {
        self.tools.iter().filter(|tool| tool.enabled).map(|tool| &tool.definition)
    }

    pub fn find(&self, name: &str) -> Result<Arc<dyn Definition>, ToolError> {
        match self.tools.iter().find(|tool| tool.definition.name() == name) {
            Some(tool) if tool.enabled => Ok(tool.definition.clone()),
            Some(tool) => Err(ToolError::failed(format!("the tool `{name}` is disabled: {}", tool.reason))),
            None => {
                let near = suggestion(name, self.enabled().map(|tool| tool.name()));
                Err(ToolError::failed(format!("there is no tool `{name}`{near}")))
            }
        }
    }
}
