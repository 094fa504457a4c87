//! From journal entries and live items to the API's events.

use std::sync::Arc;

use bytes::Bytes;
use posel_guard::Masker;
use posel_inventory::fold_names;
use posel_model::Usage;
use posel_proto::{self as proto, TextEvent, event::Kind};

use crate::{
    Controller,
    journal::{
        Decision, Ending, Entry, Event, Item, Lineage, Live, Outcome, Output, PromptKind, Relayed, Report, Status,
        now_ms,
    },
};

pub struct Converter {
    controller: Controller,
    session: String,
    masker: Arc<Masker>,
    /// Whether a target's result brings what is stored of its output.
    pub with_output: bool,
    started: bool,
    /// Whether the last run had an end. If so, the next is a new task or turn, and no resume to tell of.
    ended: bool,
    /// Targets tend to give the same output, one after another.
    last_output: (Output, Bytes),
}

impl Converter {
    pub fn new(controller: &Controller, session: &str, masker: Arc<Masker>, with_output: bool) -> Self {
        let (controller, session) = (controller.clone(), session.to_owned());
        Self { controller, session, masker, with_output, started: false, ended: false, last_output: Default::default() }
    }

    /// Some entries are the controller's bookkeeping, and make no event. `usage` is the session's so far, and `last`
    /// its journal's last position.
    pub async fn entry(&mut self, entry: &Entry, usage: Usage, last: u64) -> Option<proto::Event> {
        let masker = self.masker.clone();
        let show = |text: &String| masker.display(text).into_owned();
        let kind = match &entry.event {
            Event::Started(_) if std::mem::take(&mut self.ended) => return None,
            Event::Started(_) if self.started => {
                Kind::Notice(TextEvent { text: "The session was resumed.".to_owned() })
            }
            Event::Started(setup) => {
                self.started = true;
                let (kind, title, model) =
                    (setup.kind.as_str().to_owned(), show(&setup.title), setup.model_name.clone());
                let movable = self.controller.is_clustered();
                Kind::Start(proto::StartEvent { kind, title, model, resumed: entry.position > 1, movable })
            }
            Event::User { text } => Kind::User(TextEvent { text: show(text) }),
            Event::Notice(notice) if !notice.text.is_empty() => Kind::Notice(TextEvent { text: show(&notice.text) }),
            Event::Compacted(_) => Kind::Notice(TextEvent { text: "The history was compacted.".to_owned() }),
            Event::Reply(reply) => Kind::Reply(proto::ReplyEvent {
                text: show(&reply.text),
                model: reply.model.clone(),
                usage: Some(tokens(reply.usage)),
            }),
            Event::CallStarted(start) => Kind::ToolCall(proto::ToolCallEvent {
                tool: show(&start.tool),
                arguments: show(&start.arguments),
                targets: start.targets.clone(),
            }),
            Event::TargetFinished { call, report } => Kind::TargetResult(self.target_result(*call, report).await),
            Event::CallFinished(end) => {
                let group = |targets: &Vec<String>| proto::ResultGroup {
                    selector: fold_names(&targets.iter().map(String::as_str).collect::<Vec<_>>()),
                    targets: targets.clone(),
                };
                let (tool, result, groups) =
                    (show(&end.tool), end.result.clone(), end.groups.iter().map(group).collect());
                Kind::ToolResult(proto::ToolResultEvent { call: end.call, tool, result, failed: end.failed, groups })
            }
            Event::Prompt(prompt) => Kind::Prompt(proto::PromptEvent {
                kind: proto::PromptKind::from(prompt.kind).into(),
                text: show(&prompt.text),
                detail: show(&prompt.detail),
                targets: prompt.targets.clone(),
                choices: prompt.choices.iter().map(show).collect(),
            }),
            Event::Answer { prompt, answer } => {
                let decision = proto::Decision::from(answer.decision).into();
                Kind::Answer(proto::AnswerEvent { prompt: *prompt, decision, text: show(&answer.text) })
            }
            Event::ChildStarted { child, title } => {
                let start = proto::StartEvent { kind: "agent".to_owned(), title: show(title), ..Default::default() };
                subagent(child, proto::Event { time_ms: entry.time_ms, ..self.event(Kind::Start(start)) })
            }
            Event::ChildEnded(end) => {
                subagent(&end.child, proto::Event { time_ms: entry.time_ms, ..self.end(&end.ending, end.usage) })
            }
            // The end of an earlier run is not the end of this stream.
            Event::Ended(Ending { status, error, .. }) if entry.position < last => {
                self.ended = true;
                let text = format!("The run ended as {}: {}", status.as_str(), show(error));
                (*status != Status::Completed).then_some(Kind::Notice(TextEvent { text }))?
            }
            Event::Ended(ending) => self.end(ending, usage).kind?,
            Event::Requested { .. }
            | Event::Briefed(_)
            | Event::Notice(_)
            | Event::Resolved { .. }
            | Event::Dispatched { .. }
            | Event::InputSeen
            | Event::Stopping { .. }
            | Event::Spent(_)
            | Event::Allowed(_)
            | Event::Todos(_)
            | Event::Watching(_) => return None,
        };
        let (position, time_ms, actor) = (entry.position, entry.time_ms, entry.actor.name().to_owned());
        Some(proto::Event { position, time_ms, actor, ..self.event(kind) })
    }

    /// What a sub-agent did, as a live event of this session.
    pub async fn relayed(&self, Relayed { source, item }: &Relayed) -> Option<proto::Event> {
        let mut converter = Self::new(&self.controller, &source.session, self.masker.clone(), false);
        let event = match item {
            Item::Entry(entry) => converter.entry(entry, Usage::default(), entry.position).await?,
            Item::Live(live) => converter.live(live.clone()),
            Item::Relayed(_) => return None,
        };
        Some(self.event(match event.kind {
            Some(deeper @ Kind::Subagent(_)) => deeper,
            _ => subagent(source, event),
        }))
    }

    pub fn live(&self, live: Live) -> proto::Event {
        self.event(match live {
            Live::Text(text) => Kind::Text(TextEvent { text }),
            Live::Reasoning(text) => Kind::Reasoning(TextEvent { text }),
            Live::Progress(text) => Kind::Progress(TextEvent { text }),
            Live::Output(output) => Kind::Output(proto::OutputEvent {
                call: output.call,
                target: output.target,
                channel: if output.stderr { proto::Channel::Stderr } else { proto::Channel::Stdout }.into(),
                data: output.data,
                skipped: output.skipped,
                cursor: output.cursor,
            }),
        })
    }

    pub fn end(&self, ending: &Ending, usage: Usage) -> proto::Event {
        self.event(Kind::End(proto::EndEvent {
            status: proto::Status::from(ending.status).into(),
            answer: self.masker.display(&ending.answer).into_owned(),
            usage: Some(tokens(usage)),
            error: self.masker.display(&ending.error).into_owned(),
        }))
    }

    /// The end of a stream whose session has not ended.
    pub fn unfinished(&self, error: String, usage: Usage) -> proto::Event {
        self.event(Kind::End(proto::EndEvent { error, usage: Some(tokens(usage)), ..Default::default() }))
    }

    fn event(&self, kind: Kind) -> proto::Event {
        proto::Event {
            session: self.session.clone(),
            position: 0,
            time_ms: now_ms(),
            actor: "posel".to_owned(),
            kind: Some(kind),
        }
    }

    async fn target_result(&mut self, call: u64, report: &Report) -> proto::TargetResult {
        proto::TargetResult {
            call,
            target: report.target.clone(),
            outcome: proto::Outcome::from(report.outcome).into(),
            exit_code: report.exit_code,
            signal: report.signal,
            duration_ms: report.duration_ms,
            error: report.error.clone(),
            note: report.note.clone(),
            undelivered: report.undelivered,
            stdout: self.output(&report.stdout).await,
            stderr: self.output(&report.stderr).await,
            omitted_bytes: report.stdout.omitted.saturating_add(report.stderr.omitted),
            job: report.job.clone().unwrap_or_default(),
        }
    }

    async fn output(&mut self, output: &Output) -> Bytes {
        if !self.with_output || output.is_empty() {
            return Bytes::new();
        }
        if self.last_output.0 != *output {
            let read = output.read(&self.controller.store, &self.session).await;
            let data = read.unwrap_or_else(|error| format!("[the output cannot be read: {error}]").into_bytes());
            self.last_output = (output.clone(), data.into());
        }
        self.last_output.1.clone()
    }
}

fn subagent(source: &Lineage, event: proto::Event) -> Kind {
    let event = Some(Box::new(proto::Event { session: source.session.clone(), ..event }));
    let depth = u32::try_from(source.depth).unwrap_or(u32::MAX);
    Kind::Subagent(Box::new(proto::SubagentEvent { name: source.name.clone(), depth, event }))
}

fn tokens(usage: Usage) -> proto::Usage {
    let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens } = usage;
    proto::Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens }
}

/// Converts between a journal's enum and the API's, whose variants have the same names.
macro_rules! same_variants {
    ($($name:ident: $($variant:ident),+;)+) => {$(
        impl From<$name> for proto::$name {
            fn from(value: $name) -> Self {
                match value {
                    $($name::$variant => Self::$variant,)+
                }
            }
        }
    )+};
}

same_variants! {
    Outcome: Ok, Failed, TimedOut, Cancelled, Unreachable, Unknown, Skipped;
    Status: Completed, Unverified, Failed, Cancelled, OutOfBudget, TimedOut;
    PromptKind: Approval, Confirm, Secret, Question;
    Decision: No, Once, Session, Always;
}
