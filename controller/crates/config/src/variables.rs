//! The variables of a profile: the process's environment, then `.env`.

use indexmap::IndexMap;

use crate::{ConfigError, Profile, VariableSource, dotenv, file};

const MAX_MIB: u64 = 4;

#[derive(Clone, Default)]
pub struct Variables {
    file: IndexMap<String, String>,
}

impl Variables {
    pub fn load(profile: &Profile) -> Result<Self, ConfigError> {
        let path = profile.env_path();
        let text = file::read_optional(&path, MAX_MIB)?;
        let entries = dotenv::parse(&text).map_err(|error| error.in_file(&path))?;
        Ok(entries.into_iter().map(|entry| (entry.name, entry.value)).collect())
    }

    /// The environment wins over `.env`, unless its value is empty.
    pub fn get(&self, name: &str) -> Option<String> {
        match self.source(name) {
            VariableSource::Environment => std::env::var(name).ok(),
            _ => self.file.get(name).cloned(),
        }
    }

    pub fn source(&self, name: &str) -> VariableSource {
        match std::env::var(name) {
            Ok(value) if !value.is_empty() || !self.file.contains_key(name) => VariableSource::Environment,
            _ if self.file.contains_key(name) => VariableSource::EnvFile,
            _ => VariableSource::Unset,
        }
    }

    /// The entries of `.env` as they are written there: the known secrets. [`Self::get`] gives the value in force.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.file.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Stores a value in `.env`, which keeps its other lines and gets mode 0600.
    pub fn set(profile: &Profile, name: &str, value: &str) -> Result<(), ConfigError> {
        Self::check_name(name)?;
        if value.contains('\0') {
            return Err(ConfigError::Invalid("a variable cannot hold a NUL byte".to_owned()));
        }
        Self::replace(profile, name, Some(value)).map(drop)
    }

    /// Removes a name from `.env`, and tells whether it was there.
    pub fn remove(profile: &Profile, name: &str) -> Result<bool, ConfigError> {
        Self::replace(profile, name, None)
    }

    /// The message leaves the name out, since a mistaken `NAME=value` holds the secret.
    pub fn check_name(name: &str) -> Result<(), ConfigError> {
        dotenv::is_name(name).then_some(()).ok_or_else(|| ConfigError::Invalid(dotenv::NAME_RULE.to_owned()))
    }

    fn replace(profile: &Profile, name: &str, value: Option<&str>) -> Result<bool, ConfigError> {
        let path = profile.env_path();
        let mut changed = false;
        file::rewrite(&path, MAX_MIB, Some(0o600), |old| {
            let new = dotenv::replace(old, name, value).map_err(|error| error.in_file(&path))?;
            changed = new != old;
            Ok(new)
        })?;
        Ok(changed)
    }
}

/// Variables as if `.env` held these entries.
impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        Self { file: entries.into_iter().collect() }
    }
}

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.file.keys()).finish()
    }
}
