//! Which values are secret, and which commands get them.

use std::collections::BTreeMap;

use bytes::Bytes;
use posel_config::{BackendKind, Loaded, Profile, is_credential};
use posel_guard::Masker;
use posel_inventory::Target;
use posel_model::PROVIDER_KEY_VARIABLES;
use posel_proto::{process::Program, work::Kind};

use crate::{session::Session, tools::excerpt};

/// Posel's own credentials.
const OWN_VARIABLES: [&str; 2] = ["POSEL_TOKEN", "POSEL_CLUSTER_KEY"];
/// However many secrets there are, their names take no more of the prompt than this.
const NAMES_BYTES: usize = 2000;

/// The variables that no command gets, whatever it or the configuration says.
fn reserved(loaded: &Loaded) -> Vec<String> {
    let fixed = PROVIDER_KEY_VARIABLES.iter().chain(&OWN_VARIABLES).map(|name| (*name).to_owned());
    fixed.chain(loaded.model_key_variables()).collect()
}

/// The variables that no command inherits.
pub fn withheld_variables(loaded: &Loaded) -> Vec<String> {
    let secrets = loaded.variables.secrets().map(|(name, _)| name.to_owned());
    reserved(loaded).into_iter().chain(secrets).chain(loaded.config.secrets.keys().cloned()).collect()
}

pub fn masker(profile: &Profile, loaded: &Loaded) -> Masker {
    let Loaded { config, variables, .. } = loaded;
    let targets = config.targets.values().chain([&config.terminal]);
    let passed = targets.flat_map(|target| target.env_passthrough.iter().chain(&target.docker_forward_env));
    let names = withheld_variables(loaded).into_iter().chain(passed.filter(|name| is_credential(name)).cloned());
    let in_force = names.filter_map(|name| variables.get(&name).map(|value| (name, value)));
    // A value in the file stays secret while the environment overrides it.
    let written = variables.secrets().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let credentials = loaded.credentials().into_iter().chain(posel_mcp::stored_tokens(profile, config));
    Masker::new(in_force.chain(written).chain(credentials), config.security.redact_secrets)
}

pub fn without_secrets(mut environment: Vec<Bytes>, loaded: &Loaded) -> Vec<Bytes> {
    let withheld = withheld_variables(loaded);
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
    let mentioned = session.masker().mentioned(command).into_iter().filter(|name| is_secret(loaded, name));
    let names = mentioned.chain(listed.iter().copied()).filter(may_have);
    names.filter_map(|name| Some((name.to_owned(), loaded.variables.get(name)?))).collect()
}

/// An entry of `.env`, or a variable of the environment that `secrets` names.
fn is_secret(loaded: &Loaded, name: &str) -> bool {
    loaded.config.secrets.contains_key(name) || loaded.variables.secrets().any(|(secret, _)| secret == name)
}

pub(super) fn is_container(target: &Target) -> bool {
    !matches!(target.settings.backend, BackendKind::Local | BackendKind::Ssh | BackendKind::Joined)
}

/// What the system prompt says about secrets and about a read-only run.
pub fn briefing(session: &Session) -> String {
    let loaded = &session.snapshot.loaded;
    let reserved = reserved(loaded);
    let names =
        loaded.variables.secrets().map(|(name, _)| name).chain(loaded.config.secrets.keys().map(String::as_str));
    let names: indexmap::IndexSet<_> = names.filter(|name| !reserved.iter().any(|reserved| reserved == name)).collect();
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
