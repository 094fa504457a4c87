//! The three wire APIs. Each encodes requests and decodes the events of a reply; none does any I/O.

mod anthropic;
mod chat;
mod draft;
mod request;
mod responses;
mod schema;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

pub(crate) use self::draft::{Draft, Stage};
pub(crate) use self::request::Request;
use crate::message::{Message, Reply, ToolSpec};
use crate::model::OnProgress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Anthropic,
    Responses,
}

impl Api {
    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Chat => &chat::Chat,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Responses => &responses::Responses,
        }
    }
}

/// Everything about an endpoint that shapes the bytes of a request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dialect {
    pub api: Api,
    pub model: String,
    /// Tags the reasoning that this endpoint issues.
    pub issuer: String,
    pub max_tokens: Option<u64>,
    pub reasoning_effort: Option<String>,
    pub extra_body: Map<String, Value>,
    pub quirks: Quirks,
}

/// Where a server departs from its wire API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quirks {
    /// It compiles tool schemas to a grammar, and fails on patterns, formats and large bounds.
    pub plain_schemas: bool,
    /// It rejects `stream_options`.
    pub no_stream_options: bool,
    /// It wants `max_completion_tokens` for `max_tokens`.
    pub max_completion_tokens: bool,
    /// It passes Anthropic's `cache_control` on through chat completions.
    pub cache_control: bool,
}

impl Dialect {
    /// The fields that this endpoint issued with a reply; null if another one gave it.
    fn issued<'a>(&self, reply: &'a Reply) -> &'a Value {
        let own = reply.reasoning.as_ref().filter(|reasoning| reasoning.issuer == self.issuer);
        own.map_or(&Value::Null, |reasoning| &reasoning.fields)
    }
}

pub(crate) trait Wire: Sync {
    /// Relative to the base URL.
    fn path(&self) -> &'static str;
    /// The key of the request's list of messages.
    fn list(&self) -> &'static str;
    /// Writes what comes before the conversation, and returns the request's other fields.
    fn open(&self, dialect: &Dialect, system: &str, tools: &[ToolSpec], list: &mut request::List) -> Value;
    fn encode(&self, dialect: &Dialect, message: &Message, list: &mut request::List);
    /// The `tool_choice` that forbids calls.
    fn no_tools(&self) -> &'static str {
        r#""none""#
    }
    /// Takes one event of a stream, or a whole reply that was not streamed.
    fn decode(&self, event: Value, draft: &mut Draft, on: OnProgress<'_>);
}

/// A string field; empty if it is missing or of another type.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Arguments should be text, but some servers send the object itself.
fn arguments_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Adds a streamed piece to a string field.
fn append(object: &mut Map<String, Value>, key: &str, piece: &str) {
    match object.get_mut(key) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => drop(object.insert(key.to_owned(), piece.into())),
    }
}
