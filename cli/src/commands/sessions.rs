use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use posel_proto::{
    AttachRequest, CancelRequest, DeleteSessionRequest, ListSessionsRequest, ReadSessionFileRequest, SessionSummary,
};
use serde_json::{Value, json};

use super::run::view;
use crate::client::{Client, Context};
use crate::error::{Error, Result, SUCCESS, success_if};
use crate::keyboard;
use crate::render::table::{Format, Table};
use crate::render::transcript::Mode;
use crate::render::{screen, text};
use crate::session::{Opening, Session};

const EXAMPLES: &str = "\
Examples:
  posel sessions list
  posel sessions show 4f2a              any unique start of an id will do
  posel sessions export 4f2a > run.jsonl";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List sessions, the most recently active first
    #[command(visible_alias = "ls")]
    List {
        /// At most this many [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        /// Also sub-agents
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Find the sessions in which something was said, the best match first
    Search(super::session_search::Args),
    /// Print what has happened in a session
    Show {
        #[command(flatten)]
        session: Id,
        #[command(flatten)]
        format: Format,
    },
    /// Follow a session to its end and answer its prompts; Ctrl-C leaves it running
    Attach {
        #[command(flatten)]
        session: Id,
        #[command(flatten)]
        format: Format,
    },
    /// Stop a session, and kill the commands that it is waiting for
    Cancel {
        #[command(flatten)]
        session: Id,
        /// In a rollout, let the current batch finish
        #[arg(long)]
        gently: bool,
    },
    /// Print a session's events with their stored output, a line of JSON each
    Export {
        #[command(flatten)]
        session: Id,
        /// An export is always JSON
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Save a file that a session made, such as an image or speech
    File {
        #[command(flatten)]
        session: Id,
        /// As the tool's result gives it
        name: String,
        /// Where to save it [default: NAME in this directory]
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Delete sessions
    Rm {
        #[arg(required = true, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
        sessions: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Id {
    /// The session's id, or its start
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let mut client = context.client().await?;
        match self.verb {
            Verb::List { limit, all, format } => {
                let listed = client
                    .list_sessions(ListSessionsRequest { limit: limit.unwrap_or_default(), subagents: all })
                    .await?;
                format.list(&listed.into_inner().sessions, as_json, table)?;
            }
            Verb::Search(args) => args.run(&mut client).await?,
            Verb::Show { session, format } => return show(&client, session.id, format.json).await,
            Verb::Export { session, .. } => return show(&client, session.id, true).await,
            Verb::Attach { session, format } => return attach(&client, session.id, format.json).await,
            Verb::Cancel { session, gently } => {
                drop(client.cancel(CancelRequest { session: session.id, gently }).await?)
            }
            Verb::File { session, name, output } => {
                let path = output.unwrap_or_else(|| name.clone().into());
                let request = ReadSessionFileRequest { session: session.id, name };
                let (mut chunks, mut bytes) = (client.read_session_file(request).await?.into_inner(), Vec::new());
                while let Some(chunk) = chunks.message().await? {
                    bytes.extend_from_slice(&chunk.data);
                }
                std::fs::write(&path, bytes).map_err(Error::io("save the file"))?;
                screen::progress(&format!("Saved {}", path.display()));
            }
            Verb::Rm { sessions } => {
                for session in sessions {
                    client.delete_session(DeleteSessionRequest { session }).await?;
                }
            }
        }
        Ok(SUCCESS)
    }
}

async fn show(client: &Client, session: String, json: bool) -> Result<u8> {
    let request = AttachRequest { session, output: json, ..Default::default() };
    let session = Session::watch(client, Opening::Attach(request)).await?;
    let mut view = view(&session, json, Mode::Reading);
    Ok(success_if(session.follow(view.as_mut(), false).await?.is_intact()))
}

async fn attach(client: &Client, session: String, json: bool) -> Result<u8> {
    let interactive = keyboard::is_attended();
    let request = AttachRequest { session, after: 0, follow: true, interactive, output: true, ..Default::default() };
    let session = Session::watch(client, Opening::Attach(request)).await?;
    if interactive {
        screen::progress(&format!("Attached to {}. Ctrl-C leaves it running.", session.id()));
    }
    let mut view = view(&session, json, Mode::Watching);
    Ok(session.follow(view.as_mut(), interactive).await?.exit_status())
}

fn as_json(session: &SessionSummary) -> Value {
    json!({
        "id": session.id,
        "kind": session.kind,
        "title": session.title,
        "status": session.status,
        "user": session.user,
        "created_ms": session.created_ms,
        "updated_ms": session.updated_ms,
    })
}

fn table(sessions: &[SessionSummary]) -> Table {
    let mut table = Table::new(&["ID", "KIND", "STATUS", "ACTIVE", "TITLE"], "No sessions.");
    for session in sessions {
        table.row(&[&session.id, &session.kind, &session.status, &text::ago(session.updated_ms), &session.title]);
    }
    table
}
