//! With no model configured: asking for one, trying it, and saving it.

use std::time::Duration;

use posel_config::{Config, Loaded, ModelConfig, Profile, Variables, edit};
use posel_model::{Conversation, Message, Model, PROVIDERS, Provider, SetupError};
use posel_proto::{Decision, PromptEvent, PromptKind};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::prompt;
use crate::render::screen;

/// Holds the key of a server that has no variable of its own.
const CUSTOM_KEY_VARIABLE: &str = "MODEL_API_KEY";
/// A server of one's own may first have to load the model.
const PATIENCE: Duration = Duration::from_secs(120);

struct Answers {
    provider: &'static Provider,
    settings: ModelConfig,
    /// The key's variable, and the key, which a server of one's own may not need.
    key: Option<(&'static str, String)>,
}

/// Does nothing if there is a model, or if something else is wrong, which the controller will report.
pub async fn choose_model(profile: &Profile, wanted: &str) -> Result<()> {
    let Ok(mut loaded) = Config::load(profile) else { return Ok(()) };
    let found = Model::from_config(&loaded.config, Some(wanted), |name| loaded.variables.get(name));
    let named = match found {
        Err(SetupError::NoProvider) => None,
        Err(SetupError::NoKey { provider, .. }) if wanted.is_empty() => Provider::named(&provider),
        _ => return Ok(()),
    };
    screen::note("No model is set up yet.");
    let configured = loaded.config.model.clone();
    loop {
        let answers = ask_all(named, configured.clone())?;
        screen::progress("Trying it…");
        match try_out(&mut loaded, &answers).await {
            Ok(()) => return save(profile, &answers),
            Err(error) => screen::error(&format!("{error}\nNothing was saved. Try again, or leave with Ctrl-D.")),
        }
    }
}

fn ask_all(named: Option<&'static Provider>, mut settings: ModelConfig) -> Result<Answers> {
    let provider = named.map_or_else(ask_provider, Ok)?;
    if named.is_none() {
        settings.provider = Some(provider.name().to_owned());
        if !provider.hosted {
            let usual = [provider.base_url].into_iter().filter(|url| !url.is_empty());
            settings.base_url =
                Some(ask(PromptKind::Question, "What is its address, such as http://HOST:PORT/v1?", usual)?);
        }
        if settings.default.is_none() && provider.default_model.is_none() {
            settings.default = Some(ask(PromptKind::Question, "What is the model called?", [])?);
        }
    }
    let question = if provider.hosted { "API key (hidden)" } else { "API key (hidden; Enter for none)" };
    let key = ask(PromptKind::Secret, question, [])?.trim().to_owned();
    let variable = provider.key_variables.first().copied().unwrap_or(CUSTOM_KEY_VARIABLE);
    if provider.key_variables.is_empty() && !key.is_empty() {
        settings.key_env = Some(variable.to_owned());
    }
    Ok(Answers { provider, settings, key: (!key.is_empty()).then_some((variable, key)) })
}

fn ask_provider() -> Result<&'static Provider> {
    loop {
        let question = "Which provider? `custom` is any server with OpenAI's API.";
        // What was typed is not repeated, since it may be a key that came too early.
        match Provider::named(&ask(PromptKind::Question, question, PROVIDERS.iter().map(Provider::name))?) {
            Some(provider) => return Ok(provider),
            None => screen::warning("answer with one of the numbers or names"),
        }
    }
}

fn ask(kind: PromptKind, text: &str, choices: impl IntoIterator<Item = &'static str>) -> Result<String> {
    let choices = choices.into_iter().map(str::to_owned).collect();
    let question = PromptEvent { kind: kind.into(), text: text.to_owned(), choices, ..Default::default() };
    let reply = prompt::ask(&question, &CancellationToken::new()).map_err(Error::io("ask for the model"))?;
    if reply.decision == Decision::No { Err(Error::usage(SetupError::NoProvider)) } else { Ok(reply.text) }
}

async fn try_out(loaded: &mut Loaded, Answers { provider, settings, key }: &Answers) -> Result<()> {
    let config = &mut loaded.config;
    (config.model, config.agent.api_max_retries, config.fallback_providers) = (settings.clone(), 0, Vec::new());
    let typed = |name: &str| key.as_ref().filter(|(variable, _)| *variable == name).map(|(_, key)| key.clone());
    let model = Model::from_config(config, None, |name| typed(name).or_else(|| loaded.variables.get(name)));
    let model = model.map_err(Error::usage)?;
    let mut conversation = Conversation::new("Answer in one word.".to_owned(), Vec::new());
    conversation.push(Message::User { text: "Are you there?".to_owned() });
    let reply = tokio::time::timeout(PATIENCE, model.complete(&mut conversation, |_| {})).await;
    let reply = reply.map_err(|_| Error::Failed(format!("{} did not answer", provider.name())))?;
    // A server may quote the key that it refuses.
    let masker = posel_guard::Masker::new(key.iter().map(|(name, key)| ((*name).to_owned(), key.clone())), true);
    reply.map(drop).map_err(|error| Error::failed(masker.mask(&error.to_string())))
}

fn save(profile: &Profile, Answers { settings, key, .. }: &Answers) -> Result<()> {
    if let Some((variable, key)) = key {
        Variables::set(profile, variable, key).map_err(Error::failed)?;
        screen::progress(&format!("Stored {variable} in {}.", profile.env_path().display()));
    }
    let ModelConfig { provider, base_url, default, key_env, .. } = settings;
    let values = [("provider", provider), ("base_url", base_url), ("default", default), ("key_env", key_env)];
    edit(profile, |editor| {
        for (name, value) in values.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))) {
            // What the file has already may be written as `${NAME}`.
            if name == "provider" || editor.get(&["model", name]).is_none() {
                editor.set(&["model", name], &value.into())?;
            }
        }
        Ok(())
    })
    .map_err(Error::failed)?;
    screen::progress(&format!("Saved the model in {}.\n", profile.config_path().display()));
    Ok(())
}
