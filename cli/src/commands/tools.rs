use clap::builder::NonEmptyStringValueParser;
use posel_proto::event::Kind;
use posel_proto::{CallToolRequest, Event, ListToolsRequest, Status, ToolResultEvent, ToolSummary};
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS, success_if};
use crate::render::screen::{self, STDOUT};
use crate::render::style::{DIM, PLAIN};
use crate::render::table::{Format, Table};
use crate::render::{View, json};
use crate::session::Session;
use crate::stdin;

const EXAMPLES: &str = r#"Examples:
  posel tools list -t terminal,file
  posel tools call read_file '{"path": "/etc/os-release"}' --on web01"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the tools, and say why each is on or off
    #[command(visible_alias = "ls")]
    List(List),
    /// Call a tool as the agent would, and print its result; exits 1 if it failed
    Call(Call),
}

#[derive(clap::Args, Default)]
struct List {
    /// As if only these toolsets were enabled, with commas
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
struct Call {
    name: String,
    /// A JSON object; `-` reads it from stdin
    #[arg(default_value = "{}", value_name = "ARGS_JSON")]
    arguments: String,
    /// The targets, for a tool that runs on one
    #[arg(long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    on: Option<String>,
    /// Print the result on one line, also on a terminal
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self.verb {
            None => List::default().run(context).await,
            Some(Verb::List(list)) => list.run(context).await,
            Some(Verb::Call(call)) => call.run(context).await,
        }
    }
}

impl List {
    async fn run(self, context: &Context) -> Result<u8> {
        let listed =
            context.client().await?.list_tools(ListToolsRequest { toolsets: self.toolsets }).await?.into_inner();
        listed.warnings.iter().for_each(|warning| screen::warning(warning));
        self.format.list(&listed.tools, as_json, table)?;
        Ok(SUCCESS)
    }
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

impl Call {
    async fn run(self, context: &Context) -> Result<u8> {
        let caller = context.caller();
        let interactive = caller.interactive;
        let arguments = stdin::or_argument(self.arguments)?;
        let request =
            CallToolRequest { caller: Some(caller), tool: self.name, arguments, on: self.on.unwrap_or_default() };
        let client = context.client().await?;
        let mut last = LastResult(None);
        let session = Session::start(&client, client.clone().call_tool(request)).await?;
        let end = session.follow(&mut last, interactive).await?.end;
        let done = last.0.ok_or(Error::Failed(end.error.clone()))?;
        let result = json::parse(&done.result);
        json::print_text(if STDOUT.is_terminal && !self.json { format!("{result:#}") } else { result.to_string() })?;
        Ok(success_if(!done.failed && end.status() == Status::Completed))
    }
}

/// A call ends after any that it made itself, so the last result is its own.
struct LastResult(Option<ToolResultEvent>);

impl View for LastResult {
    fn show(&mut self, event: &Event) -> Result<()> {
        match &event.kind {
            Some(Kind::ToolResult(done)) => self.0 = Some(done.clone()),
            Some(Kind::Progress(note)) => screen::progress(&note.text),
            _ => {}
        }
        Ok(())
    }
}
