use posel_config::yaml::{Duplicates, Node, plain_to_json};
use posel_config::{Config, ConfigError, Editor, Loaded, Profile, Setting, Source, edit, flow, suggestion};
use posel_guard::Masker;
use posel_inventory::Inventory;
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS, success_if};
use crate::render::screen::{self, STDOUT};
use crate::render::style::{DIM, PLAIN};
use crate::render::table::{Format, Table};
use crate::render::{json, text};

const EXAMPLES: &str = "\
Examples:
  posel config show terminal                     the default target's settings, and where they came from
  posel config set model.default gpt-5
  posel config set toolsets '[terminal, file]'
  posel config set 'targets.db\\.example\\.org' '{ssh_user: deploy}'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show each value in force and where it came from, with credentials hidden
    Show {
        /// Only this key or section
        key: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print one value; exits 1 if it is not set
    Get {
        key: String,
        #[command(flatten)]
        format: Format,
    },
    /// Set a key in config.yaml, keeping its comments and order
    Set {
        key: String,
        /// Text, or a YAML list or map in brackets
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a key from config.yaml, so that its default applies
    Unset { key: String },
    /// Print the path of config.yaml
    Path,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<u8> {
        let profile = context.profile()?;
        match self.verb {
            Verb::Show { key, format } => {
                let mut settings = settings(context, key.as_deref())?;
                if key.is_none() && !format.json {
                    settings.retain(|setting| !setting.value.is_null());
                }
                format.list(&settings, |setting| json!(setting), table)?;
            }
            Verb::Get { key, format } => return get(&settings(context, Some(&key))?, &key, &format),
            Verb::Set { key, value } => {
                let value = parse_value(&value)?;
                change(&profile, &key, |editor, path| editor.set(path, &value))?;
            }
            Verb::Unset { key } => change(&profile, &key, |editor, path| {
                let missing = || ConfigError::Invalid(format!("config.yaml does not set `{key}`"));
                editor.remove(path)?.then_some(()).ok_or_else(missing)
            })?,
            Verb::Path => STDOUT.line(&text::visible(&profile.config_path().to_string_lossy()))?,
        }
        Ok(SUCCESS)
    }
}

/// Loads everything that a run would, so that what is shown is also known to be valid.
fn load(profile: &Profile, inventory: &[String]) -> Result<Loaded> {
    let loaded = Config::load(profile).map_err(Error::usage)?;
    let inventory = Inventory::load(&loaded.config, inventory).map_err(Error::usage)?;
    loaded.notices.iter().chain(inventory.notices()).for_each(|notice| screen::warning(notice));
    Ok(loaded)
}

/// The settings at or under a key.
fn settings(context: &Context, key: Option<&str>) -> Result<Vec<Setting>> {
    let flag = &context.options.inventory;
    let loaded = load(&context.profile()?, flag)?;
    let variables = &loaded.variables;
    let secrets = variables.secrets().filter_map(|(name, _)| Some((name.to_owned(), variables.get(name)?)));
    let masker = Masker::new(secrets.chain(loaded.credentials()), true);

    let mut settings = loaded.settings();
    for setting in &mut settings {
        if setting.key == "inventory" && !flag.is_empty() {
            (setting.value, setting.source) = (json!(flag), Source::Flag("--inventory"));
        }
        mask(&mut setting.value, &masker);
    }
    let Some(key) = key.map(|key| key.replace("\\.", ".")) else { return Ok(settings) };
    let is_under = |setting: &Setting| setting.key == key || setting.key.starts_with(&format!("{key}."));
    if !settings.iter().any(is_under) {
        let hint = suggestion(&key, settings.iter().map(|setting| setting.key.as_str()));
        return Err(Error::Usage(format!("no setting `{key}` is in force{hint}")));
    }
    Ok(settings.into_iter().filter(is_under).collect())
}

fn mask(value: &mut Value, masker: &Masker) {
    match value {
        Value::String(text) => *text = masker.mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, masker)),
        _ => {}
    }
}

fn get(settings: &[Setting], key: &str, format: &Format) -> Result<u8> {
    let key = key.replace("\\.", ".");
    let value = match settings {
        [only] if only.key == key => only.value.clone(),
        section => {
            let set = section.iter().filter(|setting| !setting.value.is_null());
            set.filter_map(|setting| Some((setting.key.get(key.len() + 1..)?, setting.value.clone()))).collect()
        }
    };
    if format.json {
        json::print(&value)?;
    } else if !value.is_null() {
        STDOUT.line(&text::visible(&display(&value)))?;
    }
    Ok(success_if(!value.is_null()))
}

/// A value comes last, since one long list would otherwise push every source out of sight.
fn table(settings: &[Setting]) -> Table {
    let mut table = Table::new(&["KEY", "FROM", "VALUE"], "").uncut();
    for Setting { key, value, source } in settings {
        let style = if *source == Source::Default { DIM } else { PLAIN };
        table.styled_row(style, &[key, &source.to_string(), &display(value)]);
    }
    table
}

fn display(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        _ => flow(value),
    }
}

/// Only a list or a map is read as YAML, so that `*rm*` and `a: b` need no second pair of quotes.
fn parse_value(text: &str) -> Result<Value> {
    if text.starts_with(['[', '{']) {
        let node = Node::parse(text, Duplicates::Refuse).map_err(|error| Error::usage(error.message))?;
        return Ok(node.to_json());
    }
    Ok(plain_to_json(text))
}

fn change(
    profile: &Profile,
    key: &str,
    apply: impl FnOnce(&mut Editor, &[&str]) -> Result<(), ConfigError>,
) -> Result<()> {
    edit(profile, |editor| {
        let path = editor.path(key);
        apply(editor, &path.iter().map(String::as_str).collect::<Vec<_>>())
    })
    .map_err(Error::usage)?;
    // The file is valid, but it may name a variable or an inventory that is not there yet.
    if let Err(error) = load(profile, &[]) {
        screen::warning(&format!("saved, but the profile does not load yet: {error}"));
    }
    Ok(())
}
