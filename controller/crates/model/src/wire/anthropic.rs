//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::draft::{DraftCall, think};
use super::request::{List, Part, arguments, identifier, or_placeholder, parts};
use super::{Dialect, Draft, Stage, Wire, append, arguments_text, count, items, text};
use crate::families;
use crate::message::{Finish, Message, ToolSpec, Usage};
use crate::model::OnProgress;

/// The smallest budget that the API takes.
const LEAST_THINKING: u64 = 1024;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn list(&self) -> &'static str {
        "messages"
    }

    fn open(&self, dialect: &Dialect, system: &str, tools: &[ToolSpec], _: &mut List) -> Value {
        let tools = tools.iter().map(|ToolSpec { name, description, parameters }| {
            json!({"name": name, "description": description, "input_schema": parameters})
        });
        let max_tokens = dialect.max_tokens.unwrap_or_else(|| families::output_limit(&dialect.model));
        // Tools come before the system prompt in the cache, so this breakpoint covers both.
        let system = (!system.is_empty())
            .then(|| json!([{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]));
        let mut fields = json!({
            "model": dialect.model,
            "stream": true,
            "max_tokens": max_tokens,
            "tools": tools.collect::<Value>(),
            "system": system,
        });
        match dialect.reasoning_effort.as_deref() {
            None | Some("none") => {}
            Some(effort) if families::thinks_adaptively(&dialect.model) => {
                fields["thinking"] = json!({"type": "adaptive"});
                fields["output_config"] = json!({"effort": if effort == "minimal" { "low" } else { effort }});
            }
            Some(effort) => {
                let budget = match effort {
                    "minimal" | "low" => max_tokens / 8,
                    "medium" => max_tokens / 4,
                    _ => max_tokens / 2,
                };
                fields["thinking"] = json!({"type": "enabled", "budget_tokens": budget.max(LEAST_THINKING)});
            }
        }
        fields
    }

    fn encode(&self, dialect: &Dialect, message: &Message, list: &mut List) {
        let block = match message {
            Message::User { text } => json!({"type": "text", "text": or_placeholder(text)}),
            Message::Image { image, text } => {
                let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
                list.push_block("user", &json!({"type": "image", "source": source}));
                json!({"type": "text", "text": or_placeholder(text)})
            }
            Message::ToolResult { call_id, content, is_error, .. } => json!({
                "type": "tool_result",
                "tool_use_id": identifier(call_id),
                "content": or_placeholder(content),
                "is_error": is_error,
            }),
            Message::Assistant(reply) => {
                for part in parts(reply, dialect.issued(reply), "text", "tool_use") {
                    // Thinking that was cut off has no signature, and would be refused.
                    if !matches!(part, Part::Opaque(block) if block["signature"] == "" && reply.finish != Finish::Stop)
                    {
                        list.push_block("assistant", &assistant_block(part));
                    }
                }
                return;
            }
        };
        list.push_block("user", &block);
        list.mark_last_block();
    }

    fn no_tools(&self) -> &'static str {
        r#"{"type":"none"}"#
    }

    fn decode(&self, event: Value, draft: &mut Draft, on: OnProgress<'_>) {
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => update_usage(&mut draft.usage, &event["message"]["usage"]),
            "content_block_start" => start_block(index, &event["content_block"], draft, on),
            "content_block_delta" => extend_block(index, &event["delta"], draft, on),
            "message_delta" => {
                update_usage(&mut draft.usage, &event["usage"]);
                stop(&event["delta"]["stop_reason"], draft);
            }
            "message_stop" => draft.stage = Stage::Closed,
            "message" => {
                (0..).zip(items(&event["content"])).for_each(|(index, block)| start_block(index, block, draft, on));
                update_usage(&mut draft.usage, &event["usage"]);
                stop(&event["stop_reason"], draft);
                draft.stage = Stage::Closed;
            }
            _ => {}
        }
    }
}

fn assistant_block(part: Part<'_>) -> Value {
    match part {
        Part::Opaque(block) => block.clone(),
        Part::Text(text, _) => json!({"type": "text", "text": text}),
        Part::Call(call, _) => json!({
            "type": "tool_use",
            "id": identifier(&call.id),
            "name": identifier(&call.name),
            "input": arguments(call).1,
        }),
    }
}

fn start_block(index: u64, block: &Value, draft: &mut Draft, on: OnProgress<'_>) {
    let stand_in = || Map::from_iter([("type".to_owned(), block["type"].clone())]);
    let part = match text(&block["type"]) {
        "text" => {
            draft.say(text(&block["text"]), on);
            stand_in()
        }
        "tool_use" => {
            let (id, name) = (text(&block["id"]).to_owned(), text(&block["name"]).to_owned());
            // An empty object only says that the arguments will follow.
            let arguments = Some(arguments_text(&block["input"])).filter(|given| given != "{}").unwrap_or_default();
            draft.calls.push(DraftCall { index: Some(index), id, name, arguments, extra: Map::new() });
            stand_in()
        }
        "thinking" | "redacted_thinking" => {
            think(text(&block["thinking"]), on);
            let mut whole = block.as_object().cloned().unwrap_or_default();
            if block["type"] == "thinking" {
                append(&mut whole, "signature", "");
            }
            whole
        }
        _ => return,
    };
    draft.layout.push((index, part));
}

fn extend_block(index: u64, delta: &Value, draft: &mut Draft, on: OnProgress<'_>) {
    draft.say(text(&delta["text"]), on);
    think(text(&delta["thinking"]), on);
    if let Some(call) = draft.call_at(index) {
        call.arguments.push_str(text(&delta["partial_json"]));
    } else if let Some(block) = draft.part_at(index) {
        for key in ["thinking", "signature"].into_iter().filter(|key| delta[key].is_string()) {
            append(block, key, text(&delta[key]));
        }
    }
}

fn stop(reason: &Value, draft: &mut Draft) {
    match text(reason) {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" => draft.stop(Finish::Length),
        "refusal" => draft.stop(Finish::Refused),
        _ => draft.stop(Finish::Stop),
    }
}

/// Counts are cumulative, an event may leave some out, and `input_tokens` excludes the cached ones.
fn update_usage(usage: &mut Usage, counts: &Value) {
    let cached = |usage: &Usage| usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    let uncached = usage.input_tokens.saturating_sub(cached(usage)).max(count(&counts["input_tokens"]));
    usage.cache_read_tokens = usage.cache_read_tokens.max(count(&counts["cache_read_input_tokens"]));
    usage.cache_write_tokens = usage.cache_write_tokens.max(count(&counts["cache_creation_input_tokens"]));
    usage.output_tokens = usage.output_tokens.max(count(&counts["output_tokens"]));
    usage.input_tokens = uncached.saturating_add(cached(usage));
}
