use clap::builder::NonEmptyStringValueParser;
use posel_proto::{AnswerRequest, Decision, Event, ListApprovalsRequest, PromptEvent, event::Kind};
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::table::Format;
use crate::render::{
    screen::{self, STDOUT},
    text,
};

const EXAMPLES: &str = "\
Examples:
  posel run --detach 'clean up the old releases'
  posel approvals list
  posel approvals approve 4f2a             the start of an id will do
  posel approvals deny 4f2a --reason 'keep the last three'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the calls that wait for an answer, each in full
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Let a call run
    Approve {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// Also the same call on the same targets, for the rest of its session
        #[arg(long)]
        session: bool,
        /// Also in later sessions, by a rule in config.yaml
        #[arg(long, conflicts_with = "session")]
        always: bool,
    },
    /// Refuse a call
    Deny {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// What the agent is told
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
}

struct Approval {
    session: String,
    position: u64,
    asked_ms: i64,
    prompt: PromptEvent,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let mut client = context.client().await?;
        let open = client.list_approvals(ListApprovalsRequest {}).await?.into_inner().prompts;
        let open: Vec<_> = open.into_iter().filter_map(Approval::of).collect();
        let (id, decision, text) = match self.verb {
            Verb::List { format } => return list(&open, format.json),
            Verb::Approve { id, always: true, .. } => (id, Decision::Always, String::new()),
            Verb::Approve { id, session: true, .. } => (id, Decision::Session, String::new()),
            Verb::Approve { id, .. } => (id, Decision::Once, String::new()),
            Verb::Deny { id, reason } => (id, Decision::No, reason),
        };
        // A position is given whole: `:1` must not approve `:12`.
        let is_named = |approval: &&Approval| match id.split_once(':') {
            Some((session, position)) => {
                approval.session.starts_with(session) && approval.position.to_string() == position
            }
            None => approval.session.starts_with(&id),
        };
        let Approval { session, position, .. } = match open.iter().filter(is_named).collect::<Vec<_>>()[..] {
            [only] => only,
            [] => return Err(Error::usage(format!("no approval `{id}` is waiting; see `posel approvals list`"))),
            _ => return Err(Error::usage(format!("several approvals start with `{id}`; give the whole id"))),
        };
        client
            .answer(AnswerRequest { session: session.clone(), prompt: *position, decision: decision.into(), text })
            .await?;
        Ok(SUCCESS)
    }
}

impl Approval {
    fn of(event: Event) -> Option<Self> {
        let Some(Kind::Prompt(prompt)) = event.kind else { return None };
        Some(Self { session: event.session, position: event.position, asked_ms: event.time_ms, prompt })
    }

    fn id(&self) -> String {
        format!("{}:{}", self.session, self.position)
    }

    fn as_json(&self) -> Value {
        let PromptEvent { text, detail, targets, .. } = &self.prompt;
        json!({"id": self.id(), "session": self.session, "targets": targets, "reason": text, "detail": detail, "asked_ms": self.asked_ms})
    }
}

/// Not a table, which would cut the very text that is to be approved.
fn list(open: &[Approval], json: bool) -> Result<u8> {
    if json {
        STDOUT.line(&Value::from_iter(open.iter().map(Approval::as_json)).to_string())?;
    } else if open.is_empty() {
        screen::progress("Nothing is waiting for approval.");
    }
    for approval in open.iter().filter(|_| !json) {
        let PromptEvent { text, detail, targets, .. } = &approval.prompt;
        let detail: String = detail.lines().map(|line| format!("\n    {line}")).collect();
        STDOUT.line(&text::visible(&format!("{}  {text}\n  on {targets}{detail}", approval.id())))?;
    }
    Ok(SUCCESS)
}
