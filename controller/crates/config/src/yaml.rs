//! YAML and JSON as a tree that knows its lines, with aliases and `<<` resolved.
//!
//! Scalars stay text: whether `no` or `010` is a word, a switch or a number is for the reader of the tree to say.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Tag};

use crate::LineError;

const MAX_DEPTH: usize = 64;
/// A value takes a hundred bytes of memory, and can be written in two.
const MAX_VALUES: usize = 5_000_000;
/// A key is copied into the path of everything below it, and into messages.
const MAX_KEY_BYTES: usize = 4096;
/// What aliases may add to a document, counting its text and `NODE_WEIGHT` for each value.
const MAX_ALIASED_MIB: usize = 32;
const NODE_WEIGHT: usize = 32;

#[derive(Debug, Clone)]
pub struct Node {
    /// For a value in a map, the line of its key.
    pub line: usize,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    /// A scalar without quotes.
    Plain(Arc<str>),
    Quoted(Arc<str>),
    /// A scalar with an application's tag, such as `!vault`: the tag's name and the text.
    Tagged(Arc<str>, Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<IndexMap<String, Node>>),
}

/// What a key means when a map has it twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    Refuse,
    LastWins,
}

impl Node {
    pub fn parse(text: &str, duplicates: Duplicates) -> Result<Self, LineError> {
        Self::parse_at_most(text, duplicates, MAX_VALUES)
    }

    pub(crate) fn parse_at_most(text: &str, duplicates: Duplicates, most: usize) -> Result<Self, LineError> {
        let mut builder =
            Builder { duplicates, open: Vec::new(), anchors: HashMap::new(), aliased: 0, values: 0, root: None };
        for item in Parser::new_from_str(text) {
            let (event, span) = item.map_err(|error| {
                let line = error.marker().line();
                LineError::new(line, format!("not valid YAML: {}{}", error.info(), hint(text, line)))
            })?;
            builder.take(event, span.start.line())?;
            if builder.values > most {
                return Err(LineError::new(span.start.line(), format!("past the limit of {most} keys and values")));
            }
        }
        Ok(builder.root.unwrap_or(Self { line: 1, value: Value::Null }))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Map(map) => map.get(key),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it says nothing: no value, `""`, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        match &self.value {
            Value::List(items) => items.is_empty(),
            Value::Map(map) => map.is_empty(),
            _ => self.is_blank(),
        }
    }

    /// No value, or `""`.
    pub fn is_blank(&self) -> bool {
        matches!(self.value, Value::Null) || self.text() == Some("")
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Plain(text) => plain_to_json(text),
            Value::Quoted(text) | Value::Tagged(_, text) => text.as_ref().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(map) => map.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    pub fn error(&self, message: impl ToString) -> LineError {
        LineError::new(self.line, message)
    }
}

/// A number or a boolean only if it would be written back the same: `1.10` stays text.
pub fn plain_to_json(text: &str) -> serde_json::Value {
    typed(text).filter(|value| crate::flow(value) == text).unwrap_or_else(|| text.into())
}

pub(crate) fn typed(plain: &str) -> Option<serde_json::Value> {
    match plain {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => plain.parse().ok().map(serde_json::Value::Number),
    }
}

/// Reads `true`, `yes` and `on` and their opposites, in any case.
pub fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    among(["true", "yes", "on"]).then_some(true).or_else(|| among(["false", "no", "off"]).then_some(false))
}

/// The usual causes of a syntax error, which the parser's own words do not name.
fn hint(text: &str, line: usize) -> &'static str {
    let so_far = || text.lines().take(line);
    let line = so_far().last().unwrap_or_default();
    if so_far().any(|line| line.contains(":\u{a0}") || line.starts_with('\u{a0}')) {
        " (a no-break space stands for a space, here or above)"
    } else if line.trim_start_matches(' ').starts_with('\t') {
        " (indent with spaces, not tabs)"
    } else if line.starts_with("```") {
        " (remove the Markdown fence)"
    } else if so_far().any(|line| line.trim_start().starts_with("//")) {
        " (a comment starts with `#`, not `//`)"
    } else if line.contains("${") || line.contains("{{") || line.contains(['*', '@']) {
        " (a value that starts with `*` or `@`, or has braces, may need quotes)"
    } else {
        ""
    }
}

/// A finished node, with the size and depth that it has once its aliases are written out.
#[derive(Clone)]
struct Built {
    node: Node,
    weight: usize,
    depth: usize,
}

/// A list or map whose end has not come yet. A map's children are its keys and values in turn.
struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Built>,
}

struct Builder {
    duplicates: Duplicates,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    aliased: usize,
    values: usize,
    root: Option<Node>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, line: usize) -> Result<(), LineError> {
        let (built, anchor) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open { line, anchor: anchor_id, children: Vec::new() });
                return self.check_depth(0, line);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, children }) = self.open.pop() else { return Ok(()) };
                let weight = NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
                let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
                let children = children.into_iter().map(|child| child.node);
                let is_map = matches!(event, Event::MappingEnd { .. });
                let value = if is_map { self.map(children)? } else { Value::List(children.collect()) };
                (Built { node: Node { line, value }, weight, depth }, anchor)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let node = Node { line, value: scalar(&value, style, tag.as_deref()) };
                (Built { node, weight: NODE_WEIGHT + value.len(), depth: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, line)?, 0),
            _ => return Ok(()),
        };
        self.values += 1;
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(built),
            None if built.node.is_blank() => {}
            None if self.root.is_some() => return Err(built.node.error("a second document follows `---`")),
            None => self.root = Some(built.node),
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, line: usize) -> Result<Built, LineError> {
        let built = self.anchors.get(&anchor).ok_or_else(|| LineError::new(line, "an alias refers to itself"))?;
        self.aliased += built.weight;
        if self.aliased > MAX_ALIASED_MIB << 20 {
            return Err(LineError::new(line, format!("aliases expand past the limit of {MAX_ALIASED_MIB} MiB")));
        }
        self.check_depth(built.depth, line)?;
        Ok(built.clone())
    }

    fn check_depth(&self, below: usize, line: usize) -> Result<(), LineError> {
        if self.open.len() + below > MAX_DEPTH {
            return Err(LineError::new(line, format!("nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    fn map(&self, mut children: impl Iterator<Item = Node>) -> Result<Value, LineError> {
        let mut map = IndexMap::new();
        let mut merged = Vec::new();
        while let (Some(key), Some(Node { value, .. })) = (children.next(), children.next()) {
            let node = Node { line: key.line, value };
            match &key.value {
                Value::Plain(name) if &**name == "<<" => match &node.value {
                    Value::List(maps) => merged.extend_from_slice(maps),
                    _ => merged.push(node),
                },
                Value::Plain(name) | Value::Quoted(name) if name.len() > MAX_KEY_BYTES => {
                    return Err(key.error(format!("a key is longer than the limit of {MAX_KEY_BYTES} bytes")));
                }
                Value::Plain(name) | Value::Quoted(name) => {
                    let first = map.insert(name.to_string(), node);
                    if let Some(first) = first.filter(|_| self.duplicates == Duplicates::Refuse) {
                        return Err(key.error(format!("duplicate key `{name}`, first on line {}", first.line)));
                    }
                }
                _ => return Err(key.error("a key must be text (a value with braces needs quotes)")),
            }
        }
        for source in merged {
            let Value::Map(entries) = &source.value else { return Err(source.error("`<<` takes a map")) };
            for (key, node) in entries.iter() {
                map.entry(key.clone()).or_insert_with(|| node.clone());
            }
        }
        Ok(Value::Map(Arc::new(map)))
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => Value::Tagged(tag.suffix().into(), text.into()),
        _ if !matches!(style, ScalarStyle::Plain { .. }) || tag.is_some_and(|tag| tag.suffix() == "str") => {
            Value::Quoted(text.into())
        }
        _ if matches!(text, "" | "~" | "null" | "Null" | "NULL") => Value::Null,
        _ => Value::Plain(text.into()),
    }
}
