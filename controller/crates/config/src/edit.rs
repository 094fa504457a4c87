//! Changes to `config.yaml` that keep its comments, order and layout.

use std::str::FromStr;

use serde_json::{Value, json};
use yaml_edit::{Document, Mapping, YamlFile, YamlNode};

use crate::{
    ConfigError, Profile, Variables, file, hermes, load,
    yaml::{Duplicates, Node},
};

/// Applies the changes together, while other writers wait. Nothing is saved unless the result is a valid file that
/// means exactly what was asked for.
pub fn edit(profile: &Profile, change: impl FnOnce(&mut Editor) -> Result<(), ConfigError>) -> Result<(), ConfigError> {
    let path = profile.config_path();
    file::rewrite(&path, load::MAX_MIB, None, |old| {
        let before = Node::parse(old, Duplicates::Refuse).map_err(|error| error.in_file(&path))?.to_json();
        let mut editor = Editor(if before.is_null() { json!({}) } else { before.clone() });
        change(&mut editor)?;
        let after = editor.0;
        if after == before || (before.is_null() && after == json!({})) {
            return Ok(old.to_owned());
        }
        let reads_back = |text: &String| {
            Node::parse(text, Duplicates::Refuse).is_ok_and(|root| {
                let read = root.to_json();
                read == after || (read.is_null() && after == json!({}))
            })
        };
        let new = patch(old, &before, &after).filter(reads_back).ok_or_else(|| {
            ConfigError::Invalid(format!(
                "{}: this change would alter other values too; make it by hand",
                path.display()
            ))
        })?;
        // A variable may be set only where the controller runs, so an unset one is no reason to refuse.
        let variables = Variables::load(profile)?;
        load::parse(&new, &|name| variables.get(name).or_else(|| Some("1".to_owned())), profile.dir())
            .map_err(|error| ConfigError::Invalid(format!("{} was not changed: {}", path.display(), error.message)))?;
        Ok(new)
    })
}

/// The file's values as they are written, with no defaults and no variables expanded. A path is a list of keys.
pub struct Editor(Value);

impl Editor {
    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(&self.0, |value, key| value.get(key)).filter(|value| !value.is_null())
    }

    /// Splits a dotted key. A dot that is part of a name is written `\.`, unless the file has that name already.
    pub fn path(&self, key: &str) -> Vec<String> {
        let escaped = key.replace("\\.", "\0");
        let parts: Vec<_> = escaped.split('.').map(|part| part.replace('\0', ".")).collect();
        let (mut path, mut rest, mut section) = (Vec::new(), &parts[..], &self.0);
        while !rest.is_empty() {
            let known = (1..=rest.len()).rev().find(|&length| section.get(rest[..length].join(".")).is_some());
            let (name, after) = rest.split_at(known.unwrap_or(1));
            let name = name.join(".");
            (rest, section) = (after, &section[&name]);
            path.push(name);
        }
        path
    }

    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<(), ConfigError> {
        *self.slot(path)? = value.clone();
        Ok(())
    }

    /// Tells whether the key was there.
    pub fn remove(&mut self, path: &[&str]) -> Result<bool, ConfigError> {
        let (key, parents) = path.split_last().ok_or_else(|| ConfigError::Invalid("no key was named".to_owned()))?;
        let parent = parents.iter().try_fold(&mut self.0, |value, key| value.get_mut(key));
        Ok(parent.and_then(Value::as_object_mut).and_then(|map| map.shift_remove(*key)).is_some())
    }

    /// Appends the item unless the list has it.
    pub fn add_to_list(&mut self, path: &[&str], item: &Value) -> Result<(), ConfigError> {
        let mut items = self.list(path);
        if items.contains(item) {
            return Ok(());
        }
        items.push(item.clone());
        self.set(path, &items.into())
    }

    /// Tells whether the item was there.
    pub fn remove_from_list(&mut self, path: &[&str], item: &Value) -> Result<bool, ConfigError> {
        let items = self.list(path);
        let found = items.contains(item);
        if found {
            self.set(path, &items.into_iter().filter(|other| other != item).collect())?;
        }
        Ok(found)
    }

    fn list(&self, path: &[&str]) -> Vec<Value> {
        match self.get(path) {
            Some(Value::Array(items)) => items.clone(),
            other => other.into_iter().filter(|only| *only != "").cloned().collect(),
        }
    }

    /// The place of a value, with the sections on the way made or written out.
    fn slot(&mut self, path: &[&str]) -> Result<&mut Value, ConfigError> {
        let mut value = &mut self.0;
        for (depth, key) in path.iter().enumerate() {
            let section = path[..depth].join(".");
            if value.is_null() || *value == "" {
                *value = json!({});
            } else if let Some(short) = hermes::shorthand_at(&section).filter(|_| !value.is_object()) {
                *value = json!({short: value.take()});
            }
            let child = match value {
                Value::Object(map) => Some(map.entry(*key).or_insert(Value::Null)),
                Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get_mut(index)),
                _ => None,
            };
            value = child.ok_or_else(|| ConfigError::Invalid(format!("`{section}` has no part `{key}`")))?;
        }
        Ok(value)
    }
}

/// Turns the text of `before` into that of `after`, touching only what differs.
fn patch(text: &str, before: &Value, after: &Value) -> Option<String> {
    let file = YamlFile::from_str(&text.replace("\r\n", "\n")).ok()?;
    patch_map(&file.ensure_document().as_mapping()?, before, after)?;
    let mut patched = file.to_string();
    if !patched.ends_with('\n') {
        patched.push('\n');
    }
    Some(if text.contains("\r\n") { patched.replace('\n', "\r\n") } else { patched })
}

fn patch_map(map: &Mapping, before: &Value, after: &Value) -> Option<()> {
    let after = after.as_object()?;
    for (key, new) in after.iter().filter(|(key, new)| before.get(key) != Some(new)) {
        let key = key.as_str();
        match (&before[key], new, map.get(key)) {
            (old, Value::Object(entries), Some(YamlNode::Mapping(inner)))
                if !entries.is_empty() && *old != json!({}) =>
            {
                patch_map(&inner, old, new)?;
            }
            (Value::Array(old), Value::Array(items), Some(YamlNode::Sequence(list))) if !items.is_empty() => {
                let mut wanted = items.iter().peekable();
                let gone: Vec<_> = (0..old.len()).filter(|&at| wanted.next_if_eq(&&old[at]).is_none()).collect();
                wanted.try_for_each(|item| node(item).map(|item| list.push(item)))?;
                gone.into_iter().rev().try_for_each(|at| list.remove(at).map(drop))?;
            }
            (_, Value::Object(entries), _) if !entries.is_empty() && !map.is_flow_style() => {
                map.set(key, Mapping::new_pending_block());
                patch_map(&map.get_mapping(key)?, &Value::Null, new)?;
            }
            _ => map.set(key, node(new)?),
        }
    }
    let gone = before.as_object().into_iter().flat_map(|map| map.keys()).filter(|key| !after.contains_key(*key));
    gone.into_iter().try_for_each(|key| map.remove(key.as_str()).map(drop))
}

fn node(value: &Value) -> Option<YamlNode> {
    Document::from_str(&format!("value: {}", flow(value))).ok()?.get("value")
}

/// A value on one line, quoted only where it has to be.
pub fn flow(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::String(text) => {
            let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
                && !["true", "false", "null"].iter().any(|word| text.eq_ignore_ascii_case(word));
            if is_word { text.clone() } else { value.to_string() }
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(flow).collect())),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: {}", flow(&key.as_str().into()), flow(value)));
            format!("{{{}}}", joined(entries.collect()))
        }
        _ => value.to_string(),
    }
}
