//! Which values are secret, and which commands get them.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::Path,
};

use bytes::Bytes;
use posel_backend::VENDOR_KEY_VARIABLES;
use posel_config::{BackendKind, Loaded, Profile, is_credential};
use posel_guard::Masker;
use posel_inventory::Target;
use posel_model::PROVIDER_KEY_VARIABLES;
use posel_proto::{process::Program, work::Kind};

use crate::{
    session::Session,
    tools::{ToolError, excerpt},
};

/// Posel's own credentials.
const OWN_VARIABLES: [&str; 4] =
    ["POSEL_TOKEN", "POSEL_DATABASE", "POSEL_CLUSTER_KEY", crate::cluster::ETCD_PASSWORD_VARIABLE];
/// How `posel mcp add` names the credentials that it stores.
const MCP_PREFIX: &str = "MCP_";
/// However many secrets there are, their names take no more of the prompt than this.
const NAMES_BYTES: usize = 2000;

/// The variables that no command gets, whatever it or the configuration says.
fn reserved(loaded: &Loaded) -> Vec<String> {
    let fixed = PROVIDER_KEY_VARIABLES
        .iter()
        .chain(&OWN_VARIABLES)
        .chain(&posel_telemetry::HEADER_VARIABLES)
        .chain(&posel_web::KEY_VARIABLES)
        .chain(&[posel_media::VOICE_KEY])
        .map(|name| (*name).to_owned());
    fixed.chain(loaded.model_key_variables()).collect()
}

fn uses(loaded: &Loaded, backend: BackendKind) -> bool {
    loaded.config.targets.values().chain([&loaded.config.terminal]).any(|target| target.backend == backend)
}

/// The tokens with which this profile makes sandboxes. Only the configuration can send them to another machine.
fn sandbox_keys(loaded: &Loaded) -> impl Iterator<Item = &'static str> {
    VENDOR_KEY_VARIABLES.into_iter().filter(|(_, backend)| uses(loaded, *backend)).map(|(name, _)| name)
}

/// The variables that no command inherits.
pub fn withheld_variables(loaded: &Loaded) -> Vec<String> {
    let secrets = loaded.variables.secrets().map(|(name, _)| name.to_owned());
    let secrets = secrets.chain(sandbox_keys(loaded).map(str::to_owned));
    reserved(loaded).into_iter().chain(secrets).chain(loaded.config.secrets.keys().cloned()).collect()
}

pub fn masker(profile: &Profile, loaded: &Loaded) -> Masker {
    let Loaded { config, variables, .. } = loaded;
    let targets = config.targets.values().chain([&config.terminal]);
    let uses = |backend| uses(loaded, backend);
    let vendors = uses(BackendKind::Modal).then(|| posel_backend::modal_secrets(variables)).into_iter().flatten();
    let vendors =
        vendors.chain(uses(BackendKind::VercelSandbox).then(|| posel_backend::vercel_secret(variables)).flatten());
    let passed = targets.flat_map(|target| target.env_passthrough.iter().chain(&target.docker_forward_env));
    let names = withheld_variables(loaded).into_iter().chain(passed.filter(|name| is_credential(name)).cloned());
    let names = names.chain(VENDOR_KEY_VARIABLES.map(|(name, _)| name.to_owned()));
    let in_force = names.filter_map(|name| variables.get(&name).map(|value| (name, value)));
    // A value in the file stays secret while the environment overrides it.
    let written = variables.secrets().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let credentials = loaded.credentials().into_iter().chain(posel_mcp::stored_tokens(profile, config));
    let path = profile.key_path();
    Masker::new(in_force.chain(written).chain(credentials).chain(vendors), config.security.redact_secrets)
        .with_key(move || fs::read(&path).or_else(|_| create_key(&path)).ok())
}

/// Of two processes that make it at once, both get the first one's.
fn create_key(path: &Path) -> io::Result<Vec<u8>> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(random_key()?.as_bytes())?;
    draft.as_file().sync_all()?;
    drop(draft.persist_noclobber(path));
    fs::read(path)
}

pub fn random_key() -> io::Result<String> {
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(key))
}

pub fn without_secrets(mut environment: Vec<Bytes>, withheld: &[String]) -> Vec<Bytes> {
    environment.retain(|entry| {
        let name = entry.split(|byte| *byte == b'=').next().unwrap_or_default();
        !withheld.iter().any(|withheld| withheld.as_bytes() == name)
    });
    environment
}

/// The secrets that this work gets in its environment: those that it mentions, and those that its target passes on.
pub fn secrets_for(session: &Session, target: &Target, work: &Kind) -> BTreeMap<String, String> {
    let Kind::Process(posel_proto::Process { program: Some(Program::Command(command)), .. }) = work else {
        return BTreeMap::new();
    };
    let (loaded, settings) = (&session.snapshot.loaded, &target.settings);
    let forwarded = settings.docker_forward_env.iter().filter(|_| is_container(target));
    let listed: Vec<_> = settings.env_passthrough.iter().chain(forwarded).map(String::as_str).collect();
    let may_have = |name: &&str| {
        let on = loaded.config.secrets.get(*name).and_then(|secret| secret.on.as_deref());
        let in_scope = match on {
            Some(on) => posel_inventory::matches(on, target).certainly(),
            None => listed.contains(name) || !is_container(target),
        };
        in_scope && !reserved(loaded).iter().any(|reserved| reserved == name)
    };
    let stays_here = |name: &str| settings.backend == BackendKind::Local && sandbox_keys(loaded).any(|key| key == name);
    let mentioned = session.masker().mentioned(command).into_iter();
    let mentioned = mentioned.filter(|name| is_secret(loaded, name) || stays_here(name));
    let names = mentioned.chain(listed.iter().copied()).filter(may_have);
    names.filter_map(|name| Some((name.to_owned(), loaded.variables.get(name)?))).collect()
}

/// The secrets that a command gets by mentioning them: those that `secrets` names, and the entries of `.env` that are
/// not an MCP server's or a sandbox's.
fn usable(loaded: &Loaded) -> impl Iterator<Item = &str> {
    let stored = loaded.variables.secrets().map(|(name, _)| name).filter(|name| !name.starts_with(MCP_PREFIX));
    let stored = stored.filter(|name| sandbox_keys(loaded).all(|key| key != *name));
    stored.chain(loaded.config.secrets.keys().map(String::as_str))
}

fn is_secret(loaded: &Loaded, name: &str) -> bool {
    usable(loaded).any(|usable| usable == name)
}

/// A secret that the browser may type into a site.
pub struct SiteSecret {
    pub value: String,
    /// The configuration names the site, so nobody need be asked.
    pub is_listed: bool,
}

/// A secret that is limited to some targets or sites goes to no other site, whoever approves.
pub fn secret_for_site(session: &Session, name: &str, origin: &str) -> Result<SiteSecret, ToolError> {
    let loaded = &session.snapshot.loaded;
    let is_usable = is_secret(loaded, name) && !reserved(loaded).iter().any(|reserved| reserved == name);
    let value = loaded.variables.get(name).filter(|_| is_usable);
    let value = value.ok_or_else(|| ToolError::failed(format!("{name} is not one of the secrets that you may use")))?;
    let limits = loaded.config.secrets.get(name).cloned().unwrap_or_default();
    let is_listed = limits.sites.iter().any(|site| {
        let site = if site.contains("://") { site.clone() } else { format!("https://{site}") };
        posel_browser::web_address(&site).is_ok_and(|site| site.origin().ascii_serialization() == origin)
    });
    let is_limited = limits.on.is_some() || !limits.sites.is_empty();
    if !is_listed && (is_limited || !origin.starts_with("http")) {
        return Err(ToolError::failed(format!("refused: secrets.{name}.sites does not list {origin}")));
    }
    Ok(SiteSecret { value, is_listed })
}

pub(super) fn is_container(target: &Target) -> bool {
    !matches!(target.settings.backend, BackendKind::Local | BackendKind::Ssh | BackendKind::Joined)
}

/// What the system prompt says about secrets and about a read-only run.
pub fn briefing(session: &Session) -> String {
    let loaded = &session.snapshot.loaded;
    let reserved = reserved(loaded);
    let names: indexmap::IndexSet<_> =
        usable(loaded).filter(|name| !reserved.iter().any(|reserved| reserved == name)).collect();
    let describe = |name: &&str| match loaded.config.secrets.get(*name).and_then(|secret| secret.on.as_ref()) {
        Some(on) => format!("{name} (only on {on})"),
        None => (*name).to_owned(),
    };
    let mut text =
        "\n\n***NAME*** in a result is a mask over a secret. Never write a mask to a file or command.".to_owned();
    if !names.is_empty() {
        let names = excerpt::start(&names.iter().map(describe).collect::<Vec<_>>().join(", "), NAMES_BYTES);
        text += &format!(
            " A command that mentions one of these secrets as $NAME gets it; use them, never print them: {names}."
        );
    }
    if session.setup.read_only {
        text += "\nThis run is read-only: all that is not known to change nothing is refused.";
    }
    text
}
