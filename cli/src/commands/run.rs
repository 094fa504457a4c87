use clap::builder::NonEmptyStringValueParser;
use posel_proto::RunRequest;
use posel_proto::run_request::Resume;

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::View;
use crate::render::fleet::{Fleet, Layout};
use crate::render::json::EventLines;
use crate::render::screen::{self, STDOUT};
use crate::render::transcript::{Mode, Transcript};
use crate::session::{Opening, Session};
use crate::stdin;

const EXAMPLES: &str = "\
Examples:
  posel run 'why is this machine slow?' --read-only
  posel run --on @web 'rotate the nginx logs' --verify 'test ! -s /var/log/nginx/access.log'
  posel run - --json < task.md
  posel run --continue 'now do the same for the database'

Exits 0 if the run completed, and 1 if not. In a pipe, stdout gets the answer alone.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to do; `-` reads it from stdin
    #[arg(required_unless_present_any = ["resume", "latest"])]
    task: Option<String>,
    #[command(flatten)]
    settings: Settings,
    /// Print the session's id and leave it running, in a `posel serve` that is started if need be
    #[arg(long)]
    detach: bool,
    /// Print a line of JSON for each event
    #[arg(long)]
    json: bool,
}

// The flags that `run` and a chat share. A doc comment here would become their help's first line.
#[derive(clap::Args, Default, PartialEq)]
pub struct Settings {
    /// The agent's default targets, and the only ones that it may use
    #[arg(long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    on: Option<String>,
    /// Only these toolsets, with commas
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    /// The model, in place of the profile's
    #[arg(short, long)]
    model: Option<String>,
    /// A command that must pass on every target once the agent is done; repeatable
    #[arg(long, value_name = "COMMAND")]
    verify: Vec<String>,
    #[command(flatten)]
    permissions: Permissions,
    /// Stop after this many replies of the model
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Go on with this session
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    resume: Option<String>,
    /// Go on with the session that was last active
    #[arg(short = 'c', long = "continue", conflicts_with = "resume")]
    latest: bool,
}

// What an agent may do unasked, be it Posel's own or an MCP host's.
#[derive(clap::Args, Default, PartialEq)]
pub struct Permissions {
    /// Refuse all that is not known to be read-only
    #[arg(long)]
    pub read_only: bool,
    /// Approve the commands that match this pattern; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub allow: Vec<String>,
    /// Approve all that no rule denies
    #[arg(short, long)]
    pub yes: bool,
}

impl Settings {
    /// A request that has no task yet.
    pub fn into_request(self, context: &Context) -> RunRequest {
        RunRequest {
            caller: Some(context.caller()),
            resume: self.resume.map(Resume::Session).or(self.latest.then_some(Resume::Latest(true))),
            on: self.on.unwrap_or_default(),
            toolsets: self.toolsets,
            model: self.model.unwrap_or_default(),
            verify: self.verify,
            read_only: self.permissions.read_only,
            allow: self.permissions.allow,
            yes: self.permissions.yes,
            max_turns: self.max_turns,
            ..Default::default()
        }
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let task = self.task.map(stdin::or_argument).transpose()?.unwrap_or_default();
        let mut request = RunRequest { task, detach: self.detach, ..self.settings.into_request(context) };
        if request.resume.is_none() && request.task.trim().is_empty() {
            return Err(Error::usage("the task is empty"));
        }
        let caller = request.caller.get_or_insert_default();
        caller.interactive &= !self.detach;
        let interactive = caller.interactive;
        if self.detach {
            return detach(context, request, self.json).await;
        }
        let client = context.client().await?;
        let session = Session::start(&client, Opening::Run(request)).await?;
        let mut view = view(&session, self.json, Mode::Running);
        Ok(session.follow(view.as_mut(), interactive).await?.exit_status())
    }
}

/// The view for a session of any kind.
pub fn view(session: &Session, json: bool, mode: Mode) -> Box<dyn View> {
    match session.kind() {
        _ if json => Box::new(EventLines::default()),
        "exec" if mode != Mode::Reading => Box::new(Fleet::new(Layout::Folded)),
        _ => Box::new(Transcript::new(mode)),
    }
}

async fn detach(context: &Context, request: RunRequest, json: bool) -> Result<u8> {
    let client = context.lasting_client().await?;
    let session = Session::watch(&client, Opening::Run(request)).await?;
    if json {
        EventLines::default().show(session.first_event())?;
    } else {
        STDOUT.line(session.id())?;
        screen::progress(&format!("To follow it: posel sessions attach {}", session.id()));
    }
    Ok(SUCCESS)
}
