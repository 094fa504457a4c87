//! What a join token lets a machine claim. Names and labels decide which commands and secrets reach it.

use std::collections::BTreeMap;

use globset::Glob;
use serde::{Deserialize, Serialize};

use crate::RequestError;

pub(super) type Labels = BTreeMap<String, String>;

const MAX_WORD_BYTES: usize = 200;

#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub names: Vec<String>,
    pub labels: Labels,
}

impl Grant {
    pub fn new(names: Vec<String>, labels: Labels) -> Result<Self, RequestError> {
        if names.is_empty() {
            return Err(RequestError::Invalid(
                "a join token needs a name or a pattern of names, such as 'edge-*'".into(),
            ));
        }
        for pattern in names.iter().chain(labels.values()) {
            if !is_glob(pattern) {
                check_word(pattern)?;
            }
            Glob::new(pattern).map_err(|error| RequestError::Invalid(error.to_string()))?;
        }
        labels.keys().try_for_each(|key| check_word(key))?;
        Ok(Self { names, labels })
    }

    /// The labels that a machine gets, if it may have this name and these labels.
    pub fn admit(&self, name: &str, mut claimed: Labels) -> Result<Labels, RequestError> {
        check_word(name)?;
        if !self.names.iter().any(|pattern| matches(pattern, name)) {
            let allowed = self.names.join(" or ");
            return Err(RequestError::Denied(format!("the token allows the name {allowed}, not {name}")));
        }
        for (key, value) in &claimed {
            check_word(key).and(check_word(value))?;
            if !self.labels.get(key).is_some_and(|pattern| matches(pattern, value)) {
                return Err(RequestError::Denied(format!("the token does not allow the label {key}={value}")));
            }
        }
        // Not the machine's to leave out: a rule that denies something on `env=prod` depends on it.
        claimed.extend(self.labels.clone().into_iter().filter(|(_, value)| !is_glob(value)));
        Ok(claimed)
    }
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

fn matches(pattern: &str, text: &str) -> bool {
    Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

/// A machine's words end up in selectors, file names, terminals and a model's context.
pub(super) fn check_word(word: &str) -> Result<(), RequestError> {
    let plain = word.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if plain && word.starts_with(char::is_alphanumeric) && word.len() <= MAX_WORD_BYTES {
        return Ok(());
    }
    let shown: String = word.chars().take(60).collect();
    Err(RequestError::Invalid(format!(
        "{shown:?} cannot be a worker's name or label: use up to {MAX_WORD_BYTES} letters, digits, dots, hyphens and \
         underscores, and start with a letter or digit"
    )))
}
