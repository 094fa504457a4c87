use posel_proto::{ChangeMemoryRequest, ListMemoryRequest, Notebook};
use serde_json::json;

use crate::client::Context;
use crate::error::{Result, SUCCESS};
use crate::render::screen;
use crate::render::table::{Format, Table};
use crate::stdin;

const EXAMPLES: &str = "\
Examples:
  posel memory add 'db2 is the replica; never restart both'
  posel memory add --target user 'prefers short answers'
  posel memory edit db2 'db3 is the replica'      any text that only one entry holds names it
  posel memory rm db3";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Which notes: on machines and work, or on you [default: memory; a listing has both]
    #[arg(long, global = true, value_parser = ["memory", "user"])]
    target: Option<String>,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List your notes
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Add an entry; `-` reads it from stdin
    Add { text: String },
    /// Replace the entry that holds OLD
    #[command(visible_alias = "replace")]
    Edit { old: String, text: String },
    /// Remove the entry that holds OLD
    #[command(visible_alias = "remove")]
    Rm { old: String },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let mut client = context.client().await?;
        let (old_text, content) = match self.verb.unwrap_or(Verb::List { format: Format::default() }) {
            Verb::List { format } => {
                let mut notebooks = client.list_memory(ListMemoryRequest {}).await?.into_inner().notebooks;
                notebooks.retain(|notebook| self.target.as_ref().is_none_or(|target| *target == notebook.target));
                return list(&notebooks, &format).map(|()| SUCCESS);
            }
            Verb::Add { text } => (None, Some(stdin::or_argument(text)?)),
            Verb::Edit { old, text } => (Some(old), Some(stdin::or_argument(text)?)),
            Verb::Rm { old } => (Some(old), None),
        };
        let request = ChangeMemoryRequest { target: self.target.unwrap_or_default(), old_text, content };
        let Notebook { target, used, limit, .. } = client.change_memory(request).await?.into_inner();
        screen::progress(&format!("{target} holds {used} of {limit} characters."));
        Ok(SUCCESS)
    }
}

fn list(notebooks: &[Notebook], format: &Format) -> Result<()> {
    let entries = notebooks.iter().flat_map(|notebook| notebook.entries.iter().map(|entry| (&notebook.target, entry)));
    let as_json = |(target, content): &(&String, &String)| json!({ "target": target, "content": content });
    format.list(&entries.collect::<Vec<_>>(), as_json, |entries| {
        let mut table = Table::new(&["TARGET", "ENTRY"], "No notes.").uncut();
        entries.iter().for_each(|(target, entry)| table.row(&[target, entry]));
        table
    })
}
