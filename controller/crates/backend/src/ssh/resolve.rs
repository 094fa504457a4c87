//! Finds out what a destination means by asking `ssh -G`, the one complete reader of ssh_config.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use posel_config::file;
use tempfile::NamedTempFile;
use tokio::process::Command;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};

use super::host::{ACCOUNT, Host, Route};
use super::options::Options;
use super::slots::Slots;
use crate::bootstrap::printable;
use crate::{ConnectError, Dial};

static PROCESSES: Semaphore = Semaphore::const_new(16);
/// `Match exec` and host name canonicalisation can take their time.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(60);
/// Long enough for the hosts behind one bastion to share its settings, and too short to hide an edit.
const JUMP_SETTINGS_LIFE: Duration = Duration::from_secs(2);
const MAX_JUMPS: usize = 8;
const MAX_CONFIG_MIB: u64 = 16;

/// What OpenSSH assumes, of the settings that Posel has no other default for.
const DEFAULTS: [(&str, &str); 6] = [
    ("port", "22"),
    ("identityfile", "~/.ssh/id_rsa"),
    ("identityfile", "~/.ssh/id_ecdsa"),
    ("identityfile", "~/.ssh/id_ed25519"),
    ("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2"),
    ("globalknownhostsfile", "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2"),
];

/// What would be on the command line of `ssh`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    name: String,
    user: Option<String>,
    port: Option<u16>,
    key: Option<PathBuf>,
    password: Option<String>,
    options: Vec<(String, String)>,
    config: Option<PathBuf>,
}

impl Destination {
    pub fn of(dial: &Dial) -> Self {
        let settings = &dial.settings;
        Self {
            name: settings.ssh_host.clone().unwrap_or_else(|| dial.name.clone()),
            user: settings.ssh_user.clone(),
            port: settings.ssh_port,
            key: settings.ssh_key.clone(),
            password: settings.ssh_password.as_ref().map(|password| password.expose().to_owned()),
            options: settings.ssh_options.clone(),
            config: settings.ssh_config.clone().or_else(config_in_another_home),
        }
    }

    /// The last hop of a `ProxyJump` list, which is reached through the ones before it.
    fn last_hop(&self, jumps: &str) -> Result<Self, ConnectError> {
        let (earlier, hop) = jumps.rsplit_once(',').map_or((None, jumps), |(earlier, hop)| (Some(earlier), hop));
        let hop = hop.strip_prefix("ssh://").unwrap_or(hop);
        let (user, address) = hop.rsplit_once('@').map_or((None, hop), |(user, address)| (Some(user), address));
        let (name, port) = match address.rsplit_once(':') {
            Some((name, port)) if !port.ends_with(']') => (name, Some(port)),
            _ => (address, None),
        };
        let bad_port = |_| ConnectError::Refused(format!("ProxyJump {hop:?} has a bad port"));
        Ok(Self {
            name: name.trim_matches(['[', ']']).to_owned(),
            user: user.map(str::to_owned),
            port: port.map(str::parse).transpose().map_err(bad_port)?,
            options: earlier.map(|hops| ("ProxyJump".to_owned(), hops.to_owned())).into_iter().collect(),
            config: self.config.clone(),
            ..Self::default()
        })
    }

    async fn options(&self) -> Result<Options, ConnectError> {
        self.check_names()?;
        let mut ssh = Command::new("ssh");
        ssh.args(["-G", "-T"]).stdin(Stdio::null()).kill_on_drop(true);
        let _permit = PROCESSES.acquire().await;
        let copy = self.config.as_deref().filter(|config| file::has_mark(config)).map(unmarked).transpose();
        let copy =
            copy.map_err(|error| ConnectError::Refused(format!("cannot copy the SSH configuration: {error}")))?;
        if let Some(config) = copy.as_ref().map(NamedTempFile::path).or(self.config.as_deref()) {
            ssh.arg("-F").arg(config);
        }
        if let Some(user) = &self.user {
            ssh.args(["-l", user]);
        }
        if let Some(port) = self.port {
            ssh.args(["-p", &port.to_string()]);
        }
        for (keyword, value) in &self.options {
            ssh.args(["-o", &format!("{keyword}={value}")]);
        }
        ssh.args(["--", &self.name]);

        match timeout(RESOLVE_TIMEOUT, ssh.output()).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(output) if output.status.success() => Ok(Options::parse(&String::from_utf8_lossy(&output.stdout))),
            Ok(output) => Err(self.refusal(&output.stderr, copy)),
            Err(error) if error.kind() == ErrorKind::NotFound => self.options_without_ssh(),
            Err(error) => Err(ConnectError::Unavailable(format!("cannot run `ssh -G`: {error}"))),
        }
    }

    fn refusal(&self, stderr: &[u8], copy: Option<NamedTempFile>) -> ConnectError {
        let mut said = String::from_utf8_lossy(stderr).into_owned();
        if let Some((copy, original)) = copy.zip(self.config.as_ref()) {
            said = said.replace(&*copy.path().to_string_lossy(), &original.to_string_lossy());
        }
        let hint = if said.contains(r"\357\273\277") { " (save that file without a byte-order mark)" } else { "" };
        ConnectError::Refused(format!("ssh refuses its configuration: {}{hint}", printable(&said)))
    }

    fn options_without_ssh(&self) -> Result<Options, ConnectError> {
        let config = self.config.clone().unwrap_or_else(|| user_config(&ACCOUNT.home));
        // Ignoring the file could send a command to another machine than the one that it names.
        if config.metadata().is_ok_and(|file| file.len() > 0) {
            let config = config.display();
            return Err(ConnectError::Refused(format!("reading {config} takes the `ssh` program: install OpenSSH")));
        }
        let (user, name) = self.name.rsplit_once('@').map_or((None, &*self.name), |(user, name)| (Some(user), name));
        let port = self.port.map(|port| port.to_string());
        let given = [("user", self.user.as_deref().or(user)), ("port", port.as_deref())];
        let mut options = Options::default();
        (given.into_iter().filter_map(|(keyword, value)| Some((keyword, value?))))
            .chain(self.options.iter().map(|(keyword, value)| (&**keyword, &**value)))
            .chain([("hostname", name), ("user", &ACCOUNT.name)])
            .chain(DEFAULTS)
            .for_each(|(keyword, value)| options.add(keyword, value));
        Ok(options)
    }

    /// Names end up in `ProxyCommand` and `Match exec`, which a shell runs.
    fn check_names(&self) -> Result<(), ConnectError> {
        let is_plain = |name: &str| {
            !name.is_empty()
                && !name.starts_with('-')
                && !name.ends_with('\\')
                && !name.contains(|c: char| c.is_whitespace() || c.is_control() || "'\"`$;&<>|(){}".contains(c))
        };
        // A machine account's name ends with a dollar sign, which a shell leaves alone.
        let user = self.user.as_deref().map(|user| user.strip_suffix('$').unwrap_or(user));
        match [Some(&*self.name), user].into_iter().flatten().find(|name| !is_plain(name)) {
            Some(name) => Err(ConnectError::Refused(format!("{name:?} is not a valid host or user name"))),
            None => Ok(()),
        }
    }

    fn host(&self, options: Arc<Options>) -> Result<Host, ConnectError> {
        if let Some(option) = unsupported_routing(&options) {
            return Err(ConnectError::Refused(format!("the SSH option {option} is not supported")));
        }
        let missing = |what| ConnectError::Refused(format!("the SSH settings of {} have no valid {what}", self.name));
        Ok(Host {
            alias: self.name.rsplit('@').next().unwrap_or_default().to_owned(),
            hostname: options.get("hostname").ok_or_else(|| missing("host name"))?.to_owned(),
            port: options.get("port").and_then(|port| port.parse().ok()).ok_or_else(|| missing("port"))?,
            user: options.all("user").first().ok_or_else(|| missing("user"))?.clone(),
            route: Route::Direct,
            key: self.key.clone(),
            password: self.password.clone(),
            options,
        })
    }
}

type Resolved = Option<(Instant, Arc<Options>)>;

#[derive(Default)]
pub(super) struct Resolver {
    jumps: Slots<Destination, Mutex<Resolved>>,
}

impl Resolver {
    /// Resolves the destination and every jump host on the way to it.
    pub async fn resolve(&self, mut destination: Destination) -> Result<Arc<Host>, ConnectError> {
        let mut host = destination.host(Arc::new(destination.options().await?))?;
        let mut behind = Vec::new();
        while let Some(jumps) = host.options.get("proxyjump") {
            if behind.len() == MAX_JUMPS {
                return Err(ConnectError::Refused(format!("ProxyJump loops, or has more than {MAX_JUMPS} hops")));
            }
            destination = destination.last_hop(&host.expand(jumps)?)?;
            behind.push(host);
            host = destination.host(self.jump_options(&destination).await?)?;
        }
        if let Some(command) = host.options.get("proxycommand") {
            host.route = Route::Command(host.expand(command)?);
        }
        Ok(behind.into_iter().rfold(Arc::new(host), |jump, host| Arc::new(Host { route: Route::Jump(jump), ..host })))
    }

    async fn jump_options(&self, jump: &Destination) -> Result<Arc<Options>, ConnectError> {
        let slot = self.jumps.get(jump.clone());
        let mut resolved = slot.lock().await;
        if let Some((_, options)) = resolved.as_ref().filter(|(at, _)| at.elapsed() < JUMP_SETTINGS_LIFE) {
            return Ok(options.clone());
        }
        let options = Arc::new(jump.options().await?);
        *resolved = Some((Instant::now(), options.clone()));
        Ok(options)
    }
}

/// A copy in plain UTF-8, since `ssh` takes a byte-order mark for the start of a keyword.
fn unmarked(config: &Path) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new()?;
    copy.write_all(file::read_lossy(config, MAX_CONFIG_MIB).map_err(io::Error::other)?.as_bytes())?;
    Ok(copy)
}

fn unsupported_routing(options: &Options) -> Option<&'static str> {
    if options.is_on("proxyusefdpass") && options.get("proxycommand").is_some() {
        Some("ProxyUseFdpass")
    } else {
        options.get("bindinterface").map(|_| "BindInterface")
    }
}

fn user_config(home: &Path) -> PathBuf {
    home.join(".ssh/config")
}

/// `ssh` ignores `$HOME`, but the inventory's aliases come from there, and must mean the same here.
fn config_in_another_home() -> Option<PathBuf> {
    std::env::home_dir()
        .filter(|home| *home != ACCOUNT.home)
        .map(|home| user_config(&home))
        .filter(|file| file.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_hop_is_reached_through_the_earlier_ones() {
        let hop = Destination::default().last_hop("a,b:2,me@corp@[::1]:2222").unwrap();
        assert_eq!((&*hop.name, hop.user.as_deref(), hop.port), ("::1", Some("me@corp"), Some(2222)));
        assert_eq!(hop.options, [("ProxyJump".to_owned(), "a,b:2".to_owned())]);

        let hop = Destination::default().last_hop("[fe80::1]").unwrap();
        assert_eq!((&*hop.name, hop.port, hop.options.len()), ("fe80::1", None, 0));
    }

    #[test]
    fn a_name_is_never_an_option_or_a_command() {
        let check = |name: &str| Destination { name: name.to_owned(), ..Destination::default() }.check_names();
        for name in ["-oProxyCommand=true", "a b", "a;b", "$(true)", "a\nb", ""] {
            assert!(check(name).is_err(), "{name:?}");
        }
        check("deploy@web-01.example.org").unwrap();
    }
}
