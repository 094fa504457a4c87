//! `posel mcp`: the profile's MCP servers, and Posel as one.

mod add;
mod credentials;
mod import;
mod inspect;
mod login;
mod serve;

use posel_config::{ConfigError, edit, suggestion};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;

const SECTION: &str = "mcp_servers";

const EXAMPLES: &str = "\
Examples:
  posel mcp add git -- uvx mcp-server-git --repository /srv/app
  posel mcp add crm --url https://crm.example.org/mcp --header 'Authorization: Bearer ${CRM_TOKEN}'
  posel mcp add claude_desktop_config.json      import the servers of another program
  posel mcp test crm
  posel mcp serve --on @web --read-only         offer the fleet to an MCP host";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Add a server, or import those of an `mcpServers` JSON file
    Add(Box<add::Add>),
    /// Remove a server, and the tokens of its login
    #[command(visible_alias = "rm")]
    Remove { name: String },
    /// List the servers, without starting any
    #[command(visible_alias = "ls")]
    List(inspect::List),
    /// Connect to servers, and show what each is connected with; exits 1 if one fails
    Test(inspect::Test),
    /// Log in to a server with OAuth
    Login(login::Login),
    /// Offer the fleet's terminal, process and file tools to an MCP host, on stdio
    Serve(serve::Serve),
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self.verb.unwrap_or_else(|| Verb::List(inspect::List::default())) {
            Verb::Add(add) => add.run(&context.profile()?),
            Verb::Remove { name } => remove(context, &name),
            Verb::List(list) => list.run(context).await,
            Verb::Test(test) => test.run(context).await,
            Verb::Login(login) => login.run(&context.profile()?).await,
            Verb::Serve(serve) => serve.run(context).await,
        }
    }
}

fn remove(context: &Context, name: &str) -> Result<u8> {
    let profile = context.profile()?;
    edit(&profile, |editor| {
        if editor.remove(&[SECTION, name])? {
            return Ok(());
        }
        let servers = editor.get(&[SECTION]).and_then(|servers| servers.as_object());
        Err(ConfigError::Invalid(no_such_server(name, servers.into_iter().flat_map(|servers| servers.keys()))))
    })
    .map_err(Error::usage)?;
    posel_mcp::forget_tokens(&profile, name).map_err(Error::io("remove its tokens"))?;
    screen::progress(&format!("removed {name}"));
    Ok(SUCCESS)
}

fn no_such_server<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> String {
    format!("there is no MCP server `{name}`{}", suggestion(name, known.map(String::as_str)))
}
