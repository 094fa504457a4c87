//! A profile is a directory that holds one configuration, its secrets and its database.

use std::{
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use crate::{ConfigError, file, suggestion};

const DEFAULT: &str = "default";
const MAX_NAME: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Profile {
    name: String,
    dir: PathBuf,
}

impl Profile {
    /// The profile of that name in `$POSEL_HOME`, or without a name the one in use.
    pub fn locate(name: Option<&str>) -> Result<Self, ConfigError> {
        Home::locate()?.profile(name)
    }

    /// The default profile of the home in `dir`, which must exist.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { name: DEFAULT.to_owned(), dir: dir.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn config_path(&self) -> PathBuf {
        self.dir.join("config.yaml")
    }

    pub fn env_path(&self) -> PathBuf {
        self.dir.join(".env")
    }

    /// The key to the secrets in the database that are not in `.env`.
    pub fn key_path(&self) -> PathBuf {
        self.dir.join("posel.key")
    }

    pub fn database_path(&self) -> PathBuf {
        self.dir.join("posel.db")
    }

    pub fn socket_path(&self) -> PathBuf {
        self.dir.join("controller.sock")
    }

    /// Holds what can be made again. Whoever writes there creates it.
    pub fn cache_dir(&self) -> PathBuf {
        self.dir.join("cache")
    }

    /// Holds the images and speech that tools made, in a folder for each session.
    pub fn files_dir(&self) -> PathBuf {
        self.dir.join("session-files")
    }

    /// All that Posel keeps in the directory, whether or not it is there yet. Other files in it are the user's.
    pub fn own_paths(&self) -> Vec<PathBuf> {
        let database = ["posel.db-wal", "posel.db-shm", "posel.db-journal"];
        let others = ["controller.lock", "serve.log", "login.json", "ca.pem", "joined"];
        let named = [
            self.config_path(),
            self.env_path(),
            self.key_path(),
            self.database_path(),
            self.socket_path(),
            self.cache_dir(),
            self.files_dir(),
        ];
        named.into_iter().chain(database.into_iter().chain(others).map(|name| self.dir.join(name))).collect()
    }
}

/// `$POSEL_HOME`: the default profile, with the others inside it.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn locate() -> Result<Self, ConfigError> {
        let named = std::env::var_os("POSEL_HOME").filter(|dir| !dir.is_empty());
        let dir = named
            .map(|dir| file::resolve_path(dir, Path::new("")))
            .or_else(|| Some(std::env::home_dir()?.join(".posel")))
            .ok_or_else(|| ConfigError::Invalid("there is no home directory; set POSEL_HOME".to_owned()))?;
        std::path::absolute(&dir).map(Self).map_err(ConfigError::io(&dir))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// All that Posel keeps here, but for the directory of `profile`, which may also hold its user's files.
    pub fn own_paths_beside(&self, profile: &Profile) -> Vec<PathBuf> {
        let (default, profiles) = (Profile::at(&self.0), self.0.join("profiles"));
        let mut paths = vec![self.active_path()];
        if profile.dir != default.dir {
            paths.extend(default.own_paths());
        }
        if profile.dir.starts_with(&profiles) {
            let others =
                self.list().unwrap_or_default().into_iter().filter(|other| other != profile && *other != default);
            paths.extend(others.map(|other| other.dir));
        } else {
            paths.push(profiles);
        }
        paths
    }

    /// Only the default profile is made on first use: a mistyped name must not run with no rules.
    pub fn profile(&self, name: Option<&str>) -> Result<Profile, ConfigError> {
        let name = match name {
            Some(name) => name.to_owned(),
            None => self.active()?,
        };
        let dir = self.dir_of(&name)?;
        if name == DEFAULT {
            private_dir().recursive(true).create(&dir).map_err(ConfigError::io(&dir))?;
        } else if !dir.is_dir() {
            let hint = suggestion(&name, self.list()?.iter().map(Profile::name));
            return Err(ConfigError::Invalid(format!(
                "there is no profile `{name}`{hint} (`posel profile create {name}` makes it)"
            )));
        }
        Ok(Profile { name, dir })
    }

    /// The profile that is used when none is named.
    pub fn active(&self) -> Result<String, ConfigError> {
        let name = file::read_optional(&self.active_path(), 1)?;
        Ok(Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or(DEFAULT).to_owned())
    }

    pub fn activate(&self, name: &str) -> Result<(), ConfigError> {
        self.profile(Some(name))?;
        file::rewrite(&self.active_path(), 1, None, |_| Ok(format!("{name}\n")))
    }

    /// All profiles, the default first.
    pub fn list(&self) -> Result<Vec<Profile>, ConfigError> {
        let dir = self.0.join("profiles");
        let mut profiles = Vec::new();
        if dir.exists() {
            let entries = fs::read_dir(&dir).map_err(ConfigError::io(&dir))?.flatten();
            let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
            profiles.extend(names.filter_map(|name| Some(Profile { dir: self.dir_of(&name).ok()?, name })));
            profiles.retain(|profile| profile.name != DEFAULT && profile.dir.is_dir());
            profiles.sort_by(|a, b| a.name.cmp(&b.name));
        }
        profiles.insert(0, Profile::at(&self.0));
        Ok(profiles)
    }

    pub fn create(&self, name: &str) -> Result<Profile, ConfigError> {
        let dir = self.dir_of(name)?;
        if name == DEFAULT || dir.exists() {
            return Err(ConfigError::Invalid(format!("the profile `{name}` exists already")));
        }
        private_dir().recursive(true).create(&dir).map_err(ConfigError::io(&dir))?;
        Ok(Profile { name: name.to_owned(), dir })
    }

    /// The profile of that name, unless it is the default one, which holds all the others.
    pub fn deletable(&self, name: &str) -> Result<Profile, ConfigError> {
        if name == DEFAULT {
            return Err(ConfigError::Invalid("the default profile cannot be deleted".to_owned()));
        }
        self.profile(Some(name))
    }

    /// Removes a profile with its secrets and history.
    pub fn delete(&self, name: &str) -> Result<(), ConfigError> {
        let profile = self.deletable(name)?;
        if self.active()? == name {
            self.activate(DEFAULT)?;
        }
        fs::remove_dir_all(&profile.dir).map_err(ConfigError::io(&profile.dir))
    }

    /// Where the profile of that name is, or would be.
    fn dir_of(&self, name: &str) -> Result<PathBuf, ConfigError> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
        if name.is_empty() || name.len() > MAX_NAME || name.starts_with('-') || !name.chars().all(allowed) {
            return Err(ConfigError::Invalid(format!(
                "{name:?} is not a profile name: use up to {MAX_NAME} lower-case letters, digits, `-` and `_`"
            )));
        }
        Ok(if name == DEFAULT { self.0.clone() } else { self.0.join("profiles").join(name) })
    }

    fn active_path(&self) -> PathBuf {
        self.0.join("active_profile")
    }
}

fn private_dir() -> fs::DirBuilder {
    let mut builder = fs::DirBuilder::new();
    builder.mode(0o700);
    builder
}
