//! OpenAI's chat completions, as that company and most other servers speak it.

mod calls;
mod decode;

use serde_json::{Value, json};

use super::request::{List, arguments, identifier, or_placeholder, spoken};
use super::{Dialect, Draft, Wire};
use crate::families;
use crate::message::{Message, Reply, ToolSpec};
use crate::model::OnProgress;

pub(super) struct Chat;

impl Wire for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn list(&self) -> &'static str {
        "messages"
    }

    fn open(&self, dialect: &Dialect, system: &str, tools: &[ToolSpec], list: &mut List) -> Value {
        if !system.is_empty() {
            let content = match dialect.quirks.cache_control {
                true => json!([{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]),
                false => json!(system),
            };
            list.push(&json!({"role": "system", "content": content}));
        }
        let tools = tools.iter().map(|ToolSpec { name, description, parameters }| {
            json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
        });
        let limit = if dialect.quirks.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
        json!({
            "model": dialect.model,
            "stream": true,
            "stream_options": (!dialect.quirks.no_stream_options).then(|| json!({"include_usage": true})),
            limit: dialect.max_tokens,
            "reasoning_effort": dialect.reasoning_effort,
            "tools": tools.collect::<Value>(),
        })
    }

    fn encode(&self, dialect: &Dialect, message: &Message, list: &mut List) {
        let (mut item, text) = match message {
            Message::Assistant(reply) => return list.push(&assistant(dialect, reply)),
            Message::Image { image, text } => {
                list.push_block("user", &json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
                return list.push_block("user", &json!({"type": "text", "text": or_placeholder(text)}));
            }
            Message::User { text } => (json!({"role": "user"}), text),
            Message::ToolResult { call_id, content, .. } => (json!({"role": "tool", "tool_call_id": call_id}), content),
        };
        let text = or_placeholder(text);
        let cached = dialect.quirks.cache_control;
        item["content"] = if cached { json!([{"type": "text", "text": text}]) } else { json!(text) };
        list.push(&item);
        if cached {
            list.mark_last_block();
        }
    }

    fn decode(&self, event: Value, draft: &mut Draft, on: OnProgress<'_>) {
        decode::chunk(&event, draft, on);
    }
}

fn assistant(dialect: &Dialect, reply: &Reply) -> Value {
    let stand_in;
    let issued = match dialect.issued(reply) {
        Value::Null if !reply.calls.is_empty() => {
            stand_in = families::stand_in_reasoning(&dialect.model);
            &stand_in
        }
        issued => issued,
    };
    let mut item = json!({"role": "assistant", "content": spoken(reply)});
    copy_fields(issued, &mut item);
    if !reply.calls.is_empty() {
        let calls = reply.calls.iter().enumerate().map(|(nth, call)| {
            let function = json!({"name": identifier(&call.name), "arguments": arguments(call).0});
            let mut entry = json!({"id": call.id, "type": "function", "function": function});
            copy_fields(&issued["tool_calls"][nth], &mut entry);
            entry
        });
        item["tool_calls"] = calls.collect();
    }
    item
}

fn copy_fields(issued: &Value, into: &mut Value) {
    for (key, value) in issued.as_object().into_iter().flatten().filter(|(key, _)| *key != "tool_calls") {
        into[key] = value.clone();
    }
}
