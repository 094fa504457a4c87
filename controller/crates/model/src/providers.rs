//! The providers that are known by name.

use crate::wire::Api;

/// Variables that hold a model provider's key. Commands never inherit them.
pub const PROVIDER_KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "XAI_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "VLLM_API_KEY",
    "LLAMA_API_KEY",
    "LM_API_KEY",
];

pub struct Provider {
    /// The first is its proper name.
    pub names: &'static [&'static str],
    pub base_url: &'static str,
    /// A variable that overrides the base URL.
    pub url_variable: Option<&'static str>,
    pub key_variables: &'static [&'static str],
    pub(crate) api: Api,
    pub default_model: Option<&'static str>,
    /// How the names of its own models begin.
    pub families: &'static [&'static str],
    /// A service that needs a key, rather than a server that users run.
    pub hosted: bool,
}

/// Any OpenAI-compatible server.
pub(crate) const CUSTOM: Provider = Provider {
    names: &["custom"],
    base_url: "",
    url_variable: Some("OPENAI_BASE_URL"),
    key_variables: &[],
    api: Api::Chat,
    default_model: None,
    families: &[],
    hosted: false,
};

const fn hosted(
    names: &'static [&'static str],
    base_url: &'static str,
    (key_variables, url_variable): (&'static [&'static str], &'static str),
    (default_model, families): (&'static str, &'static [&'static str]),
) -> Provider {
    let (url_variable, default_model) = (Some(url_variable), Some(default_model));
    Provider { names, base_url, url_variable, key_variables, api: Api::Chat, default_model, families, hosted: true }
}

const fn own(
    names: &'static [&'static str],
    base_url: &'static str,
    key_variables: &'static [&'static str],
) -> Provider {
    Provider { names, base_url, url_variable: None, key_variables, ..CUSTOM }
}

/// When several keys are set and nothing says which to use, the first here wins.
pub const PROVIDERS: &[Provider] = &[
    Provider {
        api: Api::Anthropic,
        ..hosted(
            &["anthropic", "claude"],
            "https://api.anthropic.com/v1",
            (&["ANTHROPIC_API_KEY"], "ANTHROPIC_BASE_URL"),
            ("claude-sonnet-5-5", &["claude"]),
        )
    },
    hosted(
        &["openai", "openai-api"],
        "https://api.openai.com/v1",
        (&["OPENAI_API_KEY"], "OPENAI_BASE_URL"),
        ("gpt-5.4", &["gpt-", "o1", "o3", "o4"]),
    ),
    hosted(
        &["openrouter"],
        "https://openrouter.ai/api/v1",
        (&["OPENROUTER_API_KEY"], "OPENROUTER_BASE_URL"),
        ("anthropic/claude-sonnet-4.6", &[]),
    ),
    hosted(
        &["gemini", "google"],
        "https://generativelanguage.googleapis.com/v1beta/openai",
        (&["GEMINI_API_KEY", "GOOGLE_API_KEY"], "GEMINI_BASE_URL"),
        ("gemini-flash-latest", &["gemini"]),
    ),
    hosted(
        &["deepseek"],
        "https://api.deepseek.com/v1",
        (&["DEEPSEEK_API_KEY"], "DEEPSEEK_BASE_URL"),
        ("deepseek-flash", &["deepseek"]),
    ),
    hosted(
        &["groq"],
        "https://api.groq.com/openai/v1",
        (&["GROQ_API_KEY"], "GROQ_BASE_URL"),
        ("openai/gpt-oss-120b", &[]),
    ),
    hosted(&["xai", "grok"], "https://api.x.ai/v1", (&["XAI_API_KEY"], "XAI_BASE_URL"), ("grok-4.7", &["grok"])),
    hosted(
        &["mistral"],
        "https://api.mistral.ai/v1",
        (&["MISTRAL_API_KEY"], "MISTRAL_BASE_URL"),
        ("mistral-large-latest", &["mistral", "devstral", "codestral"]),
    ),
    own(&["ollama"], "http://localhost:11434/v1", &["OLLAMA_API_KEY"]),
    own(&["vllm"], "http://localhost:8000/v1", &["VLLM_API_KEY"]),
    // It serves the one model that it was started with, under any name.
    Provider {
        default_model: Some("default"),
        ..own(&["llamacpp", "llama.cpp", "llama-cpp", "llama_cpp"], "http://localhost:8080/v1", &["LLAMA_API_KEY"])
    },
    own(&["lmstudio"], "http://localhost:1234/v1", &["LM_API_KEY"]),
    CUSTOM,
];

impl Provider {
    pub fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// The hosted service that lives at this address.
    pub fn at(base_url: &str) -> Option<&'static Self> {
        let origin = |url| url::Url::parse(url).ok().map(|url| url.origin());
        let wanted = origin(base_url)?;
        PROVIDERS.iter().find(|provider| provider.hosted && origin(provider.base_url).as_ref() == Some(&wanted))
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_variable_is_kept_from_commands() {
        let used: Vec<_> = PROVIDERS.iter().flat_map(|provider| provider.key_variables).copied().collect();
        assert_eq!(used, PROVIDER_KEY_VARIABLES);
    }
}
