//! Every target that a profile knows.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;
use posel_config::{BackendKind, Config, ConfigError, TargetConfig, Watch};

use crate::{
    LOCAL, MAX_TARGETS, MAX_VALUES, Origin, SelectError, Selector, TERMINAL, Target,
    address::{self, AddressError},
    aliases::Aliases,
    ansible, check_name, natural_order, range,
};

type Targets = IndexMap<String, Arc<Target>>;

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Inventory {
    files: Arc<Files>,
    joined: Arc<Targets>,
}

/// What the profile's files say.
#[derive(Debug)]
struct Files {
    local: Arc<Target>,
    /// The `terminal` target, unless that is `local`.
    terminal: Option<Arc<Target>>,
    terminal_is_explicit: bool,
    members: Targets,
    has_sources: bool,
    ssh_config: Option<PathBuf>,
    /// Read when a selector first needs them.
    aliases: OnceLock<Result<(Targets, Watch), SelectError>>,
    notices: Vec<String>,
    watch: Watch,
}

impl Inventory {
    /// Sources from the command line take the place of the `inventory` key.
    pub fn load(config: &Config, override_sources: &[String]) -> Result<Self, ConfigError> {
        check_rules(config)?;
        let sources = if override_sources.is_empty() { &config.inventory } else { override_sources };
        let ansible::Hosts { targets: hosts, notices, watch } = ansible::read(sources)?;

        let is_local = config.terminal.backend == BackendKind::Local;
        let local = if is_local { config.terminal.clone() } else { TargetConfig::default() };
        let mut local = Target::new(LOCAL, local, Origin::Local);
        let terminal = (!is_local).then(|| Target::new(TERMINAL, config.terminal.clone(), Origin::Terminal));

        let mut members = Targets::new();
        for target in entries(config)?.into_iter().chain(hosts) {
            let name = target.name.clone();
            let invalid = |reason| Err(ConfigError::Invalid(format!("the target `{name}` {reason}")));
            if name == LOCAL && target.settings.backend == BackendKind::Local {
                local.labels.extend(target.labels);
                local.groups.extend(target.groups);
            } else if name == LOCAL || (name == TERMINAL && terminal.is_some()) {
                return invalid("has the name of a built-in one; rename it");
            } else if members.insert(name.clone(), complete(target, config.ssh_config.as_ref())).is_some() {
                return invalid("is defined twice: by two entries of `targets`, or by one and an Ansible inventory");
            }
        }
        let files = Files {
            local: Arc::new(local),
            terminal: terminal.map(|target| complete(target, config.ssh_config.as_ref())),
            terminal_is_explicit: config.terminal_is_explicit,
            has_sources: !sources.is_empty(),
            members,
            ssh_config: config.ssh_config.clone(),
            aliases: OnceLock::new(),
            notices,
            watch,
        };
        Ok(Self { files: Arc::new(files), joined: Arc::default() })
    }

    /// The same with these joined workers in place of any earlier ones. None can take the name of another target,
    /// but an entry with `backend: joined` gives the worker of its name settings and more labels.
    pub fn with_joined(&self, workers: impl IntoIterator<Item = (String, BTreeMap<String, String>)>) -> Self {
        let bare = Self { files: self.files.clone(), joined: Arc::default() };
        let is_free = |name: &str| check_name(name).is_ok() && !matches!(bare.named(name), Ok(Some(_)));
        let settings = Arc::new(TargetConfig { backend: BackendKind::Joined, ..TargetConfig::default() });
        let joined = workers.into_iter().filter_map(|(name, mut labels)| {
            let target = match self.files.members.get(&name) {
                Some(entry) if entry.settings.backend == BackendKind::Joined => Target::clone(entry),
                _ if is_free(&name) => Target::new(&name, settings.clone(), Origin::Joined),
                _ => return None,
            };
            labels.extend(target.labels.clone());
            Some((name, Arc::new(Target { labels, ..target })))
        });
        Self { joined: Arc::new(joined.collect()), files: self.files.clone() }
    }

    /// The `terminal` target.
    pub fn default_target(&self) -> Arc<Target> {
        self.files.terminal.as_ref().unwrap_or(&self.files.local).clone()
    }

    /// Whether `exec` needs `--on`: with a fleet at hand, a forgotten flag must not run the command here.
    pub fn needs_selector(&self) -> bool {
        self.is_configured() && !self.files.terminal_is_explicit
    }

    /// The inventory, or without one `local` and the SSH aliases; and the `terminal` target if that is elsewhere.
    pub fn list(&self) -> Result<Vec<Arc<Target>>, SelectError> {
        let mut targets: Vec<_> = self.members().chain(&self.files.terminal).cloned().collect();
        if !self.is_configured() {
            targets.extend(self.aliases()?.values().chain([&self.files.local]).cloned());
        }
        targets.sort_unstable_by(|a, b| natural_order(&a.name, &b.name));
        Ok(targets)
    }

    pub fn passwords(&self) -> impl Iterator<Item = &str> {
        self.files.members.values().filter_map(|target| Some(target.settings.ssh_password.as_ref()?.expose()))
    }

    /// What could not be read, though the rest can be used.
    pub fn notices(&self) -> &[String] {
        &self.files.notices
    }

    /// Whether a file that it was read from has changed since. It costs a `stat` call for each.
    pub fn changed(&self) -> bool {
        let aliases = self.files.aliases.get();
        self.files.watch.changed()
            || aliases.is_some_and(|read| read.as_ref().map_or(true, |(_, watch)| watch.changed()))
    }

    /// The target of that very name: a built-in one, one of the inventory, or an SSH alias.
    pub fn named(&self, name: &str) -> Result<Option<Arc<Target>>, SelectError> {
        let built_in = self.built_in().find(|target| target.name == name);
        match built_in.or_else(|| self.joined.get(name)).or_else(|| self.files.members.get(name)) {
            Some(target) => Ok(Some(target.clone())),
            None => Ok(self.aliases()?.get(name).cloned()),
        }
    }

    pub fn is_configured(&self) -> bool {
        self.files.has_sources || self.members().next().is_some()
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.files.members.values().filter(|entry| !self.joined.contains_key(&entry.name)).chain(self.joined.values())
    }

    pub(crate) fn built_in(&self) -> impl Iterator<Item = &Arc<Target>> {
        [&self.files.local].into_iter().chain(&self.files.terminal)
    }

    pub(crate) fn ad_hoc(&self, address: &str) -> Result<Arc<Target>, AddressError> {
        let settings = address::settings(address, &self.default_target().settings)?;
        Ok(complete(Target::new(address, settings, Origin::AdHoc), self.files.ssh_config.as_ref()))
    }

    pub(crate) fn aliases(&self) -> Result<&Targets, SelectError> {
        let read = self.files.aliases.get_or_init(|| {
            let ssh_config = self.files.ssh_config.as_ref();
            let Aliases { names, watch, .. } = Aliases::read(ssh_config.map(PathBuf::as_path))
                .map_err(|error| SelectError::SshConfig(error.to_string()))?;
            let timeout = self.default_target().settings.timeout;
            let settings = Arc::new(TargetConfig { backend: BackendKind::Ssh, timeout, ..TargetConfig::default() });
            let names = names.into_iter().filter(|name| self.built_in().all(|target| target.name != *name));
            let targets = names.map(|name| {
                (name.clone(), complete(Target::new(name, settings.clone(), Origin::SshAlias), ssh_config))
            });
            Ok((targets.collect(), watch))
        });
        read.as_ref().map(|(targets, _)| targets).map_err(Clone::clone)
    }
}

/// The entries of `targets`, with their ranges and pools written out.
fn entries(config: &Config) -> Result<Vec<Target>, ConfigError> {
    let (mut targets, mut values) = (Vec::new(), 0);
    for (pattern, settings) in &config.targets {
        let invalid = |cause: &dyn ToString| {
            ConfigError::Invalid(format!("config.yaml: targets.{pattern}: {}", cause.to_string()))
        };
        let (count, settings) = (settings.count, Arc::new(TargetConfig { count: None, ..settings.clone() }));
        let names = range::expand(pattern).map_err(|error| invalid(&error))?;
        let weight = Target::new(pattern, settings.clone(), Origin::Inventory).weight();
        values += weight * names.len() * count.unwrap_or(1) as usize;
        if values > MAX_VALUES {
            return Err(invalid(&format!("past the limit of {MAX_VALUES} labels, counted over all targets")));
        }
        for name in names {
            check_name(&name).map_err(|error| invalid(&error))?;
            let entry = Target::new(&name, settings.clone(), Origin::Inventory);
            match count {
                None => targets.push(entry),
                Some(count) => targets.extend((1..=count).map(|number| Target {
                    name: format!("{name}-{number}"),
                    groups: [name.clone()].into(),
                    ..entry.clone()
                })),
            }
            if targets.len() > MAX_TARGETS {
                return Err(invalid(&format!("there are more than the limit of {MAX_TARGETS} targets")));
            }
        }
    }
    Ok(targets)
}

/// Gives an SSH target all that its back end needs, so that it can be journalled on its own.
fn complete(mut target: Target, ssh_config: Option<&PathBuf>) -> Arc<Target> {
    if target.settings.backend == BackendKind::Ssh {
        let settings = Arc::make_mut(&mut target.settings);
        settings.ssh_host.get_or_insert_with(|| target.name.clone());
        settings.ssh_config = settings.ssh_config.take().or_else(|| ssh_config.cloned());
    }
    Arc::new(target)
}

/// A rule is matched one target at a time, where a malformed selector could no longer be reported.
fn check_rules(config: &Config) -> Result<(), ConfigError> {
    let rules = config.approvals.rules.iter().enumerate().map(|(at, rule)| (format!("approvals.rules.{at}"), &rule.on));
    let secrets = config.secrets.iter().map(|(name, secret)| (format!("secrets.{name}"), &secret.on));
    for (path, selector) in rules.chain(secrets) {
        if let Some(Err(error)) = selector.as_deref().map(str::parse::<Selector>) {
            return Err(ConfigError::Invalid(format!("config.yaml: {path}.on: {error}")));
        }
    }
    Ok(())
}
