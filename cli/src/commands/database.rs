use posel_controller::{DatabaseUrl, Imported};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;
use crate::render::table::Table;

const EXAMPLES: &str = "\
Examples:
  posel database import postgres://posel@db/posel    with POSEL_CLUSTER_KEY set, and the password in PGPASSWORD";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Copy all that this profile has stored into a new cluster's database
    Import {
        /// An empty PostgreSQL database, as postgres://USER@HOST/NAME
        #[arg(env = "POSEL_DATABASE", hide_env_values = true)]
        url: String,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Verb::Import { url } = self.verb;
        let url: DatabaseUrl = url.parse().map_err(Error::usage)?;
        match posel_controller::import_history(&context.profile()?, &url).await? {
            Imported::Already => screen::progress(&format!("{url} has this profile's history already.")),
            Imported::Now { tables, files } => {
                let mut table = Table::new(&["TABLE", "ROWS"], "");
                for (name, rows) in tables.into_iter().chain([("session files".to_owned(), files)]) {
                    table.row(&[&name, &rows.to_string()]);
                }
                table.print()?;
                screen::progress(&format!(
                    "Copied to {url}, and read back. The profile keeps its own copy: serving it without --database \
                     would run its scheduled jobs a second time."
                ));
            }
        }
        Ok(SUCCESS)
    }
}
