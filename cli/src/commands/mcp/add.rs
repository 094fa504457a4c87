use std::path::{Path, PathBuf};

use posel_config::{Config, ConfigError, Profile, Variables, edit, file};
use serde_json::{Map, Value, json};

use super::credentials::Credentials;
use super::{SECTION, import};
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;
use crate::stdin;

const MAX_FILE_MIB: u64 = 16;

#[derive(clap::Args)]
pub struct Add {
    /// The server's name; or, alone, what to import: a JSON file, JSON itself, or `-` for stdin
    #[arg(value_name = "NAME|FILE", required_unless_present = "from")]
    name: Option<String>,
    /// The program and its arguments, after `--`; or a URL
    #[arg(value_name = "COMMAND", conflicts_with_all = ["url", "command", "from"])]
    words: Vec<String>,
    /// The address of a streamable HTTP server
    #[arg(long, conflicts_with_all = ["command", "from"])]
    url: Option<String>,
    /// The program, in place of COMMAND
    #[arg(long, value_name = "PROGRAM", conflicts_with = "from")]
    command: Option<String>,
    /// Its arguments; this option takes all that follows
    #[arg(long, num_args = 0.., allow_hyphen_values = true, requires = "command")]
    args: Vec<String>,
    /// A variable for the program; repeatable
    #[arg(short, long, value_name = "NAME=VALUE", conflicts_with = "from")]
    env: Vec<String>,
    /// A header for each request; repeatable
    #[arg(short = 'H', long, value_name = "NAME: VALUE", conflicts_with = "from")]
    header: Vec<String>,
    /// How to authenticate to a URL
    #[arg(long, value_parser = ["oauth", "header"], conflicts_with = "from")]
    auth: Option<String>,
    /// Import from this JSON file; with NAME, only that server
    #[arg(long, aliases = ["import", "file"], value_name = "FILE")]
    from: Option<String>,
    /// Replace a server that has the same name
    #[arg(short, long)]
    force: bool,
}

impl Add {
    pub fn run(self, profile: &Profile) -> Result<u8> {
        let mut servers = self.servers()?;
        let variables = Variables::load(profile).map_err(Error::usage)?;
        let mut credentials = Credentials::new(&variables);
        for (name, entry) in &mut servers {
            anchor(entry)?;
            credentials.take_from(name, entry);
        }
        let put = |editor: &mut posel_config::Editor| {
            servers.iter().try_for_each(|(name, entry)| match editor.get(&[SECTION, name]) {
                Some(old) if old != entry && !self.force => Err(ConfigError::Invalid(format!(
                    "nothing was added: there is an MCP server `{name}` already, and only --force replaces it"
                ))),
                _ => editor.set(&[SECTION, name], entry),
            })
        };
        let stored = credentials.store(profile)?;
        if let Err(error) = edit(profile, put) {
            stored.iter().try_for_each(|name| Variables::remove(profile, name).map(drop)).map_err(Error::usage)?;
            return Err(Error::usage(error));
        }

        for name in stored {
            screen::progress(&format!("stored a credential in .env as {name}"));
        }
        for name in servers.keys() {
            screen::progress(&format!("added {name}; `posel mcp test {name}` tries it"));
        }
        match Config::load(profile) {
            Ok(loaded) if loaded.config.allowed_toolsets().is_some() => {
                screen::progress("this profile lists its toolsets: `posel tools enable mcp-NAME` adds a server's");
            }
            Ok(_) => {}
            Err(error) => screen::warning(&format!("saved, but the profile does not load yet: {error}")),
        }
        Ok(SUCCESS)
    }

    /// Each one's name and entry.
    fn servers(&self) -> Result<Map<String, Value>> {
        let (name, is_json) = (self.name.as_deref(), |text: &str| text.trim_start().starts_with('{'));
        let entry = match (&self.from, self.words.as_slice(), &self.command, &self.url) {
            (Some(source), ..) => return read(source, name),
            (_, [json], ..) if is_json(json) => return read(json, name),
            (_, [url], ..) | (.., Some(url)) if url.contains("://") => json!({ "url": url }),
            (.., Some(url)) => return Err(Error::Usage(format!("`{url}` must start with http:// or https://"))),
            (_, [command, args @ ..], ..) => json!({ "command": command, "args": args }),
            (_, _, Some(command), _) => json!({ "command": command, "args": self.args }),
            _ => match name.filter(|source| *source == "-" || is_json(source) || Path::new(source).exists()) {
                Some(source) => return read(source, None),
                None => {
                    let name = name.unwrap_or_default();
                    return Err(Error::Usage(format!(
                        "there is no file `{name}`; a new server needs -- COMMAND or --url"
                    )));
                }
            },
        };
        import::servers(self.with_options(entry)?, name).map_err(Error::Usage)
    }

    fn with_options(&self, mut entry: Value) -> Result<Value> {
        for (section, option, items, separators) in
            [("env", "--env", &self.env, &['='][..]), ("headers", "--header", &self.header, &[':', '='][..])]
        {
            for item in items {
                // The item may be a credential, so the message leaves it out.
                let malformed = || Error::Usage(format!("{option} needs a name, `{}` and a value", separators[0]));
                let (name, value) = item.split_once(separators).ok_or_else(malformed)?;
                entry[section][name.trim()] = if section == "env" { value } else { value.trim() }.into();
            }
        }
        entry["auth"] = json!(self.auth);
        Ok(entry)
    }
}

fn read(source: &str, name: Option<&str>) -> Result<Map<String, Value>> {
    let (place, text) = match source {
        "-" => ("stdin", stdin::or_argument(source.to_owned())?),
        json if json.trim_start().starts_with('{') => ("the JSON", json.to_owned()),
        path => (path, file::read_text(Path::new(path), MAX_FILE_MIB).map_err(Error::usage)?),
    };
    let servers = import::parse(&text).and_then(|root| import::servers(root, name));
    servers.map_err(|why| Error::Usage(format!("{place}: {why}")))
}

/// The server will be started from anywhere, so paths that lead from here must go on doing so.
fn anchor(entry: &mut Value) -> Result<()> {
    let here = std::env::current_dir().map_err(Error::io("find the current directory"))?;
    let is_relative = |word: &str| !word.is_empty() && !word.starts_with(['/', '~', '$']);
    let absolute = |word: &str| json!(here.join(word).components().collect::<PathBuf>().to_string_lossy());
    let mut args = entry["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let leads_from_here = args.any(|word| is_relative(word) && Path::new(word).exists());
    match (entry["cwd"].as_str(), entry["command"].as_str()) {
        (Some(cwd), _) if is_relative(cwd) => entry["cwd"] = absolute(cwd),
        (None, Some(_)) if leads_from_here => entry["cwd"] = absolute("."),
        (None, Some(command)) if is_relative(command) && command.contains('/') => entry["command"] = absolute(command),
        _ => {}
    }
    Ok(())
}
