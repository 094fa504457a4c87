//! One SSH server, with everything that the configuration says about reaching it.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use uzers::os::unix::UserExt;

use super::options::{Options, expand_tokens};
use crate::ConnectError;

const DEFAULT_CONNECT_TIMEOUT_SECONDS: u32 = 10;

/// The account that Posel runs as. Like `ssh`, this goes by the user database before the environment.
pub(super) static ACCOUNT: LazyLock<Account> =
    LazyLock::new(|| match uzers::get_user_by_uid(uzers::get_current_uid()) {
        Some(user) => Account { name: user.name().to_string_lossy().into_owned(), home: user.home_dir().to_owned() },
        None => {
            Account { name: std::env::var("USER").unwrap_or_default(), home: std::env::home_dir().unwrap_or_default() }
        }
    });

pub(super) struct Account {
    pub name: String,
    pub home: PathBuf,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Host {
    /// The name that was asked for.
    pub alias: String,
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub route: Route,
    /// The target's own key and password, which are tried before any other.
    pub key: Option<PathBuf>,
    pub password: Option<String>,
    pub options: Arc<Options>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Route {
    Direct,
    Command(String),
    Jump(Arc<Host>),
}

impl Host {
    pub fn connect_timeout(&self) -> Duration {
        let seconds = self.options.number("connecttimeout").filter(|&seconds| seconds > 0);
        Duration::from_secs(seconds.unwrap_or(DEFAULT_CONNECT_TIMEOUT_SECONDS).into())
    }

    /// The name that its key is known by, without a port.
    pub fn key_name(&self) -> String {
        self.options.get("hostkeyalias").unwrap_or(&self.hostname).to_lowercase()
    }

    /// The name that its key is filed under in known_hosts.
    pub fn known_as(&self) -> String {
        if self.port == 22 || self.options.get("hostkeyalias").is_some() {
            self.key_name()
        } else {
            format!("[{}]:{}", self.key_name(), self.port)
        }
    }

    /// The value of one of the tokens of ssh_config(5).
    pub fn token(&self, token: char) -> Option<String> {
        let local = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Some(match token {
            'd' => ACCOUNT.home.to_string_lossy().into_owned(),
            'h' => self.hostname.clone(),
            'i' => uzers::get_current_uid().to_string(),
            'j' => self.options.get("proxyjump").unwrap_or_default().to_owned(),
            'k' => self.options.get("hostkeyalias").unwrap_or(&self.alias).to_owned(),
            'L' => local().split('.').next()?.to_owned(),
            'l' => local(),
            'n' => self.alias.clone(),
            'p' => self.port.to_string(),
            'r' => self.user.clone(),
            'u' => ACCOUNT.name.clone(),
            _ => return None,
        })
    }

    pub fn expand(&self, text: &str) -> Result<String, ConnectError> {
        expand_tokens(text, |token| self.token(token))
    }

    /// Expands tokens, `${VARIABLE}` and `~` in a path.
    pub fn expand_path(&self, text: &str) -> Result<PathBuf, ConnectError> {
        let (mut path, mut rest) = (String::new(), text);
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
        {
            path += &self.expand(before)?;
            path += &std::env::var(name).map_err(|_| ConnectError::Refused(format!("{text}: {name} is not set")))?;
            rest = after;
        }
        Ok(expand_tilde(&(path + &self.expand(rest)?)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} port {}", self.hostname, self.port)
    }
}

pub(super) fn expand_tilde(path: &str) -> PathBuf {
    let home = path.strip_prefix('~').and_then(|path| path.split_once('/')).and_then(|(user, rest)| match user {
        "" => Some(ACCOUNT.home.join(rest)),
        user => Some(uzers::get_user_by_name(user)?.home_dir().join(rest)),
    });
    home.unwrap_or_else(|| path.into())
}
