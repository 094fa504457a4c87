//! A reply while it arrives.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::message::{Finish, Reasoning, Reply, ToolCall, Usage};
use crate::model::{OnProgress, Progress};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Streaming,
    /// The model has stopped; the usage may still follow.
    Finished,
    Closed,
}

#[derive(Default)]
pub(crate) struct Draft {
    pub stage: Stage,
    pub(super) text: String,
    pub(super) calls: Vec<DraftCall>,
    pub(super) finish: Finish,
    pub(super) usage: Usage,
    /// Chat completions: the message's own fields to send back.
    pub(super) fields: Map<String, Value>,
    /// The other APIs: the parts by their index, as `request::parts` reads them.
    pub(super) layout: Vec<(u64, Map<String, Value>)>,
}

#[derive(Default)]
pub(super) struct DraftCall {
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Fields of the provider's own, to send back on the call.
    pub extra: Map<String, Value>,
}

impl DraftCall {
    pub fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// `interrupted`: the reply was stopped from outside while this call was being written.
    fn into_call(self, interrupted: bool) -> ToolCall {
        let Self { id, name, mut arguments, .. } = self;
        // No arguments at all is how servers send a call to a tool that takes none.
        if arguments.trim().is_empty() && !interrupted {
            arguments = "{}".to_owned();
        }
        let truncated = serde_json::from_str::<IgnoredAny>(&arguments).is_err_and(|error| error.is_eof())
            // Some servers drop what they cannot parse, and leave an empty object.
            || (interrupted && arguments.trim() == "{}");
        ToolCall { id, name, arguments, truncated }
    }
}

impl Draft {
    pub fn call_count(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn say(&mut self, piece: &str, on: OnProgress<'_>) {
        if !piece.is_empty() {
            self.text.push_str(piece);
            on(Progress::Text(piece));
        }
    }

    pub(super) fn stop(&mut self, finish: Finish) {
        // A later chunk may say "stop" after an earlier one said why.
        if self.finish == Finish::Stop {
            self.finish = finish;
        }
        self.stage = self.stage.max(Stage::Finished);
    }

    pub(super) fn call_at(&mut self, index: u64) -> Option<&mut DraftCall> {
        self.calls.iter_mut().rfind(|call| call.index == Some(index))
    }

    pub(super) fn part_at(&mut self, index: u64) -> Option<&mut Map<String, Value>> {
        self.layout.iter_mut().rfind(|(at, _)| *at == index).map(|(_, part)| part)
    }

    pub fn into_reply(mut self, model: &str, issuer: &str) -> Reply {
        self.join_nameless_calls();
        let reasoning = self.take_issued().map(|fields| Reasoning { issuer: issuer.to_owned(), fields });
        let interrupted = (self.finish != Finish::Stop).then_some(self.calls.len());
        let calls = self.calls.into_iter().zip(1..).map(|(call, nth)| call.into_call(interrupted == Some(nth)));
        let (text, finish, usage) = (self.text, self.finish, self.usage);
        Reply { text, calls: calls.collect(), reasoning, finish, usage, model: model.to_owned() }
    }

    /// Some servers give each fragment of one call's arguments an index of its own.
    fn join_nameless_calls(&mut self) {
        self.calls.dedup_by(|next, call| {
            let is_fragment = next.name.is_empty() && (next.arguments.is_empty() || !call.is_whole());
            if is_fragment {
                call.arguments.push_str(&next.arguments);
            }
            is_fragment
        });
        self.calls.retain(|call| !call.name.is_empty() || !call.arguments.is_empty());
    }

    fn take_issued(&mut self) -> Option<Value> {
        // Stand-ins alone, which have only a type, say nothing worth storing.
        if self.layout.iter().any(|(_, part)| part.len() > 1) {
            return Some(self.layout.drain(..).map(|(_, part)| Value::Object(part)).collect());
        }
        if self.calls.iter().any(|call| !call.extra.is_empty()) {
            let extras = self.calls.iter_mut().map(|call| Value::Object(std::mem::take(&mut call.extra)));
            self.fields.insert("tool_calls".to_owned(), extras.collect());
        }
        (!self.fields.is_empty()).then(|| Value::Object(std::mem::take(&mut self.fields)))
    }
}

pub(super) fn think(piece: &str, on: OnProgress<'_>) {
    if !piece.is_empty() {
        on(Progress::Reasoning(piece));
    }
}
