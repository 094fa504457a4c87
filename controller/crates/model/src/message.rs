//! What a conversation is made of, in no provider's format.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User {
        text: String,
    },
    /// An image from the user, with what is asked about it.
    Image {
        image: Image,
        text: String,
    },
    Assistant(Reply),
    /// Every call of a reply needs one, directly after that reply.
    ToolResult {
        call_id: String,
        name: String,
        content: String,
        is_error: bool,
    },
}

impl Message {
    /// The length of its text and arguments.
    pub fn bytes(&self) -> usize {
        match self {
            Self::User { text } | Self::Image { text, .. } | Self::ToolResult { content: text, .. } => text.len(),
            Self::Assistant(reply) => {
                reply.text.len() + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>()
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub media_type: &'static str,
    pub base64: String,
}

impl Image {
    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// A tool as the model is told of it.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of an object.
    pub parameters: Value,
}

/// One whole answer of a model. Its serialised form is stored in journals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "is_default")]
    pub finish: Finish,
    /// All zeroes if the server reported none.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    pub model: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// Unique in its conversation.
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    /// The arguments were cut off: the call must not run.
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
}

/// What a provider wants back with a reply: reasoning, signatures, and fields of its own on the calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// The endpoint that issued it. No other is sent it.
    pub issuer: String,
    /// Only the issuer's wire API knows its shape.
    pub fields: Value,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// It had said what it wanted to, with or without calls.
    #[default]
    Stop,
    /// It ran into the output limit.
    Length,
    /// It declined, or the provider's filter stopped it.
    Refused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}

impl Reply {
    /// Visits the text, and each call's name and arguments.
    pub fn map_text(&mut self, mut visit: impl FnMut(&mut String)) {
        visit(&mut self.text);
        for call in &mut self.calls {
            visit(&mut call.name);
            visit(&mut call.arguments);
        }
    }

    /// Visits every string of the reasoning. Providers sign it, so undo any change before it is sent back.
    pub fn map_reasoning(&mut self, mut visit: impl FnMut(&mut String)) {
        if let Some(reasoning) = &mut self.reasoning {
            map_strings(&mut reasoning.fields, &mut visit);
        }
    }
}

fn map_strings(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_strings(field, visit)),
        _ => {}
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
