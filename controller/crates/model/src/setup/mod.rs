//! From the configuration and the environment to endpoints: `choose` finds the provider, `build` the rest.

mod build;
mod choose;
#[cfg(test)]
mod tests;

use posel_config::{Config, ModelConfig};

use self::choose::Choice;
use crate::model::Model;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "no model is set up: set ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY or GEMINI_API_KEY,\n\
         or name your own server in config.yaml: model: {{base_url: \"http://localhost:11434/v1\", default: MODEL}}"
    )]
    NoProvider,
    #[error("unknown model provider `{name}`: use one of {known}")]
    UnknownProvider { name: String, known: String },
    #[error("model provider `{provider}` needs an API key: set {variable}")]
    NoKey { provider: String, variable: String },
    #[error("model provider `{provider}` needs {what}: set `{setting}` in config.yaml")]
    Missing { provider: String, what: &'static str, setting: &'static str },
    #[error("model provider `{provider}`: {problem}")]
    Invalid { provider: String, problem: String },
    #[error("fallback_providers[{0}]: {1}")]
    Fallback(usize, Box<SetupError>),
}

struct Setup<'a> {
    config: &'a Config,
    variables: &'a dyn Fn(&str) -> Option<String>,
}

impl Setup<'_> {
    /// An empty variable counts as unset, and a pasted key often ends in a newline.
    fn variable(&self, name: &str) -> Option<String> {
        given((self.variables)(name))
    }

    fn model(&self, primary: Choice) -> Result<Model, SetupError> {
        let mut model = Model {
            primary: self.build(primary.clone())?,
            fallbacks: Vec::new(),
            retries: self.config.agent.api_max_retries,
            notices: Vec::new(),
        };
        for (place, entry) in self.config.fallback_providers.iter().enumerate() {
            match self.choose_beside(&primary, entry).and_then(|choice| self.build(choice)) {
                Ok(endpoint) => model.fallbacks.push(endpoint),
                // One configuration often serves several machines, which do not all have every key.
                Err(error @ SetupError::NoKey { .. }) => {
                    model.notices.push(format!("fallback_providers[{place}] is left out: {error}"));
                }
                Err(error) => return Err(SetupError::Fallback(place, Box::new(error))),
            }
        }
        Ok(model)
    }
}

fn given(value: Option<String>) -> Option<String> {
    value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Model {
    /// `choice` is `MODEL` or `PROVIDER:MODEL`, in place of the configured one. Nothing is contacted yet.
    pub fn from_config(
        config: &Config,
        choice: Option<&str>,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SetupError> {
        let setup = Setup { config, variables: &variables };
        setup.model(setup.choose_main(choice)?)
    }

    /// The model for a side task, such as `auxiliary.compression`. What `entry` leaves out is the main model's.
    pub fn auxiliary(
        config: &Config,
        choice: Option<&str>,
        entry: &ModelConfig,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SetupError> {
        let setup = Setup { config, variables: &variables };
        setup.model(setup.choose_beside(&setup.choose_main(choice)?, entry)?)
    }
}
