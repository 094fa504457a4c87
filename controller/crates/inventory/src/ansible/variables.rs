//! The variables of a host or a group, and the labels that they give.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use posel_config::{
    LineError, holds_credential, is_credential,
    yaml::{Node, Value, boolean},
};

use crate::target::ANY_LABEL;

pub(super) const VAULT_HEADER: &str = "$ANSIBLE_VAULT;";
/// Longer values are documents rather than labels.
const MAX_LABEL: usize = 255;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Var {
    Text(Arc<str>),
    /// Holds Jinja, which is not evaluated.
    Templated(Arc<str>),
    Vaulted,
    /// Nothing, a list or a map. It is no label, but it still overrides one.
    Other,
}

impl Var {
    pub fn from_text(text: &str) -> Self {
        if text.trim_start().starts_with(VAULT_HEADER) {
            Self::Vaulted
        } else if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) {
            Self::Templated(text.into())
        } else {
            Self::Text(text.into())
        }
    }

    fn from_node(node: &Node) -> Self {
        match &node.value {
            Value::Plain(text) => {
                boolean(text).map_or_else(|| Self::from_text(text), |on| Self::Text(on.to_string().into()))
            }
            Value::Quoted(text) => Self::from_text(text),
            Value::Tagged(tag, text) if &**tag == "unsafe" => Self::Text(text.clone()),
            Value::Tagged(..) => Self::Vaulted,
            // How `ansible-inventory --list` writes the two tags.
            _ if node.get("__ansible_vault").is_some() => Self::Vaulted,
            _ => node.get("__ansible_unsafe").and_then(Node::text).map_or(Self::Other, |text| Self::Text(text.into())),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Vars {
    values: BTreeMap<Arc<str>, Var>,
    /// A vault-encrypted file among the layers, which may set anything.
    pub sealed: Option<Arc<Path>>,
}

impl Vars {
    pub fn from_node(node: &Node) -> Result<Self, LineError> {
        match &node.value {
            Value::Map(map) => Ok(map.iter().map(|(name, node)| (name.as_str(), Var::from_node(node))).collect()),
            _ if node.is_empty() => Ok(Self::default()),
            _ => Err(node.error("expected variables as `name: value`")),
        }
    }

    pub fn sealed(path: &Path) -> Self {
        Self { values: BTreeMap::new(), sealed: Some(path.into()) }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn get(&self, name: &str) -> Option<&Var> {
        self.values.get(name).filter(|var| **var != Var::Other)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Var::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(|name| &**name)
    }

    /// Lays variables of higher precedence over these.
    pub fn overlay(&mut self, layer: &Self) {
        if layer.sealed.is_some() {
            self.values.clear();
            self.sealed.clone_from(&layer.sealed);
        }
        self.values.extend(layer.values.iter().map(|(name, var)| (name.clone(), var.clone())));
    }

    /// The labels, and the names of those whose values are not known.
    pub fn labels(&self) -> (BTreeMap<String, String>, BTreeSet<String>) {
        let mut labels = BTreeMap::new();
        let mut opaque: BTreeSet<_> = self.sealed.iter().map(|_| ANY_LABEL.to_owned()).collect();
        for (name, var) in self.values.iter().filter(|(name, _)| !name.starts_with("ansible_")) {
            match var {
                Var::Text(text) if is_label(text) && !is_credential(name) => {
                    labels.insert(name.to_string(), text.to_string());
                }
                Var::Templated(_) | Var::Vaulted => {
                    opaque.insert(name.to_string());
                }
                _ => {}
            }
        }
        (labels, opaque)
    }
}

fn is_label(text: &str) -> bool {
    text.len() <= MAX_LABEL && !text.contains(char::is_control) && !holds_credential(text)
}

impl<'a> FromIterator<(&'a str, Var)> for Vars {
    fn from_iter<I: IntoIterator<Item = (&'a str, Var)>>(vars: I) -> Self {
        Self { values: vars.into_iter().map(|(name, var)| (name.into(), var)).collect(), sealed: None }
    }
}
