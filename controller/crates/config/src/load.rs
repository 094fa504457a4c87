//! From a profile's files to its configuration.

use std::path::Path;

use crate::{
    Config, ConfigError, LineError, Profile, Variables, Watch,
    decode::{Lookup, decode},
    expand::references,
    file,
    finish::Finisher,
    hermes, is_credential,
    yaml::{Duplicates, Node},
};

pub(crate) const MAX_MIB: u64 = 8;

#[derive(Debug, Clone)]
pub struct Loaded {
    pub config: Config,
    pub variables: Variables,
    /// To be shown once.
    pub notices: Vec<String>,
    pub(crate) root: Node,
    watch: Watch,
}

impl Config {
    /// A profile with no files has the defaults.
    pub fn load(profile: &Profile) -> Result<Loaded, ConfigError> {
        let path = profile.config_path();
        let mut watch = Watch::default();
        watch.add(&path);
        watch.add(&profile.env_path());
        let variables = Variables::load(profile)?;
        let text = file::read_optional(&path, MAX_MIB)?;
        let Parsed { config, unused, root } =
            parse(&text, &|name| variables.get(name), profile.dir()).map_err(|error| error.in_file(&path))?;
        let notice =
            format!("{}: ignoring Hermes keys that Posel has no use for: {}", path.display(), unused.join(", "));
        let mut notices = if unused.is_empty() { Vec::new() } else { vec![notice] };
        if config
            .toolsets
            .as_deref()
            .is_some_and(|names| names != ["hermes-cli"] && config.allowed_toolsets() != Some(names))
        {
            notices.push(format!("{}: `toolsets` has no effect, since `platform_toolsets.cli` wins", path.display()));
        }
        Ok(Loaded { config, variables, notices, root, watch })
    }

    /// Reads the text of a `config.yaml` whose relative paths start at `base`.
    pub fn parse(text: &str, variables: &Variables, base: &Path) -> Result<Self, LineError> {
        parse(text, &|name| variables.get(name), base).map(|parsed| parsed.config)
    }
}

pub(crate) struct Parsed {
    config: Config,
    unused: Vec<String>,
    root: Node,
}

pub(crate) fn parse(text: &str, lookup: Lookup<'_>, base: &Path) -> Result<Parsed, LineError> {
    let mut root = Node::parse(text, Duplicates::Refuse)?;
    hermes::modernise(&mut root);
    let (mut config, unused) = decode(&root, lookup)?;
    Finisher { root: &root, base, lookup }.finish(&mut config)?;
    Ok(Parsed { config, unused, root })
}

impl Loaded {
    /// Whether `config.yaml` or `.env` has changed since. It costs two `stat` calls.
    pub fn changed(&self) -> bool {
        self.watch.changed()
    }

    /// The credentials that `config.yaml` holds or refers to, each with a name to mask it as.
    pub fn credentials(&self) -> Vec<(String, String)> {
        let config = &self.config;
        let mut found = Vec::new();
        for (_, model) in config.models() {
            found.extend(model.api_key.iter().map(|key| ("api_key", key.as_str())));
            found.extend(model.extra_headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        }
        found.extend(config.delegation.api_key.iter().map(|key| ("api_key", key.as_str())));
        let media = [&config.tts.openai, &config.image_gen.openai];
        found.extend(media.into_iter().filter_map(|api| Some(("api_key", api.api_key.as_deref()?))));
        for server in config.mcp_servers.values() {
            found.extend(server.env.iter().chain(&server.headers).map(|(name, value)| (name.as_str(), value.as_str())));
            found.extend(server.oauth.client_secret.iter().map(|secret| ("client_secret", secret.as_str())));
        }
        for target in config.targets.values().chain([&config.terminal]) {
            found.extend(target.ssh_password.iter().map(|password| ("ssh_password", password.expose())));
            found.extend(target.docker_env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        }
        let found = found.into_iter().filter(|(name, value)| is_credential(name) && !value.is_empty());
        let bare = |value: &str| value.strip_prefix("Bearer ").unwrap_or(value).to_owned();
        found.map(|(name, value)| (name.to_uppercase().replace('-', "_"), bare(value))).collect()
    }

    /// The variables that the file takes model keys from. No command may get them.
    pub fn model_key_variables(&self) -> Vec<String> {
        let (mut names, delegation) = (Vec::new(), self.config.delegation.model_config());
        for (path, model) in self.config.models().into_iter().chain([(vec!["delegation".to_owned()], &delegation)]) {
            names.extend(model.key_env.clone());
            let Some(node) = hermes::find(&self.root, &path) else { continue };
            let headers = model.extra_headers.keys().filter(|name| is_credential(name));
            let keys = headers.map(|name| hermes::find(node, &["extra_headers", name]));
            let written = keys.chain([hermes::find(node, &["api_key"])]).flatten().filter_map(Node::text);
            names.extend(written.flat_map(references));
        }
        names
    }
}
