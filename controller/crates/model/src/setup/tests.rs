use posel_config::Config;
use serde_json::{Value, json};

use crate::{Model, SetupError};

fn model(config: Value, choice: Option<&str>, variables: &[(&str, &str)]) -> Result<Model, SetupError> {
    let config: Config = serde_json::from_value(config).unwrap();
    let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Model::from_config(&config, choice, lookup)
}

/// The primary's model, URL and key.
fn route(config: Value, choice: Option<&str>, variables: &[(&str, &str)]) -> String {
    let endpoint = model(config, choice, variables).unwrap().primary;
    format!("{} {} {}", endpoint.dialect.model, endpoint.url, endpoint.key.unwrap_or("-".to_owned()))
}

const KEYS: &[(&str, &str)] = &[("ANTHROPIC_API_KEY", "a\n"), ("OPENAI_API_KEY", "o"), ("OPENROUTER_API_KEY", "r")];

#[test]
fn the_models_name_picks_among_several_keys() {
    for (choice, expected) in [
        (None, "claude-sonnet-5-5 https://api.anthropic.com/v1/messages a"),
        (Some("gpt-5"), "gpt-5 https://api.openai.com/v1/responses o"),
        (Some("qwen/qwen3:free"), "qwen/qwen3:free https://openrouter.ai/api/v1/chat/completions r"),
        (Some("ollama:qwen3:8b"), "qwen3:8b http://localhost:11434/v1/chat/completions -"),
    ] {
        assert_eq!(route(json!({}), choice, KEYS), expected);
    }
}

#[test]
fn a_key_goes_only_to_its_provider() {
    let own = json!({"model": {"base_url": "http://box:8080", "default": "m"}});
    assert_eq!(route(own.clone(), None, KEYS), "m http://box:8080/v1/chat/completions -");
    let mistral = [("MISTRAL_API_KEY", "k")];
    assert_eq!(route(own, Some("mistral:7b"), &mistral), "mistral:7b http://box:8080/v1/chat/completions -");
    let mixed = json!({"model": {"provider": "anthropic", "base_url": "https://openrouter.ai/api/v1", "default": "m"}});
    assert_eq!(route(mixed, None, KEYS), "m https://openrouter.ai/api/v1/chat/completions r");
}

#[test]
fn base_urls_are_read_as_people_write_them() {
    for (base_url, url) in [
        ("http://h/v1/", "http://h/v1/chat/completions"),
        ("http://h/v1/chat/completions", "http://h/v1/chat/completions"),
        ("http://h/v1/responses", "http://h/v1/responses"),
        ("http://h/anthropic", "http://h/anthropic/v1/messages"),
        ("http://h/openai?api-version=1", "http://h/openai/chat/completions?api-version=1"),
    ] {
        assert_eq!(route(json!({"model": {"base_url": base_url, "default": "m"}}), None, &[]), format!("m {url} -"));
    }
}

#[test]
fn fallbacks_inherit_the_server_unless_they_name_one() {
    let config = json!({
        "model": {"provider": "lab", "default": "big"},
        "providers": {"lab": {"base_url": "http://lab/v1", "key_env": "LAB"}},
        "fallback_providers": [{"default": "small"}, {"base_url": "http://other/v1", "default": "far"}],
    });
    let fallbacks = model(config, None, &[("LAB", "k")]).unwrap().fallbacks;
    let routes: Vec<_> = fallbacks.iter().map(|endpoint| (endpoint.url.host_str(), endpoint.key.as_deref())).collect();
    assert_eq!(routes, [(Some("lab"), Some("k")), (Some("other"), None)]);
}

#[test]
fn mistakes_are_named() {
    for (entry, expected) in [
        (json!({}), "set ANTHROPIC_API_KEY"),
        (json!({"provider": "opnai"}), "`opnai`: use one of anthropic, openai"),
        (json!({"provider": "groq"}), "set GROQ_API_KEY"),
        (json!({"provider": "ollama"}), "set `model.default`"),
        (json!({"base_url": "localhost:80", "default": "m"}), "not a valid http://"),
        (json!({"base_url": "http://h", "default": "m", "api_key": "a\nb"}), "line break"),
        (json!({"base_url": "http://h", "default": "m", "api_mode": "grpc"}), "`grpc` is not supported"),
    ] {
        let error = model(json!({"model": entry}), None, &[]).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
