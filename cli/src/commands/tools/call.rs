use clap::builder::NonEmptyStringValueParser;
use posel_proto::event::Kind;
use posel_proto::{CallToolRequest, Event, Status, ToolResultEvent};

use crate::client::Context;
use crate::error::{Error, Result, success_if};
use crate::render::screen::{self, STDOUT};
use crate::render::{View, json};
use crate::session::{Opening, Session};
use crate::stdin;

#[derive(clap::Args)]
pub struct Call {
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

impl Call {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let caller = context.caller();
        let interactive = caller.interactive;
        let arguments = stdin::or_argument(self.arguments)?;
        let request =
            CallToolRequest { caller: Some(caller), tool: self.name, arguments, on: self.on.unwrap_or_default() };
        let client = context.client().await?;
        let mut last = LastResult(None);
        let session = Session::start(&client, Opening::Tool(request)).await?;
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
