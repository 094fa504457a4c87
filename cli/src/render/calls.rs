//! A tool call in a transcript: its heading, its output while it runs, and its result.

use std::collections::VecDeque;
use std::time::Instant;

use posel_proto::{OutputEvent, ToolCallEvent, ToolResultEvent};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::screen::{self, LiveLine};
use super::style::{self, ACCENT, BAD, BOLD, DIM, paint};
use super::{json, text};

const LIVE_LINES: usize = 6;
/// Only the end of a chunk can be among the live lines.
const LIVE_BYTES: usize = 4096;
const RESULT_LINES: usize = 8;
const DIFF_LINES: usize = 60;
const FAN_OUT_LINES: usize = 80;
const NARROWEST: usize = 16;
/// The fields of a result that its heading and its last line already tell.
const TOLD_FIELDS: [&str; 8] = ["target", "targets", "count", "outcome", "success", "exit_code", "signal", "error"];
/// The fields of a result that are for the model, and are shown only in the whole record.
const MODEL_FIELDS: [&str; 4] = ["sha256", "resolved_path", "mode", "total_available"];
/// The arguments that say most about a call, best first.
const TELLING_ARGUMENTS: [&str; 9] =
    ["question", "command", "code", "pattern", "path", "query", "url", "goal", "action"];

/// How much of a call is shown.
#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    /// A few lines, each of at most this many columns.
    Brief(usize),
}

impl Extent {
    pub fn clip(self, line: &str, indent: usize) -> String {
        match self {
            Self::Whole => line.to_owned(),
            Self::Brief(columns) => text::clip(line, columns.saturating_sub(indent).max(NARROWEST)),
        }
    }

    fn indented(self) -> Self {
        match self {
            Self::Whole => Self::Whole,
            Self::Brief(columns) => Self::Brief(columns.saturating_sub(2)),
        }
    }

    /// The first and last lines of a text, indented.
    fn excerpt(self, body: &str, most: usize, paint_line: impl Fn(&str) -> String) -> Vec<String> {
        let body = text::clean(body);
        let lines: Vec<&str> = body.trim_end().lines().collect();
        self.ends(&lines, most, |line| format!("  {}", paint_line(&self.clip(line, 2))))
    }

    fn ends<T>(self, lines: &[T], most: usize, show: impl Fn(&T) -> String) -> Vec<String> {
        if matches!(self, Self::Whole) || lines.len() <= most + 1 {
            return lines.iter().map(show).collect();
        }
        let gap = paint(DIM, format!("  … {} more lines", lines.len() - most));
        let (head, tail) = (&lines[..most / 2], &lines[lines.len() - most / 2..]);
        head.iter().map(&show).chain([gap]).chain(tail.iter().map(&show)).collect()
    }
}

pub struct Call {
    pub heading: String,
    tool: String,
    targets: usize,
    ended: usize,
    started: Instant,
    /// The last lines of output, each with its target. A target's line grows until it ends.
    tail: VecDeque<(String, Vec<u8>)>,
}

impl Call {
    pub fn new(call: &ToolCallEvent, extent: Extent) -> Self {
        let tool = text::one_line(&call.tool);
        let place = match call.targets.len() {
            0 => String::new(),
            1 => format!(" on {}", text::selector(&call.targets)),
            count => format!(" on {} ({count})", extent.clip(&text::selector(&call.targets), 40)),
        };
        let subject = subject(&json::parse(&call.arguments), extent);
        let mut heading = format!("{} {}{}", paint(ACCENT, "●"), paint(BOLD, &tool), paint(ACCENT, &place));
        if !subject.is_empty() {
            heading = format!("{heading}  {}", extent.clip(&subject, format!("● {tool}{place}  ").width()));
        }
        Self { heading, tool, targets: call.targets.len(), ended: 0, started: Instant::now(), tail: VecDeque::new() }
    }

    pub fn output(&mut self, chunk: &OutputEvent) {
        let recent = &chunk.data[chunk.data.len().saturating_sub(LIVE_BYTES)..];
        for piece in recent.split_inclusive(|&byte| byte == b'\n') {
            match self.tail.iter_mut().rfind(|(target, _)| *target == chunk.target) {
                Some((_, line)) if !line.ends_with(b"\n") => {
                    line.extend_from_slice(piece);
                    line.drain(..line.len().saturating_sub(LIVE_BYTES));
                }
                _ => self.tail.push_back((chunk.target.clone(), piece.to_vec())),
            }
            if self.tail.len() > LIVE_LINES {
                self.tail.pop_front();
            }
        }
    }

    pub fn target_ended(&mut self) {
        self.ended += 1;
    }

    pub fn live(&self) -> impl Iterator<Item = LiveLine> {
        let several = self.targets > 1;
        let line = move |(target, line): &(String, Vec<u8>)| {
            let prefix = if several { format!("{}: ", text::one_line(target)) } else { String::new() };
            (DIM, format!("  {prefix}{}", text::clean(line).trim_end()))
        };
        let done = if several { format!(" · {}/{} done", self.ended, self.targets) } else { String::new() };
        self.tail.iter().map(line).chain([(ACCENT, format!("{} · {}{done}", screen::spinner(self.started), self.tool))])
    }
}

pub fn subject(arguments: &Value, extent: Extent) -> String {
    if let Some(tasks) = arguments["tasks"].as_array() {
        let goals = (1..).zip(tasks).map(|(number, task)| format!("#{number} {}", subject(task, extent)));
        return goals.collect::<Vec<_>>().join("  ");
    }
    let telling = TELLING_ARGUMENTS.iter().find_map(|name| arguments.get(name)?.as_str());
    match (telling, extent) {
        (Some(subject), Extent::Whole) => text::visible(subject),
        (Some(subject), Extent::Brief(_)) => text::one_line(subject),
        // The result shows the list.
        (None, _) if arguments.get("todos").is_some() => String::new(),
        (None, _) if arguments.as_object().is_some_and(|all| all.is_empty()) => String::new(),
        (None, _) => text::one_line(&arguments.to_string()),
    }
}

/// The lines that go under a call's heading. A fan-out has a part for each distinct result.
pub fn result_lines(done: &ToolResultEvent, extent: Extent) -> Vec<String> {
    let result = json::parse(&done.result);
    // Each sub-agent has had its line.
    if let Some(statuses) = result.get("statuses").filter(|_| done.tool == "delegate_task") {
        return extent.excerpt(&inline(statuses), RESULT_LINES, |line| paint(DIM, line));
    }
    // The question and its answer have been shown.
    if done.tool == "clarify" && !done.failed {
        return Vec::new();
    }
    if let Some(items) = super::todo::checklist(&result).filter(|_| done.tool == "todo") {
        return extent.ends(&items, DIFF_LINES, |(style, item)| format!("  {}", paint(*style, extent.clip(item, 2))));
    }
    let parts = ["results", "not_shown"].into_iter().filter_map(|name| result.get(name)?.as_array()).flatten();
    let mut lines = Vec::new();
    for (targets, part) in parts.filter_map(|part| Some((part.get("targets")?.as_str()?, part))) {
        lines.push(format!("  {}", paint(ACCENT, extent.clip(&text::one_line(targets), 3) + ":")));
        lines.extend(part_lines(part, extent.indented()).into_iter().map(|line| format!("  {line}")));
    }
    if lines.is_empty() { part_lines(&result, extent) } else { extent.ends(&lines, FAN_OUT_LINES, String::clone) }
}

fn part_lines(part: &Value, extent: Extent) -> Vec<String> {
    let field = |name| part.get(name).and_then(Value::as_str);
    let dim = |line: &str| paint(DIM, line);
    let mut lines = match (field("diff"), field("output").or(field("content"))) {
        (Some(diff), _) => extent.excerpt(diff, DIFF_LINES, style::diff_line),
        (None, Some(output)) => extent.excerpt(output, RESULT_LINES, dim),
        (None, None) => extent.excerpt(&other_fields(part, extent), RESULT_LINES, dim),
    };
    let exit = part["exit_code"].as_i64().filter(|&code| code != 0).map(|code| format!("exit {code}"));
    let outcome = field("outcome").filter(|&outcome| outcome != "ok" && (outcome != "failed" || exit.is_none()));
    let trouble: Vec<&str> = [outcome, exit.as_deref(), field("error")].into_iter().flatten().collect();
    lines.extend(Extent::Whole.excerpt(&trouble.join(": "), RESULT_LINES, |line| paint(BAD, line)));
    lines
}

/// A result with no text of its own: a line for each field, and for each item of a list.
fn other_fields(part: &Value, extent: Extent) -> String {
    let Some(fields) = part.as_object() else { return inline(part) };
    let is_news = |name: &str, value: &Value| *value != false && (value.is_array() || !TOLD_FIELDS.contains(&name));
    let is_shown = |name: &str| matches!(extent, Extent::Whole) || !MODEL_FIELDS.contains(&name);
    let lines =
        fields.iter().filter(|(name, value)| is_shown(name) && is_news(name, value)).flat_map(|(name, value)| {
            match value {
                Value::Array(items) => items.iter().map(inline).collect(),
                value => vec![format!("{name}: {}", inline(value))],
            }
        });
    lines.collect::<Vec<_>>().join("\n")
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(inline).collect::<Vec<_>>().join(","),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name, inline(value))).filter(|(_, text)| !text.is_empty());
            fields.map(|(name, text)| format!("{name}={text}")).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}
