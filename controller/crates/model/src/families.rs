//! What can be told about a model from its name.

use serde_json::{Value, json};

/// The first match counts. A window that is too large corrects itself at the first overflow, so these err low
/// only where a family's members differ.
const CONTEXT_LENGTHS: &[(&str, u64)] = &[
    ("claude", 200_000),
    ("gpt-5", 272_000),
    ("gpt-6", 272_000),
    ("gpt-4.1", 1_000_000),
    ("gpt-3.5", 16_000),
    ("gemini", 1_000_000),
    ("grok-4", 256_000),
    ("o3", 200_000),
    ("o4", 200_000),
];
const USUAL_CONTEXT_LENGTH: u64 = 128_000;

/// The name without a router's `vendor/` prefix.
fn bare(model: &str) -> String {
    model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase()
}

pub(crate) fn is_one_of(model: &str, families: &[&str]) -> bool {
    let name = bare(model);
    families.iter().any(|family| name.starts_with(family))
}

pub(crate) fn context_length(model: &str) -> u64 {
    let known = CONTEXT_LENGTHS.iter().find(|(family, _)| is_one_of(model, &[family]));
    known.map_or(USUAL_CONTEXT_LENGTH, |(_, length)| *length)
}

/// Anthropic's API needs a limit, and refuses one above the model's own.
pub(crate) fn output_limit(model: &str) -> u64 {
    match model {
        _ if is_one_of(model, &["claude-3-haiku", "claude-3-opus"]) => 4096,
        _ if is_one_of(model, &["claude"]) && !is_one_of(model, &["claude-3-5"]) => 32_000,
        _ => 8192,
    }
}

/// Claude takes an effort from version 4.6 on, and a budget of tokens before that.
pub(crate) fn thinks_adaptively(model: &str) -> bool {
    let name = bare(model);
    // Longer numbers are dates.
    let mut version = name.split(['-', '.']).filter(|word| word.len() <= 2).filter_map(|word| word.parse::<u8>().ok());
    name.starts_with("claude") && version.next().is_none_or(|major| (major, version.next().unwrap_or(0)) >= (4, 6))
}

/// OpenAI refuses reasoning options for the models that came before reasoning.
pub(crate) fn may_reason(model: &str) -> bool {
    !is_one_of(model, &["gpt-3", "gpt-4", "chatgpt"])
}

/// Some models refuse a turn with calls that lacks their reasoning fields. These are the values that they
/// accept for a turn that another model took.
pub(crate) fn stand_in_reasoning(model: &str) -> Value {
    if is_one_of(model, &["deepseek-reasoner", "deepseek-v4", "deepseek-flash", "kimi-k2"]) && !model.contains('/') {
        json!({"reasoning_content": " "})
    } else if is_one_of(model, &["gemini"]) && !model.starts_with("google/") {
        json!({"tool_calls": [{"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}]})
    } else {
        Value::Null
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_told_from_dates() {
        for model in ["claude-sonnet-4-6", "anthropic/claude-opus-4.7", "claude-opus-5"] {
            assert!(thinks_adaptively(model), "{model}");
        }
        for model in ["claude-sonnet-4-20250514", "claude-3-7-sonnet-latest", "claude-haiku-4-5", "minimax-m5"] {
            assert!(!thinks_adaptively(model), "{model}");
        }
    }
}
