//! The sub-agents of a session: a live line for each that runs, and a lasting one for each that ends.

use std::collections::BTreeMap;
use std::time::Instant;

use posel_proto::event::Kind;
use posel_proto::{EndEvent, Status, SubagentEvent};

use super::calls::{self, Call, Extent};
use super::screen::{self, LiveLine};
use super::style::{BAD, DIM, GOOD, PLAIN, paint};
use super::{json, outcome, text};

const LIVE_SUBAGENTS: usize = 12;
const THINKING: &str = "thinking";

#[derive(Default)]
pub struct Tree {
    /// By id, which puts each after its parent.
    running: BTreeMap<String, Running>,
    /// Since none was running.
    ended: usize,
}

struct Running {
    label: String,
    doing: String,
    started: Instant,
}

impl Tree {
    /// Takes an event, and returns what is to be printed for good.
    pub fn note(&mut self, subagent: &SubagentEvent, extent: Extent) -> Option<String> {
        let event = subagent.event.as_deref()?;
        let (indent, name) = ("  ".repeat(subagent.depth.min(8) as usize), text::one_line(&subagent.name));
        let mut doing = |what: String| self.running.get_mut(&event.session).map(|running| running.doing = what);
        match event.kind.as_ref()? {
            Kind::Start(start) => {
                let (label, doing) = (format!("{indent}{name}"), THINKING.to_owned());
                self.running.insert(event.session.clone(), Running { label, doing, started: Instant::now() });
                let id = if matches!(extent, Extent::Whole) {
                    format!(" (session {})", event.session)
                } else {
                    String::new()
                };
                let line = extent.clip(&format!("{indent}○ {name}{id}  {}", text::one_line(&start.title)), 0);
                (matches!(extent, Extent::Whole) || !screen::has_live_lines()).then(|| paint(DIM, line))
            }
            Kind::ToolCall(call) => {
                doing(format!(
                    "{}  {}",
                    text::one_line(&call.tool),
                    calls::subject(&json::parse(&call.arguments), extent)
                ));
                let heading = || format!("{indent}{} {}", paint(DIM, &name), Call::new(call, extent).heading);
                (!screen::has_live_lines()).then(heading)
            }
            Kind::ToolResult(_) => doing(THINKING.to_owned()).and(None),
            Kind::Progress(note) => doing(text::one_line(&note.text)).and(None),
            Kind::End(end) => {
                self.running.remove(&event.session);
                self.ended = if self.running.is_empty() { 0 } else { self.ended + 1 };
                Some(indent + &ended(&name, end, extent))
            }
            _ => None,
        }
    }

    pub fn live(&self) -> impl Iterator<Item = LiveLine> {
        let line = |running: &Running| {
            (PLAIN, format!("{} {} · {}", running.label, screen::spinner(running.started), running.doing))
        };
        let tally = (DIM, format!("  {} running, {} ended", text::count(self.running.len(), "sub-agent"), self.ended));
        self.running.values().take(LIVE_SUBAGENTS).map(line).chain((!self.running.is_empty()).then_some(tally))
    }
}

fn ended(name: &str, end: &EndEvent, extent: Extent) -> String {
    let status = outcome::word(end.status().as_str_name(), "STATUS_").replace('_', " ");
    let (style, mark, said) =
        if end.status() == Status::Completed { (GOOD, '✓', &end.answer) } else { (BAD, '✗', &end.error) };
    let heading = format!("{mark} {name} {status}");
    format!("{}  {}", paint(style, &heading), extent.clip(&text::one_line(said), heading.len() + 8))
}
