use std::collections::BTreeMap;

use bytes::Bytes;
use posel_config::Loaded;
use posel_guard::Masker;
use posel_inventory::Target;
use posel_model::PROVIDER_KEY_VARIABLES;
use posel_proto::{process::Program, work::Kind};

use crate::{fleet, session::Session};

fn provider_keys(loaded: &Loaded) -> Vec<String> {
    PROVIDER_KEY_VARIABLES.iter().map(|name| (*name).to_owned()).chain(loaded.model_key_variables()).collect()
}

/// The variables that no command inherits.
pub fn withheld_variables(loaded: &Loaded) -> Vec<String> {
    let secrets = loaded.variables.secrets().map(|(name, _)| name.to_owned());
    provider_keys(loaded).into_iter().chain(secrets).chain(["POSEL_TOKEN".to_owned()]).collect()
}

pub fn masker(loaded: &Loaded) -> Masker {
    let known =
        withheld_variables(loaded).into_iter().filter_map(|name| Some((name.clone(), loaded.variables.get(&name)?)));
    Masker::new(known.chain(loaded.credentials()), loaded.config.security.redact_secrets)
}

pub fn without_secrets(mut environment: Vec<Bytes>, loaded: &Loaded) -> Vec<Bytes> {
    let withheld = withheld_variables(loaded);
    environment.retain(|entry| {
        let name = entry.split(|byte| *byte == b'=').next().unwrap_or_default();
        !withheld.iter().any(|withheld| withheld.as_bytes() == name)
    });
    environment
}

/// The secrets that this work gets in its environment.
pub fn secrets_for(session: &Session, target: &Target, work: &Kind) -> Result<BTreeMap<String, String>, String> {
    let Kind::Process(posel_proto::Process { program: Some(Program::Command(command)), .. }) = work else {
        return Ok(BTreeMap::new());
    };
    let loaded = &session.snapshot.loaded;
    let keys = provider_keys(loaded);
    let given = |name: &&str| !fleet::is_disposable(target) && !keys.iter().any(|key| key == name);
    let names = session.masker().mentioned(command).into_iter().filter(given);
    Ok(names.filter_map(|name| Some((name.to_owned(), loaded.variables.get(name)?))).collect())
}
