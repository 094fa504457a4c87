//! The `--json` forms of events and results. Scripts rely on these names.

use std::collections::BTreeMap;

use posel_proto::event::Kind;
use posel_proto::{Channel, Event, OutputEvent, TargetResult, Usage};
use serde_json::{Value, json};

use super::screen::STDOUT;
use super::text::Decoder;
use super::{View, outcome};
use crate::error::Result;

/// Prints a value on one line.
pub fn print(value: &Value) -> Result<()> {
    print_text(value.to_string())
}

pub fn print_text(mut json: String) -> Result<()> {
    // JSON allows these in a string, and a terminal would obey them.
    let is_control = |letter| matches!(letter, '\u{7f}'..='\u{9f}');
    if STDOUT.is_terminal && json.contains(is_control) {
        let escape =
            |letter: char| if is_control(letter) { format!("\\u{:04x}", letter as u32) } else { letter.into() };
        json = json.chars().map(escape).collect();
    }
    json.push('\n');
    STDOUT.write(json.as_bytes())
}

/// JSON that travels as text. A model's arguments may not be JSON at all, and then stay a string.
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// The API's empty string means none.
pub fn optional(text: &str) -> Value {
    if text.is_empty() { Value::Null } else { text.into() }
}

/// A line of `exec --json`.
pub fn target_result(result: &TargetResult) -> Value {
    let mut line = json!({
        "target": result.target,
        "outcome": outcome::name(result.outcome()),
        "exit_code": result.exit_code,
        "stdout": String::from_utf8_lossy(&result.stdout),
        "stderr": String::from_utf8_lossy(&result.stderr),
        "duration_ms": result.duration_ms,
        "error": optional(&result.error),
    });
    if result.omitted_bytes > 0 {
        line["omitted_bytes"] = result.omitted_bytes.into();
    }
    for (name, text) in [("job", &result.job), ("note", &result.note)] {
        if !text.is_empty() {
            line[name] = text.as_str().into();
        }
    }
    line
}

/// A line for each event.
#[derive(Default)]
pub struct EventLines {
    decoders: BTreeMap<(u64, String, Channel), Decoder>,
}

impl View for EventLines {
    fn show(&mut self, event: &Event) -> Result<()> {
        self.lines(event).iter().try_for_each(print)
    }
}

impl EventLines {
    fn lines(&mut self, event: &Event) -> Vec<Value> {
        let mut lines = Vec::new();
        let (kind, fields) = match &event.kind {
            None => return lines,
            Some(Kind::Start(start)) => (
                "start",
                json!({"kind": start.kind, "title": start.title, "model": optional(&start.model), "resumed": start.resumed}),
            ),
            Some(Kind::User(user)) => ("user", json!({"text": user.text})),
            Some(Kind::Text(piece)) => ("text", json!({"text": piece.text})),
            Some(Kind::Reasoning(piece)) => ("reasoning", json!({"text": piece.text})),
            Some(Kind::Notice(notice)) => ("notice", json!({"text": notice.text})),
            Some(Kind::Progress(progress)) => ("progress", json!({"text": progress.text})),
            Some(Kind::Reply(reply)) => {
                ("reply", json!({"text": reply.text, "model": reply.model, "usage": usage(reply.usage)}))
            }
            Some(Kind::ToolCall(call)) => (
                "tool_call",
                json!({"call": event.position, "tool": call.tool, "arguments": parse(&call.arguments), "targets": call.targets}),
            ),
            Some(Kind::Output(chunk)) => {
                let decoder = self.decoders.entry((chunk.call, chunk.target.clone(), chunk.channel())).or_default();
                ("output", output(chunk, decoder.push(&chunk.data)))
            }
            Some(Kind::TargetResult(result)) => {
                lines.extend(self.unfinished_output(result).map(|fields| line("output", event, fields)));
                let mut fields = target_result(result);
                fields["call"] = result.call.into();
                ("target_result", fields)
            }
            Some(Kind::ToolResult(done)) => (
                "tool_result",
                json!({"call": done.call, "tool": done.tool, "result": parse(&done.result), "failed": done.failed}),
            ),
            Some(Kind::Prompt(prompt)) => (
                "prompt",
                json!({
                    "prompt": event.position,
                    "kind": outcome::word(prompt.kind().as_str_name(), "PROMPT_KIND_"),
                    "text": prompt.text,
                    "detail": prompt.detail,
                    "targets": prompt.targets,
                    "choices": prompt.choices,
                }),
            ),
            Some(Kind::Answer(answer)) => {
                let decision = outcome::word(answer.decision().as_str_name(), "DECISION_");
                ("answer", json!({"prompt": answer.prompt, "decision": decision, "text": answer.text}))
            }
            Some(Kind::Subagent(subagent)) => {
                let inner = subagent.event.as_deref().and_then(|event| Self::default().lines(event).pop());
                ("subagent", json!({"name": subagent.name, "depth": subagent.depth, "event": inner}))
            }
            Some(Kind::End(end)) => {
                let status = outcome::word(end.status().as_str_name(), "STATUS_");
                (
                    "end",
                    json!({"status": status, "answer": end.answer, "usage": usage(end.usage), "error": optional(&end.error)}),
                )
            }
        };
        lines.push(line(kind, event, fields));
        lines
    }

    /// Output that ended in the middle of a character.
    fn unfinished_output(&mut self, result: &TargetResult) -> impl Iterator<Item = Value> {
        [Channel::Stdout, Channel::Stderr].into_iter().filter_map(|channel| {
            let (call, target) = (result.call, result.target.clone());
            let rest = self.decoders.remove(&(call, target.clone(), channel))?.finish();
            let chunk = OutputEvent { call, target, channel: channel.into(), ..Default::default() };
            (!rest.is_empty()).then(|| output(&chunk, rest))
        })
    }
}

fn line(kind: &str, event: &Event, fields: Value) -> Value {
    let mut line = json!({"type": kind, "session": event.session});
    if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), fields) {
        line.extend(fields);
    }
    line["position"] = event.position.into();
    line["time_ms"] = event.time_ms.into();
    line["actor"] = event.actor.as_str().into();
    line
}

fn output(chunk: &OutputEvent, text: String) -> Value {
    let channel = outcome::word(chunk.channel().as_str_name(), "CHANNEL_");
    json!({"call": chunk.call, "target": chunk.target, "channel": channel, "text": text, "skipped": chunk.skipped})
}

fn usage(usage: Option<Usage>) -> Value {
    let usage = usage.unwrap_or_default();
    json!({
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_split_between_chunks_stays_whole_for_each_target() {
        let chunk = |target: &str, data: &'static [u8]| {
            Kind::Output(OutputEvent { target: target.into(), data: data.into(), ..Default::default() })
        };
        let ended = Kind::TargetResult(TargetResult { target: "b".into(), ..Default::default() });
        let mut view = EventLines::default();
        let texts: Vec<Value> = [chunk("a", b"k\xc5"), chunk("b", b"x\xc5"), chunk("a", b"\xafn"), ended]
            .into_iter()
            .flat_map(|kind| view.lines(&Event { kind: Some(kind), ..Default::default() }))
            .map(|line| line["text"].clone())
            .collect();
        assert_eq!(texts, [json!("k"), json!("x"), json!("ůn"), json!("\u{fffd}"), Value::Null]);
    }
}
