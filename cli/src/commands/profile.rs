use std::os::unix::net::UnixStream;

use posel_config::{Home, Profile};
use posel_proto::{Decision, PromptEvent, PromptKind};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;
use crate::render::table::{Format, Table};
use crate::{keyboard, prompt};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the profiles
    List(Format),
    /// Make an empty profile
    Create { name: String },
    /// Use this profile whenever -p names none
    Use { name: String },
    /// Delete a profile with its configuration, secrets and sessions
    Delete {
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<u8> {
        let home = Home::locate().map_err(Error::usage)?;
        match self.verb {
            Verb::List(format) => list(&home, context, &format)?,
            Verb::Create { name } => {
                let profile = home.create(&name).map_err(Error::usage)?;
                screen::progress(&format!("Created {}. Use it with `posel -p {name}`.", profile.dir().display()));
            }
            Verb::Use { name } => {
                home.activate(&name).map_err(Error::usage)?;
                screen::progress(&format!("Now using the profile {name}."));
            }
            Verb::Delete { name, yes } => delete(&home, &name, yes)?,
        }
        Ok(SUCCESS)
    }
}

fn list(home: &Home, context: &Context, format: &Format) -> Result<()> {
    let active = context.options.profile.clone().map_or_else(|| home.active(), Ok).map_err(Error::usage)?;
    let profiles = home.list().map_err(Error::usage)?;
    let path = |profile: &Profile| profile.dir().to_string_lossy().into_owned();
    let as_json =
        |profile: &Profile| json!({"name": profile.name(), "active": profile.name() == active, "path": path(profile)});
    format.list(&profiles, as_json, |profiles| {
        let mut table = Table::new(&["NAME", "ACTIVE", "PATH"], "").uncut();
        for profile in profiles {
            table.row(&[profile.name(), if profile.name() == active { "*" } else { "" }, &path(profile)]);
        }
        table
    })
}

fn delete(home: &Home, name: &str, yes: bool) -> Result<()> {
    let profile = home.deletable(name).map_err(Error::usage)?;
    if posel_config::ShortPath::to(&profile.socket_path()).and_then(UnixStream::connect).is_ok() {
        return Err(Error::Usage(format!("`posel serve` is running on the profile {name}; stop it first")));
    }
    if !yes {
        if !keyboard::is_attended() {
            return Err(Error::Usage(format!("deleting {name} also deletes its secrets and sessions; add --yes")));
        }
        let text = format!("Delete the profile {name}, with its secrets and sessions?");
        let question = PromptEvent { kind: PromptKind::Confirm.into(), text, ..Default::default() };
        if prompt::ask(&question, &CancellationToken::new()).map_err(Error::io("ask"))?.decision == Decision::No {
            return Err(Error::failed("nothing was deleted"));
        }
    }
    home.delete(name).map_err(Error::failed)?;
    screen::progress(&format!("Deleted the profile {name}."));
    Ok(())
}
