//! Reads the chunks of a chat completion.

use serde_json::{Map, Value};

use super::calls;
use crate::message::{Finish, Usage};
use crate::model::OnProgress;
use crate::wire::draft::think;
use crate::wire::{Draft, append, count, items, text};

/// Servers differ in what they call streamed reasoning, and some send it under two names.
const REASONING_TEXT: &[&str] = &["reasoning_content", "reasoning", "reasoning_text"];
/// Signatures, which come whole.
const SIGNATURES: &[&str] = &["extra_content", "reasoning_opaque", "thinking_blocks"];

pub(super) fn chunk(chunk: &Value, draft: &mut Draft, on: OnProgress<'_>) {
    if let Some(usage) = [&chunk["usage"], &chunk["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
        draft.usage = read_usage(usage);
    }
    let choice = &chunk["choices"][0];
    if choice["delta"].is_object() {
        delta(&choice["delta"], draft, on);
        items(&choice["delta"]["tool_calls"]).iter().for_each(|piece| calls::add_piece(&mut draft.calls, piece));
    } else if choice["message"].is_object() {
        // A whole message stands in for whatever was streamed before it.
        if draft.text.is_empty() && draft.fields.is_empty() {
            delta(&choice["message"], draft, on);
        }
        draft.calls = items(&choice["message"]["tool_calls"]).iter().map(calls::whole).collect();
        draft.stop(Finish::Stop);
    }
    match text(&choice["finish_reason"]) {
        "" => {}
        "length" | "max_tokens" | "model_length" => draft.stop(Finish::Length),
        "content_filter" => draft.stop(Finish::Refused),
        _ => draft.stop(Finish::Stop),
    }
}

fn delta(delta: &Value, draft: &mut Draft, on: OnProgress<'_>) {
    let mut shown = "";
    for key in REASONING_TEXT {
        if let Some(piece) = delta[key].as_str() {
            append(&mut draft.fields, key, piece);
            shown = if shown.is_empty() { piece } else { shown };
        }
    }
    think(shown, on);
    for key in SIGNATURES.iter().filter(|key| !delta[key].is_null()) {
        draft.fields.insert((*key).to_owned(), delta[key].clone());
    }
    for detail in items(&delta["reasoning_details"]).iter().filter_map(Value::as_object) {
        if let Value::Array(details) = draft.fields.entry("reasoning_details").or_insert(Value::Array(Vec::new())) {
            add_detail(details, detail);
        }
    }
    draft.say(text(&delta["content"]), on);
    for part in items(&delta["content"]) {
        items(&part["thinking"]).iter().for_each(|thought| think(text(&thought["text"]), on));
        draft.say(text(&part["text"]), on);
    }
    if !text(&delta["refusal"]).is_empty() {
        draft.say(text(&delta["refusal"]), on);
        draft.finish = Finish::Refused;
    }
}

/// OpenRouter streams each block of reasoning in pieces, and wants the block back whole.
fn add_detail(details: &mut Vec<Value>, piece: &Map<String, Value>) {
    let continues = |block: &&mut Map<String, Value>| {
        matches!(piece.get("type").map(text), Some("reasoning.text" | "reasoning.summary"))
            && ["type", "index"].iter().all(|key| block.get(*key) == piece.get(*key))
            && block.get("signature").is_none_or(|signature| text(signature).is_empty())
    };
    let Some(block) = details.last_mut().and_then(Value::as_object_mut).filter(continues) else {
        return details.push(Value::Object(piece.clone()));
    };
    for (key, value) in piece.iter().filter(|(_, value)| !value.is_null()) {
        match key.as_str() {
            "text" | "summary" => append(block, key, text(value)),
            _ => drop(block.insert(key.clone(), value.clone())),
        }
    }
}

fn read_usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    Usage {
        input_tokens: count(&usage["prompt_tokens"]),
        output_tokens: count(&usage["completion_tokens"]),
        cache_read_tokens: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_write_tokens: count(&details["cache_write_tokens"]),
    }
}
