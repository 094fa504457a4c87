//! Tool search: with many tools, the model is told of a few and finds the others.

mod call;
mod find;
mod meaning;
mod outline;
mod ranking;

use std::sync::Arc;

use posel_config::{Switch, ToolSearchConfig};

use self::find::{ToolDescribe, ToolSearch};
pub use self::{
    call::ToolCall,
    meaning::{Meaning, ranking_in_words},
    outline::by_set,
    ranking::{Ranking, Rankings},
};
use super::{Builtin, Definition, Enabled, define, toolsets::server_of};
use crate::journal::Advertised;

/// Their names, in the order of [`definitions`].
pub const NAMES: [&str; 3] = [ToolSearch::NAME, ToolDescribe::NAME, ToolCall::NAME];

/// They are in no list of toolsets: an [`Arrangement`] alone decides whether a model has them.
pub fn definitions() -> [Arc<dyn Definition>; 3] {
    [define::<ToolSearch>(), define::<ToolDescribe>(), define::<ToolCall>()]
}

pub fn is_search_tool(name: &str) -> bool {
    NAMES.contains(&name)
}

/// How the enabled tools are put before a model.
pub struct Arrangement {
    /// Whether it has the search tools.
    pub searchable: bool,
    /// Whether all but the most used tools are behind them.
    defers: bool,
    hidden_mcp_tools: usize,
    pub reason: String,
}

impl Arrangement {
    pub fn of(config: &ToolSearchConfig, tools: &[Arc<dyn Definition>], has_servers: bool) -> Self {
        let (count, threshold) = (tools.len(), config.threshold);
        let (searchable, defers, reason) = match config.enabled {
            Switch::Off => (false, false, "tool search is switched off".to_owned()),
            Switch::On => (true, true, "tool search is switched on".to_owned()),
            Switch::Auto if count > threshold => {
                (true, true, format!("tool search is on, since {count} tools are more than {threshold}"))
            }
            // The model's list cannot change later, so this is the only way to what a server adds.
            Switch::Auto if has_servers => {
                (true, false, "tool search is there for MCP tools that come late".to_owned())
            }
            Switch::Auto => (false, false, format!("tool search starts above {threshold} tools, and {count} are on")),
        };
        let hidden_mcp_tools = tools.iter().filter(|tool| defers && server_of(tool.toolset()).is_some()).count();
        Self { searchable, defers, hidden_mcp_tools, reason }
    }

    pub fn defers(&self, tool: &dyn Definition) -> bool {
        self.defers && !tool.is_most_used()
    }
}

impl Enabled {
    /// The list that a model gets.
    pub fn advertised(&self) -> Vec<Advertised> {
        let (hidden, shown): (Vec<_>, Vec<_>) =
            self.tools.iter().map(AsRef::as_ref).partition(|tool| self.arrangement.defers(*tool));
        let mut advertised: Vec<_> = shown.into_iter().map(advertise).collect();
        if self.arrangement.searchable {
            let mut search_tools = definitions().map(|tool| advertise(tool.as_ref()));
            search_tools[0].description += &outline::of(&hidden);
            advertised.extend(search_tools);
        }
        advertised
    }
}

pub fn advertise(tool: &dyn Definition) -> Advertised {
    let (name, description) = (tool.name().to_owned(), tool.description().to_owned());
    Advertised { name, description, parameters: tool.parameters().into_owned() }
}
