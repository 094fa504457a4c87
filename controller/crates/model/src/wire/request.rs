//! A request's bytes, extended as the conversation grows.

use serde_json::Value;

use super::{Dialect, schema};
use crate::message::{Message, Reply, ToolCall, ToolSpec};

const CACHE_CONTROL: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;
/// How an item that holds a list of blocks ends.
const BLOCKS_END: &[u8] = b"]}";
const LONGEST_NAME: usize = 64;

pub(crate) struct Request {
    dialect: Dialect,
    list: List,
    encoded: usize,
}

impl Request {
    pub fn new(dialect: Dialect, system: &str, tools: &[ToolSpec]) -> Self {
        let wire = dialect.api.wire();
        let tools: Vec<_> = tools.iter().map(|tool| schema::acceptable(tool, dialect.quirks)).collect();
        let mut list = List::default();
        let mut fields = wire.open(&dialect, system, &tools, &mut list);
        if let Some(fields) = fields.as_object_mut() {
            fields.extend(dialect.extra_body.clone());
            fields.shift_remove(wire.list());
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
            list.tool_choice = fields.shift_remove("tool_choice").map(|choice| choice.to_string());
        }
        let fields = fields.to_string();
        list.head = format!("{},\"{}\":[", fields.strip_suffix('}').unwrap_or(&fields), wire.list());
        Self { dialect, list, encoded: 0 }
    }

    pub fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    /// `messages` starts with those of the call before.
    pub fn body(&mut self, messages: &[Message], forbid_tools: bool) -> Vec<u8> {
        let wire = self.dialect.api.wire();
        for message in messages.iter().skip(self.encoded) {
            if matches!(message, Message::Assistant(_)) {
                self.list.earlier_mark = self.list.mark.take();
            }
            wire.encode(&self.dialect, message, &mut self.list);
        }
        self.encoded = messages.len();
        self.list.finish(forbid_tools.then(|| wire.no_tools()))
    }
}

/// The JSON list of messages.
#[derive(Default)]
pub(crate) struct List {
    head: String,
    bytes: Vec<u8>,
    tool_choice: Option<String>,
    /// The role of the last item, if more blocks may join it.
    open_role: Option<&'static str>,
    /// Where cache breakpoints go: at the end, to write the cache, and where the request before ended, to read it.
    mark: Option<usize>,
    earlier_mark: Option<usize>,
}

impl List {
    pub(super) fn push(&mut self, item: &Value) {
        if !self.bytes.is_empty() {
            self.bytes.push(b',');
        }
        self.write(item);
        self.open_role = None;
    }

    /// Adds a block to the last item's content if that has this role, and otherwise to a new item's.
    pub(super) fn push_block(&mut self, role: &'static str, block: &Value) {
        let joins = self.open_role == Some(role);
        if !joins {
            self.push(&serde_json::json!({"role": role, "content": []}));
        }
        self.bytes.truncate(self.bytes.len() - BLOCKS_END.len());
        if joins {
            self.bytes.push(b',');
        }
        self.write(block);
        self.bytes.extend_from_slice(BLOCKS_END);
        self.open_role = Some(role);
    }

    /// Moves the cache breakpoint into the last block. The last item must end with its list of blocks.
    pub(super) fn mark_last_block(&mut self) {
        self.mark = Some(self.bytes.len() - BLOCKS_END.len() - 1);
    }

    fn write(&mut self, value: &Value) {
        serde_json::to_writer(&mut self.bytes, value).expect("JSON values can be written to memory");
    }

    fn finish(&self, tool_choice: Option<&str>) -> Vec<u8> {
        let mut body = Vec::with_capacity(self.head.len() + self.bytes.len() + 256);
        body.extend_from_slice(self.head.as_bytes());
        let mut copied = 0;
        for mark in [self.earlier_mark, self.mark].into_iter().flatten() {
            body.extend_from_slice(&self.bytes[copied..mark]);
            body.extend_from_slice(CACHE_CONTROL);
            copied = mark;
        }
        body.extend_from_slice(&self.bytes[copied..]);
        body.push(b']');
        if let Some(choice) = tool_choice.or(self.tool_choice.as_deref()) {
            body.extend_from_slice(br#","tool_choice":"#);
            body.extend_from_slice(choice.as_bytes());
        }
        body.push(b'}');
        body
    }
}

/// A call's arguments as text and as an object. Servers refuse a history in which they are no JSON object,
/// so such arguments become empty; the call's result tells the model what was wrong.
pub(super) fn arguments(call: &ToolCall) -> (&str, Value) {
    match serde_json::from_str(&call.arguments) {
        Ok(object @ Value::Object(_)) => (&call.arguments, object),
        _ => ("{}", Value::Object(Default::default())),
    }
}

/// A tool's name or a call's id, in the letters that every provider accepts. Models make names up.
pub(super) fn identifier(text: &str) -> String {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    if text.is_empty() { "unnamed".to_owned() } else { text.chars().take(LONGEST_NAME).map(allowed).collect() }
}

/// Providers refuse a message with nothing in it.
pub(super) fn or_placeholder(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

/// The text to replay for a reply: none if it only made calls.
pub(super) fn spoken(reply: &Reply) -> Option<&str> {
    (reply.calls.is_empty() || !reply.text.trim().is_empty()).then(|| or_placeholder(&reply.text))
}

/// One piece of a reply, for the APIs in which the order of reasoning, text and calls matters.
pub(super) enum Part<'a> {
    /// To be sent back as it is.
    Opaque(&'a Value),
    /// These come with what the provider put on them, which may be null.
    Text(&'a str, &'a Value),
    Call(&'a ToolCall, &'a Value),
}

/// Lays a reply out as it was issued. `layout` has the opaque parts whole, and stand-ins for the others.
pub(super) fn parts<'a>(reply: &'a Reply, layout: &'a Value, text_type: &str, call_type: &str) -> Vec<Part<'a>> {
    let (mut text, mut calls) = (spoken(reply), reply.calls.iter());
    let mut parts = Vec::new();
    for entry in super::items(layout) {
        parts.extend(match super::text(&entry["type"]) {
            kind if kind == text_type => text.take().map(|text| Part::Text(text, entry)),
            kind if kind == call_type => calls.next().map(|call| Part::Call(call, entry)),
            _ => Some(Part::Opaque(entry)),
        });
    }
    parts.extend(text.map(|text| Part::Text(text, &Value::Null)));
    parts.extend(calls.map(|call| Part::Call(call, &Value::Null)));
    parts
}
