//! Moves the credentials in a server's entry to `.env`, where they are masked, and leaves references behind.

use posel_config::{Profile, Variables, holds_credential, is_credential};
use serde_json::Value;

use crate::error::{Error, Result};

pub struct Credentials<'v> {
    variables: &'v Variables,
    new: Vec<(String, String)>,
}

impl<'v> Credentials<'v> {
    pub fn new(variables: &'v Variables) -> Self {
        Self { variables, new: Vec::new() }
    }

    pub fn take_from(&mut self, server: &str, entry: &mut Value) {
        for section in ["env", "headers"] {
            for (name, value) in entry.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten() {
                let text = value.as_str().unwrap_or_default().to_owned();
                let scheme = ["Bearer ", "Basic "].into_iter().find(|scheme| text.starts_with(scheme));
                self.take(server, name, value, scheme.map_or(0, str::len));
            }
        }
        if let Some(url) = entry.get_mut("url") {
            self.take(server, "url", url, 0);
        }
        let mut flag = None;
        for word in entry.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten() {
            let text = word.as_str().unwrap_or_default().to_owned();
            let assignment = text.split_once(['=', ':']).filter(|(name, _)| is_credential(name));
            match (flag.take(), assignment) {
                (_, Some((name, rest))) => self.take(server, name, word, text.len() - rest.trim_start().len()),
                _ if text.starts_with('-') => flag = is_credential(&text).then_some(text),
                (flag, None) => self.take(server, flag.as_deref().unwrap_or("argument"), word, 0),
            }
        }
    }

    /// Returns the names that `.env` has gained.
    pub fn store(self, profile: &Profile) -> Result<Vec<String>> {
        let store = |(name, value): (String, String)| Variables::set(profile, &name, &value).map(|()| name);
        self.new.into_iter().map(store).collect::<Result<_, _>>().map_err(Error::usage)
    }

    /// The first `kept` bytes of the value are no secret.
    fn take(&mut self, server: &str, name: &str, value: &mut Value, kept: usize) {
        let Some((start, secret)) = value.as_str().and_then(|text| text.split_at_checked(kept)) else { return };
        let is_setting = secret.is_empty() || secret.parse::<bool>().is_ok() || secret.starts_with(['/', '~']);
        let is_secret = (is_credential(name) && !is_setting) || holds_credential(secret);
        if !is_secret || secret.contains("${") {
            return;
        }
        let stem = variable_name(&format!("mcp {server} {name}"));
        let in_force = |name: &String| {
            let new = self.new.iter().find(|(taken, _)| taken == name).map(|(_, value)| value.clone());
            new.or_else(|| self.variables.get(name))
        };
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
        let Some(name) = names.find(|name| in_force(name).is_none_or(|taken| taken == secret)) else { return };
        if in_force(&name).is_none() {
            self.new.push((name.clone(), secret.to_owned()));
        }
        *value = format!("{start}${{{name}}}").into();
    }
}

pub fn variable_name(words: &str) -> String {
    let words = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_uppercase()
}
