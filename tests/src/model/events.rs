//! A reply as the event stream of each wire API.

use serde_json::{Value, json};

use super::{Api, Request};

#[derive(Clone, Default)]
pub(super) struct Turn {
    pub thinking: Option<String>,
    pub pieces: Vec<String>,
    /// Names and arguments.
    pub calls: Vec<(String, String)>,
    pub usage: Option<(u64, u64)>,
    pub out_of_tokens: bool,
}

/// What the scripted model signs or encrypts reasoning to.
pub(super) fn seal(thinking: &str) -> String {
    format!("sealed-{:x}", thinking.bytes().fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())))
}

impl Turn {
    /// Unless `whole`, the events that end the reply are left out.
    pub fn stream(&self, request: &Request, number: usize, whole: bool) -> Vec<String> {
        let usage = self.usage.unwrap_or((request.bytes.len() as u64 / 4, 10));
        let (mut events, closing) = match request.api {
            Api::Chat => (self.chat(number, usage), 3),
            Api::Anthropic => (named(self.anthropic(number, usage)), 2),
            Api::Responses => (named(self.responses(number, usage)), 1),
        };
        events.truncate(events.len() - if whole { 0 } else { closing });
        events
    }

    /// Each call's id and name, and its arguments in two pieces.
    fn calls(&self, number: usize) -> impl Iterator<Item = (String, &str, [&str; 2])> {
        self.calls.iter().enumerate().map(move |(nth, (name, arguments))| {
            let halves = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
            (format!("call_{number}_{nth}"), name.as_str(), halves.into())
        })
    }

    fn reason<'a>(&self, [stop, calls, length]: [&'a str; 3]) -> &'a str {
        match self {
            Self { out_of_tokens: true, .. } => length,
            _ if self.calls.is_empty() => stop,
            _ => calls,
        }
    }

    fn chat(&self, number: usize, (input, output): (u64, u64)) -> Vec<String> {
        let mut deltas = vec![json!({"role": "assistant", "reasoning_content": self.thinking})];
        deltas.extend(self.pieces.iter().map(|piece| json!({"content": piece})));
        for (index, (id, name, [first, rest])) in self.calls(number).enumerate() {
            let function = json!({"name": name, "arguments": first});
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}));
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": rest}}]}));
        }
        let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
        chat_stream(deltas, self.reason(["stop", "tool_calls", "length"]), usage)
    }

    fn anthropic(&self, number: usize, (input, output): (u64, u64)) -> Vec<Value> {
        let mut blocks = Vec::new();
        if let Some(thinking) = &self.thinking {
            let signature = json!({"type": "signature_delta", "signature": seal(thinking)});
            let deltas = vec![json!({"type": "thinking_delta", "thinking": thinking}), signature];
            blocks.push((json!({"type": "thinking", "thinking": ""}), deltas));
        }
        if !self.pieces.concat().is_empty() {
            let deltas = self.pieces.iter().map(|piece| json!({"type": "text_delta", "text": piece}));
            blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
        }
        for (id, name, halves) in self.calls(number) {
            let deltas = halves.map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            blocks.push((json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.into()));
        }
        let message = json!({"role": "assistant", "content": [], "usage": {"input_tokens": input, "output_tokens": 1}});
        let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({"stop_reason": self.reason(["end_turn", "tool_use", "max_tokens"])});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn responses(&self, number: usize, (input, output): (u64, u64)) -> Vec<Value> {
        // Each item whole, the field that starts empty, and the kind and pieces of its deltas.
        let mut items: Vec<(Value, &str, &str, Vec<&str>)> = Vec::new();
        if let Some(thinking) = &self.thinking {
            let summary = json!([{"type": "summary_text", "text": thinking}]);
            let item = json!({"type": "reasoning", "summary": summary, "encrypted_content": seal(thinking)});
            items.push((item, "encrypted_content", "reasoning_summary_text", vec![thinking]));
        }
        if !self.pieces.concat().is_empty() {
            let content = json!([{"type": "output_text", "text": self.pieces.concat()}]);
            let item = json!({"type": "message", "role": "assistant", "content": content});
            items.push((item, "content", "output_text", self.pieces.iter().map(String::as_str).collect()));
        }
        for (id, name, halves) in self.calls(number) {
            let item = json!({"type": "function_call", "call_id": id, "name": name, "arguments": halves.concat()});
            items.push((item, "arguments", "function_call_arguments", halves.into()));
        }
        let mut events = vec![json!({"type": "response.created", "response": {"output": [], "error": null}})];
        for (index, (item, field, kind, pieces)) in items.iter_mut().enumerate() {
            item["id"] = json!(format!("item_{number}_{index}"));
            let mut announced = item.clone();
            announced[*field] = if *field == "content" { json!([]) } else { json!("") };
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": announced}));
            let kind = format!("response.{kind}.delta");
            events.extend(pieces.iter().map(|piece| json!({"type": kind, "output_index": index, "delta": piece})));
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        let response = json!({
            "output": items.into_iter().map(|(item, ..)| item).collect::<Value>(),
            "id": format!("response_{number}"),
            "usage": {"input_tokens": input, "output_tokens": output, "total_tokens": input + output},
            "incomplete_details": self.out_of_tokens.then(|| json!({"reason": "max_output_tokens"})),
        });
        let kind = self.reason(["response.completed", "response.completed", "response.incomplete"]);
        events.push(json!({"type": kind, "response": response}));
        events
    }
}

pub(super) fn chat_stream(deltas: impl IntoIterator<Item = Value>, finish_reason: &str, usage: Value) -> Vec<String> {
    let choices = deltas.into_iter().map(|delta| json!([{"index": 0, "delta": delta, "finish_reason": null}]));
    let choices = choices.chain([json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}])]);
    let chunks = choices.map(|choices| json!({"object": "chat.completion.chunk", "choices": choices}));
    let chunks = chunks.chain([json!({"object": "chat.completion.chunk", "choices": [], "usage": usage})]);
    chunks.map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".to_owned()]).collect()
}

fn named(events: Vec<Value>) -> Vec<String> {
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}
