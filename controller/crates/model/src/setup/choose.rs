//! Which provider an entry of the configuration means.

use posel_config::ModelConfig;

use super::{Setup, SetupError, given};
use crate::families;
use crate::providers::{CUSTOM, PROVIDERS, Provider};

/// A provider, and the settings that the configuration gives for it.
#[derive(Clone)]
pub(super) struct Choice {
    pub provider: &'static Provider,
    pub settings: ModelConfig,
}

impl Setup<'_> {
    pub(super) fn choose_main(&self, choice: Option<&str>) -> Result<Choice, SetupError> {
        let configured = &self.config.model;
        let Some(name) = choice.filter(|name| !name.is_empty()) else { return self.choose(configured) };
        let mut entry = ModelConfig { default: Some(name.to_owned()), ..configured.clone() };
        if let Some((provider, model)) = name.split_once(':').filter(|(prefix, _)| self.is_provider_prefix(prefix)) {
            entry = ModelConfig { provider: Some(provider.into()), default: Some(model.into()), ..Default::default() };
            if let Ok(main) = self.choose(configured) {
                return self.choose_beside(&main, &entry);
            }
        } else if configured.default.as_deref().is_some_and(|configured| configured != name) {
            entry.context_length = None;
        }
        self.choose(&entry)
    }

    /// `mistral:7b` is a model's name to somebody who runs their own server, and must not reach Mistral.
    fn is_provider_prefix(&self, prefix: &str) -> bool {
        let own_server = || self.choose(&self.config.model).is_ok_and(|main| !main.provider.hosted);
        self.named_entry(prefix).is_some()
            || Provider::named(prefix).is_some_and(|provider| !(provider.families.contains(&prefix) && own_server()))
    }

    /// An entry that names no server of its own, or the main model's provider, is on the main model's server.
    pub(super) fn choose_beside(&self, main: &Choice, entry: &ModelConfig) -> Result<Choice, SetupError> {
        let provider = provider_name(entry);
        let same_provider = provider.is_none() || provider == provider_name(&main.settings);
        if !same_provider || given(entry.base_url.clone()).is_some() {
            return self.choose(entry);
        }
        let mut inherited = main.settings.clone();
        if given(entry.default.clone()).is_some() {
            (inherited.context_length, inherited.max_tokens) = (None, None);
        }
        Ok(Choice { provider: main.provider, settings: overlay(inherited, entry.clone()) })
    }

    fn choose(&self, entry: &ModelConfig) -> Result<Choice, SetupError> {
        let name = provider_name(entry);
        let named = name.as_deref().and_then(|name| self.named_entry(name));
        let settings = overlay(named.cloned().unwrap_or_default(), entry.clone());
        let built_in = named.and_then(|named| named.provider.as_deref()).or(name.as_deref()).and_then(Provider::named);
        if let (Some(name), None, None) = (name, named, built_in) {
            return Err(SetupError::UnknownProvider { name, known: self.provider_names().join(", ") });
        }
        // The address decides where it is a known one, so that no key goes to another company.
        let provider = match (settings.base_url.as_deref().and_then(Provider::at), built_in) {
            (Some(provider), _) | (None, Some(provider)) => provider,
            _ if settings.base_url.is_some() || named.is_some() => &CUSTOM,
            _ => self.detect(&settings)?,
        };
        Ok(Choice { provider, settings })
    }

    /// The provider whose key is set; of several, the one that the model's name points at.
    fn detect(&self, settings: &ModelConfig) -> Result<&'static Provider, SetupError> {
        let model = settings.default.as_deref().unwrap_or_default();
        let serves = |provider: &&Provider| match model.contains('/') {
            true => provider.name() == "openrouter",
            false => families::is_one_of(model, provider.families),
        };
        let has_key = |provider: &&Provider| provider.key_variables.iter().any(|name| self.variable(name).is_some());
        let has_url = |provider: &&Provider| provider.url_variable.is_some_and(|name| self.variable(name).is_some());
        let hosted = || PROVIDERS.iter().filter(|provider| provider.hosted);
        if settings.api_key.is_some() || settings.key_env.is_some() {
            // A key of unknown origin goes only to the model's maker, never to whoever else is set up.
            let what = "to be named, since a key is given";
            let unnamed = || SetupError::Missing { provider: "auto".into(), what, setting: "model.provider" };
            return hosted().find(serves).ok_or_else(unnamed);
        }
        let found = (hosted().filter(has_key).find(serves))
            .or_else(|| hosted().filter(has_key).find(has_url))
            .or_else(|| Some(&CUSTOM).filter(has_url))
            .or_else(|| hosted().find(has_key));
        found.ok_or(SetupError::NoProvider)
    }

    fn named_entries(&self) -> impl Iterator<Item = (&str, &ModelConfig)> {
        let listed = self.config.custom_providers.iter().filter_map(|entry| Some((entry.name.as_deref()?, entry)));
        self.config.providers.iter().map(|(name, entry)| (name.as_str(), entry)).chain(listed)
    }

    fn named_entry(&self, name: &str) -> Option<&ModelConfig> {
        let wanted = name.strip_prefix("custom:").unwrap_or(name).replace(' ', "-");
        let mut entries = self.named_entries();
        entries.find(|(name, _)| name.replace(' ', "-").eq_ignore_ascii_case(&wanted)).map(|(_, entry)| entry)
    }

    fn provider_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.named_entries().map(|(name, _)| name).collect();
        names.extend(PROVIDERS.iter().map(|provider| -> &str { provider.name() }));
        names
    }
}

fn provider_name(entry: &ModelConfig) -> Option<String> {
    given(entry.provider.clone()).filter(|name| !matches!(name.as_str(), "auto" | "main"))
}

/// `top`'s settings, and `base`'s where it has none. Empty strings are none.
fn overlay(mut base: ModelConfig, top: ModelConfig) -> ModelConfig {
    let either = |top, base| given(top).or(given(base));
    if given(top.key_env.clone()).is_some() {
        base.api_key = None;
    }
    base.extra_headers.extend(top.extra_headers);
    base.extra_body.extend(top.extra_body);
    ModelConfig {
        default: either(top.default, base.default),
        provider: either(top.provider, base.provider),
        base_url: either(top.base_url, base.base_url),
        api_key: either(top.api_key, base.api_key),
        key_env: either(top.key_env, base.key_env),
        api_mode: either(top.api_mode, base.api_mode),
        context_length: top.context_length.or(base.context_length),
        max_tokens: top.max_tokens.or(base.max_tokens),
        request_timeout_seconds: top.request_timeout_seconds.or(base.request_timeout_seconds),
        stale_timeout_seconds: top.stale_timeout_seconds.or(base.stale_timeout_seconds),
        ..base
    }
}
