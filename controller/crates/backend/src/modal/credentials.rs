//! Modal's token and address, from where its own client takes them: a variable, else a profile in `~/.modal.toml`.

use std::path::PathBuf;

use posel_config::{Password, Variables, file};
use toml::{Table, Value};

use crate::ConnectError;

const SERVERS: &str = "https://api.modal.com,https://api.modal2.com";
const MAX_MIB: u64 = 1;

#[derive(Clone, PartialEq)]
pub(super) struct Credentials {
    pub token_id: String,
    pub token_secret: Password,
    /// Empty for the workspace's default.
    pub environment: String,
    /// Each stands in for the one before it.
    pub servers: Vec<String>,
}

impl Credentials {
    pub fn find(variables: &Variables) -> Result<Self, ConnectError> {
        let file = ProfileFile::read(variables)?;
        let profile = file.chosen(variable(variables, "MODAL_PROFILE"))?;
        let setting = |key: &str| {
            let written = profile.and_then(|profile| profile.get(key));
            match (variable(variables, &format!("MODAL_{}", key.to_uppercase())), written) {
                (None, Some(Value::String(text))) => Ok(filled(text)),
                (None, Some(_)) => Err(file.invalid(&format!("{key} must be in quotes"))),
                (value, _) => Ok(value),
            }
        };
        let (Some(token_id), Some(token_secret)) = (setting("token_id")?, setting("token_secret")?) else {
            return Err(ConnectError::Refused(format!(
                "no Modal credentials: set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET, or run `modal token new`, which \
                 puts token_id and token_secret in the active profile of {}",
                file.path.display()
            )));
        };
        Ok(Self {
            token_id,
            token_secret: Password::new(token_secret),
            environment: setting("environment")?.unwrap_or_default(),
            servers: setting("server_url")?.as_deref().unwrap_or(SERVERS).split(',').filter_map(filled).collect(),
        })
    }
}

/// The secrets in Modal's file, each with a name to mask it as.
pub fn stored_secrets(variables: &Variables) -> Vec<(String, String)> {
    let profiles = ProfileFile::read(variables).map(|file| file.profiles).unwrap_or_default();
    let secrets = profiles.values().filter_map(|profile| filled(profile.get("token_secret")?.as_str()?));
    secrets.map(|secret| ("MODAL_TOKEN_SECRET".to_owned(), secret)).collect()
}

struct ProfileFile {
    path: PathBuf,
    profiles: Table,
}

impl ProfileFile {
    fn read(variables: &Variables) -> Result<Self, ConnectError> {
        let path = variable(variables, "MODAL_CONFIG_PATH").unwrap_or_else(|| "~/.modal.toml".to_owned());
        let mut file = Self { path: file::resolve_path(path, ".".as_ref()), profiles: Table::new() };
        let text = file::read_optional(&file.path, MAX_MIB)
            .map_err(|error| ConnectError::Refused(format!("cannot read Modal's credentials: {error}")))?;
        // The parser's own report quotes the line, which may hold the secret.
        file.profiles = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            file.invalid(&format!("line {}: {}", before.matches('\n').count() + 1, error.message().trim()))
        })?;
        Ok(file)
    }

    /// Never a guess: another profile is another workspace's bill.
    fn chosen(&self, name: Option<String>) -> Result<Option<&Value>, ConnectError> {
        if let Some(name) = name {
            let found = self.profiles.get(&name).map(Some);
            return found
                .ok_or_else(|| self.invalid(&format!("it has no profile `{name}`, which MODAL_PROFILE names")));
        }
        let is_active = |profile: &&Value| profile.get("active").and_then(Value::as_bool) == Some(true);
        match self.profiles.values().filter(is_active).collect::<Vec<_>>()[..] {
            [] => Ok(self.profiles.get("default")),
            [active] => Ok(Some(active)),
            _ => Err(self.invalid("more than one profile is active; choose one with MODAL_PROFILE")),
        }
    }

    fn invalid(&self, cause: &str) -> ConnectError {
        ConnectError::Refused(format!("cannot read Modal's credentials: {}: {cause}", self.path.display()))
    }
}

fn variable(variables: &Variables, name: &str) -> Option<String> {
    filled(&variables.get(name)?)
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
