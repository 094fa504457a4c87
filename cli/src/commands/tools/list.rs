use posel_proto::{ListToolsRequest, ListToolsResponse, ToolSummary};
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Result, SUCCESS};
use crate::render::screen;
use crate::render::style::{DIM, PLAIN};
use crate::render::table::{Format, Table};

#[derive(clap::Args)]
pub struct List {
    /// As if only these toolsets were enabled, with commas
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let listed = fetch(context, self.toolsets).await?;
        self.format.list(&listed.tools, as_json, table)?;
        if !self.format.json {
            summary(&listed).iter().for_each(|line| screen::progress(line));
        }
        Ok(SUCCESS)
    }
}

pub async fn fetch(context: &Context, toolsets: Vec<String>) -> Result<ListToolsResponse> {
    let listed = context.client().await?.list_tools(ListToolsRequest { toolsets }).await?.into_inner();
    listed.warnings.iter().for_each(|warning| screen::warning(warning));
    Ok(listed)
}

/// What the model gets, and how it finds the rest.
pub fn summary(listed: &ListToolsResponse) -> [String; 2] {
    let shown = listed.tools.iter().filter(|tool| tool.enabled && !tool.deferred).count();
    let (tokens, search) = (listed.advertised_tokens, listed.search.clone().unwrap_or_default());
    [
        format!("The model sees {shown} tools, about {tokens} tokens; {}.", search.reason),
        format!("Search is {}.", search.ranking),
    ]
}

fn as_json(tool: &ToolSummary) -> Value {
    json!({
        "name": tool.name,
        "toolset": tool.toolset,
        "enabled": tool.enabled,
        "deferred": tool.deferred,
        "reason": tool.reason,
    })
}

fn table(tools: &[ToolSummary]) -> Table {
    let mut table = Table::new(&["NAME", "TOOLSET", "STATE", "REASON"], "No tools.").uncut();
    for tool in tools {
        let (style, state) = match (tool.enabled, tool.deferred) {
            (true, false) => (PLAIN, "on"),
            (true, true) => (PLAIN, "deferred"),
            (false, _) => (DIM, "off"),
        };
        table.styled_row(style, &[&tool.name, &tool.toolset, state, &tool.reason]);
    }
    table
}
