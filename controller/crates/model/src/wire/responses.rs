//! OpenAI's Responses API, used without state on the server: reasoning travels encrypted.

use serde_json::{Map, Value, json};

use super::draft::{DraftCall, think};
use super::request::{List, Part, arguments, identifier, or_placeholder, parts};
use super::{Dialect, Draft, Stage, Wire, arguments_text, count, items, text};
use crate::families;
use crate::message::{Finish, Message, ToolSpec, Usage};
use crate::model::OnProgress;

/// What goes back on a message or a call, beside its content. Reasoning refers to the item after it by id.
const KEPT_FIELDS: &[&str] = &["type", "id", "phase"];

pub(super) struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn list(&self) -> &'static str {
        "input"
    }

    fn open(&self, dialect: &Dialect, system: &str, tools: &[ToolSpec], _: &mut List) -> Value {
        // Strict is the default here, and would make every optional parameter required.
        let tools = tools.iter().map(|ToolSpec { name, description, parameters }| {
            json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
        });
        let reasons = families::may_reason(&dialect.model);
        json!({
            "model": dialect.model,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "reasoning": dialect.reasoning_effort.as_ref().filter(|_| reasons).map(|effort| json!({"effort": effort})),
            "max_output_tokens": dialect.max_tokens,
            "tools": tools.collect::<Value>(),
            "instructions": system,
        })
    }

    fn encode(&self, dialect: &Dialect, message: &Message, list: &mut List) {
        match message {
            Message::User { text } => list.push(&json!({"role": "user", "content": or_placeholder(text)})),
            Message::Image { image, text } => {
                list.push_block(
                    "user",
                    &json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}),
                );
                list.push_block("user", &json!({"type": "input_text", "text": or_placeholder(text)}));
            }
            Message::ToolResult { call_id, content, .. } => {
                list.push(&json!({"type": "function_call_output", "call_id": identifier(call_id), "output": content}));
            }
            Message::Assistant(reply) => {
                for part in parts(reply, dialect.issued(reply), "message", "function_call") {
                    list.push(&assistant_item(part));
                }
            }
        }
    }

    fn decode(&self, event: Value, draft: &mut Draft, on: OnProgress<'_>) {
        let index = count(&event["output_index"]);
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => draft.say(text(&event["delta"]), on),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                think(text(&event["delta"]), on)
            }
            "response.function_call_arguments.delta" => {
                if let Some(call) = draft.call_at(index) {
                    call.arguments.push_str(text(&event["delta"]));
                }
            }
            "response.output_item.added" | "response.output_item.done" => take_item(index, &event["item"], draft, on),
            "response.completed" | "response.incomplete" => close(&event["response"], draft, on),
            _ if event["output"].is_array() => close(&event, draft, on),
            _ => {}
        }
    }
}

fn assistant_item(part: Part<'_>) -> Value {
    let (mut item, issued) = match part {
        Part::Opaque(item) => return item.clone(),
        Part::Text(text, issued) => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            (json!({"type": "message", "role": "assistant", "status": "completed", "content": content}), issued)
        }
        Part::Call(call, issued) => {
            let (id, name) = (identifier(&call.id), identifier(&call.name));
            (json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments(call).0}), issued)
        }
    };
    for key in KEPT_FIELDS.iter().filter(|key| !issued[key].is_null()) {
        item[key] = issued[key].clone();
    }
    item
}

/// An item is announced, then sent whole, then sent again with the response. The last word counts.
fn take_item(index: u64, item: &Value, draft: &mut Draft, on: OnProgress<'_>) {
    let Some(fields) = item.as_object() else { return };
    let mut part: Map<String, Value> = fields.clone();
    match text(&item["type"]) {
        // Without its content the server would have to look the item up, and it stores nothing.
        "reasoning" if item["encrypted_content"].is_string() || !items(&item["content"]).is_empty() => {
            part.shift_remove("status");
        }
        "message" => {
            if draft.text.is_empty() {
                for content in items(&item["content"]) {
                    draft.say(content["text"].as_str().unwrap_or(text(&content["refusal"])), on);
                }
            }
            part.retain(|key, _| KEPT_FIELDS.contains(&key.as_str()));
        }
        "function_call" => {
            let (id, name) = (text(&item["call_id"]).to_owned(), text(&item["name"]).to_owned());
            let arguments = arguments_text(&item["arguments"]);
            match draft.calls.iter_mut().rfind(|call| call.id == id && (!id.is_empty() || call.index == Some(index))) {
                Some(_) if arguments.is_empty() => {}
                Some(call) => call.arguments = arguments,
                None => draft.calls.push(DraftCall { index: Some(index), id, name, arguments, extra: Map::new() }),
            }
            part.retain(|key, _| KEPT_FIELDS.contains(&key.as_str()));
        }
        _ => return,
    }
    match draft.part_at(index).filter(|known| known.get("type") == part.get("type")) {
        Some(known) => *known = part,
        None => draft.layout.push((index, part)),
    }
}

fn close(response: &Value, draft: &mut Draft, on: OnProgress<'_>) {
    if !items(&response["output"]).is_empty() {
        draft.layout.clear();
    }
    (0..).zip(items(&response["output"])).for_each(|(index, item)| take_item(index, item, draft, on));
    let usage = &response["usage"];
    draft.usage = Usage {
        input_tokens: count(&usage["input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        cache_read_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
    };
    draft.stop(match text(&response["incomplete_details"]["reason"]) {
        "" => Finish::Stop,
        "content_filter" => Finish::Refused,
        _ => Finish::Length,
    });
    draft.stage = Stage::Closed;
}
