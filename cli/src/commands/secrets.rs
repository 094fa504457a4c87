use std::io::{self, IsTerminal, Read};

use posel_config::{Config, Profile, VariableSource, Variables, suggestion};
use posel_proto::{PromptEvent, PromptKind};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS, success_if};
use crate::prompt;
use crate::render::screen;
use crate::render::style::BAD;
use crate::render::table::{Format, Table};

const EXAMPLES: &str = "\
Examples:
  posel secrets set DB_PASSWORD                 asks for the value, and does not show it
  posel secrets set DEPLOY_KEY < deploy.pem
  posel exec -- 'psql \"postgres://app:$DB_PASSWORD@db\"'    a command gets the secrets that it mentions";
const NONE: &str = "No secrets. Add one with `posel secrets set NAME`.";

/// Linux passes no variable of 128 KiB or more to a program.
const MAX_KIB: u64 = 120;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Store a secret in the profile's .env; the value comes from a hidden prompt or from stdin
    Set {
        name: String,
        // Taken only to be refused: clap's own message would print it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<String>,
    },
    /// List the secrets' names, and the targets that they are limited to
    List(Format),
    /// Say whether secrets are set, with their length and fingerprint; exits 1 if any is not
    Check {
        /// [default: all]
        names: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a secret
    #[command(alias = "remove")]
    Rm { name: String },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<u8> {
        let profile = context.profile()?;
        match self.verb {
            Verb::Set { name, value } if name.contains('=') || !value.is_empty() => Err(Error::usage(
                "a value in arguments is seen by other users: give only the name, and type or pipe it",
            )),
            Verb::Set { name, .. } => set(&profile, &name),
            Verb::List(format) => list(&profile, &format),
            Verb::Check { names, format } => check(&profile, names, &format),
            Verb::Rm { name } => remove(&profile, &name),
        }
    }
}

fn variables(profile: &Profile) -> Result<Variables> {
    Variables::load(profile).map_err(Error::usage)
}

fn set(profile: &Profile, name: &str) -> Result<u8> {
    Variables::check_name(name).map_err(Error::usage)?;
    // A broken file is reported before the value has been typed for nothing.
    variables(profile)?;
    let value = read_value(name)?;
    if value.is_empty() {
        return Err(Error::usage("the value is empty, so nothing was stored"));
    }
    Variables::set(profile, name, &value).map_err(Error::failed)?;
    screen::progress(&format!("Stored {name} in {}.", profile.env_path().display()));
    if variables(profile)?.get(name).is_some_and(|in_force| in_force != value) {
        screen::warning(&format!("{name} is also set in the environment, which wins"));
    }
    if !posel_guard::is_maskable(name, &value) {
        screen::warning(&format!("{name} is too short to be masked in output"));
    }
    Ok(SUCCESS)
}

/// From the terminal without an echo, or from stdin.
pub(super) fn read_value(name: &str) -> Result<String> {
    if io::stdin().is_terminal() { typed(name) } else { piped() }
}

fn typed(name: &str) -> Result<String> {
    let question =
        PromptEvent { kind: PromptKind::Secret.into(), text: format!("Value of {name}"), ..Default::default() };
    Ok(prompt::ask(&question, &CancellationToken::new()).map_err(Error::io("ask for the value"))?.text)
}

/// The line end that `echo` adds is no part of a value. A value of several lines, such as a key, is kept whole.
fn piped() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take((MAX_KIB << 10) + 1).read_to_end(&mut bytes).map_err(Error::io("read the value"))?;
    if bytes.len() as u64 > MAX_KIB << 10 {
        return Err(Error::Usage(format!("the value is larger than the limit of {MAX_KIB} KiB")));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(Error::usage("the value is not text; encode it first, with base64 for example"));
    }
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') { &text } else { line }.to_owned())
}

fn list(profile: &Profile, format: &Format) -> Result<u8> {
    let loaded = Config::load(profile).map_err(Error::usage)?;
    let names: Vec<_> = loaded.variables.secrets().map(|(name, _)| name).collect();
    let source = |name| loaded.variables.source(name).to_string();
    let limit = |name: &str| loaded.config.secrets.get(name).and_then(|secret| secret.on.as_deref());
    let as_json = |name: &_| json!({"name": name, "source": source(*name), "on": limit(name)});
    format.list(&names, as_json, |names| {
        let mut table = Table::new(&["NAME", "FROM", "LIMITED TO"], NONE).uncut();
        names.iter().for_each(|name| table.row(&[name, &source(name), limit(name).unwrap_or("-")]));
        table
    })?;
    Ok(SUCCESS)
}

struct Checked {
    name: String,
    source: VariableSource,
    /// Its length in characters, and its fingerprint.
    value: Option<(usize, String)>,
}

fn check(profile: &Profile, mut names: Vec<String>, format: &Format) -> Result<u8> {
    let variables = variables(profile)?;
    names.iter().try_for_each(|name| Variables::check_name(name)).map_err(Error::usage)?;
    if names.is_empty() {
        names.extend(variables.secrets().map(|(name, _)| name.to_owned()));
    }
    let checked = names.into_iter().map(|name| {
        let value = variables.get(&name).filter(|value| !value.is_empty());
        let value = value.map(|value| (value.chars().count(), fingerprint(&value)));
        Checked { source: variables.source(&name), name, value }
    });
    let checked: Vec<_> = checked.collect();
    let as_json = |Checked { name, source, value }: &Checked| {
        let (length, fingerprint) = value.clone().unzip();
        let source = value.is_some().then(|| source.to_string());
        json!({"name": name, "set": value.is_some(), "length": length, "fingerprint": fingerprint, "source": source})
    };
    format.list(&checked, as_json, |checked| {
        let mut table = Table::new(&["NAME", "STATE", "LENGTH", "FINGERPRINT", "FROM"], NONE);
        for Checked { name, source, value } in checked {
            match value {
                Some((length, print)) => table.row(&[name, "set", &length.to_string(), print, &source.to_string()]),
                None => table.styled_row(BAD, &[name, "unset", "-", "-", "-"]),
            }
        }
        table
    })?;
    Ok(success_if(checked.iter().all(|secret| secret.value.is_some())))
}

/// The start of what `printf %s "$VALUE" | sha256sum` prints, so that it can be compared anywhere.
fn fingerprint(value: &str) -> String {
    format!("sha256:{}", hex::encode(&Sha256::digest(value)[..4]))
}

fn remove(profile: &Profile, name: &str) -> Result<u8> {
    Variables::check_name(name).map_err(Error::usage)?;
    let known = variables(profile)?;
    if !Variables::remove(profile, name).map_err(Error::failed)? {
        let hint = suggestion(name, known.secrets().map(|(name, _)| name));
        return Err(Error::Usage(format!("there is no secret {name}{hint}")));
    }
    screen::progress(&format!("Removed {name}."));
    Ok(SUCCESS)
}
