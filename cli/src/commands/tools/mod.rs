mod call;
mod list;
mod picker;
mod search;

use posel_proto::SwitchToolsRequest;

use crate::client::Context;
use crate::error::{Result, success_if};
use crate::render::screen;

const EXAMPLES: &str = r#"Without a command it is a picker of toolsets, or their list when there is no terminal.

Examples:
  posel tools list -t terminal,file
  posel tools disable browser write_file
  posel tools search 'open a pull request'
  posel tools call read_file '{"path": "/etc/os-release"}' --on web01"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the tools, and say why each is on, off or deferred
    #[command(visible_alias = "ls")]
    List(list::List),
    /// Switch toolsets or single tools on, in config.yaml
    Enable(Names),
    /// Switch toolsets or single tools off, also in running sessions
    Disable(Names),
    /// Rank the enabled tools for a query, as tool_search does
    Search(search::Search),
    /// Call a tool as the agent would, and print its result; exits 1 if it failed
    Call(call::Call),
}

#[derive(clap::Args)]
struct Names {
    /// A toolset, an MCP server, a tool, or SERVER:TOOL
    #[arg(required = true, value_delimiter = ',', value_name = "NAME")]
    names: Vec<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self.verb {
            None => picker::run(context).await,
            Some(Verb::List(list)) => list.run(context).await,
            Some(Verb::Enable(Names { names })) => {
                switch(context, SwitchToolsRequest { enable: names, ..Default::default() }).await
            }
            Some(Verb::Disable(Names { names })) => {
                switch(context, SwitchToolsRequest { disable: names, ..Default::default() }).await
            }
            Some(Verb::Search(search)) => search.run(context).await,
            Some(Verb::Call(call)) => call.run(context).await,
        }
    }
}

async fn switch(context: &Context, request: SwitchToolsRequest) -> Result<u8> {
    let switched = context.client().await?.switch_tools(request).await?.into_inner();
    switched.warnings.iter().chain(&switched.shortfalls).for_each(|warning| screen::warning(warning));
    screen::progress(match (switched.changed, switched.shortfalls.is_empty()) {
        (true, _) => "Saved.",
        (false, true) => "Nothing changed: that is how it was already.",
        (false, false) => "Nothing changed.",
    });
    Ok(success_if(switched.shortfalls.is_empty()))
}
