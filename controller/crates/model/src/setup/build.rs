//! A chosen provider and its settings, made into an endpoint.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{Choice, Setup, SetupError, given};
use crate::endpoint::Endpoint;
use crate::families;
use crate::providers::Provider;
use crate::wire::{Api, Dialect, Quirks};

const STALL_SECONDS: f64 = 180.0;
/// A server on modest hardware is silent while it loads the model and reads the prompt.
const OWN_SERVER_STALL_SECONDS: f64 = 900.0;
const REQUEST_SECONDS: f64 = 1800.0;
const ANTHROPIC_VERSION: &str = "2023-06-01";

impl Setup<'_> {
    pub(super) fn build(&self, choice: Choice) -> Result<Endpoint, SetupError> {
        let Choice { provider, settings } = &choice;
        let model = settings.default.as_deref().or(provider.default_model);
        let model = model.ok_or_else(|| choice.missing("a model's name", "model.default"))?;
        let from_variable = || self.variable(provider.url_variable?);
        let base_url = settings.base_url.clone().or_else(from_variable).unwrap_or(provider.base_url.to_owned());
        if base_url.is_empty() {
            return Err(choice.missing("an address", "model.base_url"));
        }
        let home = Provider::at(&base_url).map(Provider::name);
        let (api, url) = choice.address(&base_url, home)?;
        let (key_source, key) = self.key(&choice);
        if key.is_none() && (home.is_some() || settings.key_env.is_some()) {
            return Err(SetupError::NoKey { provider: choice.name(), variable: key_source });
        }
        // Configurations written for a router name the vendor, which the vendor itself does not know.
        let model = home
            .and_then(|home| model.strip_prefix(home)?.strip_prefix('/'))
            .filter(|_| !provider.families.is_empty())
            .unwrap_or(model);
        let quirks = Quirks {
            plain_schemas: matches!(provider.name(), "llamacpp" | "ollama" | "lmstudio" | "xai"),
            no_stream_options: false,
            max_completion_tokens: home == Some("openai"),
            cache_control: provider.name() == "openrouter" && families::is_one_of(model, &["claude"]),
        };
        let own_server = !provider.hosted && !provider.base_url.is_empty();
        let stall = if own_server { OWN_SERVER_STALL_SECONDS } else { STALL_SECONDS };
        Ok(Endpoint {
            provider: home.unwrap_or(provider.name()),
            headers: choice.headers(api, key.as_deref(), &key_source)?,
            dialect: Dialect {
                api,
                model: model.to_owned(),
                issuer: format!("{model} {}{}", url.origin().ascii_serialization(), url.path()),
                max_tokens: settings.max_tokens.filter(|limit| *limit > 0),
                reasoning_effort: given(self.config.agent.reasoning_effort.clone()),
                extra_body: settings.extra_body.clone(),
                quirks,
            },
            context_length: settings.context_length.filter(|n| *n > 0).unwrap_or(families::context_length(model)),
            stall_timeout: time_limit(settings.stale_timeout_seconds.unwrap_or(stall)),
            request_timeout: time_limit(settings.request_timeout_seconds.unwrap_or(REQUEST_SECONDS)),
            quirks: Mutex::new(quirks),
            client: OnceLock::new(),
            url,
            key,
            key_source,
        })
    }

    /// Where the key comes from, and the key. A server gets a provider's variable only if it was given as that provider.
    fn key(&self, Choice { provider, settings }: &Choice) -> (String, Option<String>) {
        let names = match &settings.key_env {
            _ if settings.api_key.is_some() => vec![],
            Some(name) => vec![name.as_str()],
            // The address then came from OPENAI_BASE_URL, and the two belong together.
            None if provider.base_url.is_empty() && settings.base_url.is_none() => vec!["OPENAI_API_KEY"],
            None => provider.key_variables.to_vec(),
        };
        let found = names.iter().find_map(|name| Some((name.to_string(), Some(self.variable(name)?))));
        found.unwrap_or_else(|| (names.first().unwrap_or(&"`api_key`").to_string(), settings.api_key.clone()))
    }
}

/// Zero turns a timeout off.
fn time_limit(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX)
}

impl Choice {
    fn name(&self) -> String {
        self.settings.provider.clone().filter(|name| name != "auto").unwrap_or(self.provider.name().to_owned())
    }

    fn missing(&self, what: &'static str, setting: &'static str) -> SetupError {
        SetupError::Missing { provider: self.name(), what, setting }
    }

    fn invalid(&self, problem: impl Into<String>) -> SetupError {
        SetupError::Invalid { provider: self.name(), problem: problem.into() }
    }

    /// The wire API and its URL. People give a base URL with or without `/v1`, and sometimes the whole URL.
    fn address(&self, base_url: &str, home: Option<&str>) -> Result<(Api, Url), SetupError> {
        let url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| self.invalid("its base_url is not a valid http:// or https:// URL"))?;
        let path = url.path().trim_end_matches('/');
        let whole = [Api::Chat, Api::Anthropic, Api::Responses]
            .into_iter()
            .find_map(|api| Some((api, path.strip_suffix(api.wire().path())?.strip_suffix('/')?)));
        let api = match self.settings.api_mode.as_deref() {
            Some("chat_completions" | "openai_chat") => Api::Chat,
            Some("anthropic_messages") => Api::Anthropic,
            Some("responses" | "codex_responses") => Api::Responses,
            Some(other) => {
                let known = "chat_completions, anthropic_messages or responses";
                return Err(self.invalid(format!("api_mode `{other}` is not supported: use {known}")));
            }
            None => match whole {
                Some((api, _)) => api,
                // Only there does reasoning survive from one call to the next.
                None if home == Some("openai") => Api::Responses,
                None if path.ends_with("/anthropic") => Api::Anthropic,
                None => self.provider.api,
            },
        };
        let path = match whole {
            Some((_, base)) => base.to_owned(),
            None if path.is_empty() || (api == Api::Anthropic && !path.ends_with("/v1")) => format!("{path}/v1"),
            None if home == Some("gemini") && !path.ends_with("/openai") => format!("{path}/openai"),
            None => path.to_owned(),
        };
        url.set_path(&format!("{path}/{}", api.wire().path()));
        Ok((api, url))
    }

    fn headers(&self, api: Api, key: Option<&str>, key_source: &str) -> Result<HeaderMap, SetupError> {
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str| {
            let mut value = HeaderValue::from_str(value).ok()?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).ok()?, value);
            Some(())
        };
        set("content-type", "application/json");
        if api == Api::Anthropic {
            set("anthropic-version", ANTHROPIC_VERSION);
        }
        if let Some(key) = key {
            let sent = match api {
                Api::Anthropic => set("x-api-key", key),
                _ => set("authorization", &format!("Bearer {key}")),
            };
            sent.ok_or_else(|| self.invalid(format!("the key in {key_source} has a line break or control character")))?;
        }
        for (name, value) in &self.settings.extra_headers {
            set(name, value).ok_or_else(|| self.invalid(format!("extra_headers: {name:?} is not a valid header")))?;
        }
        Ok(headers)
    }
}
