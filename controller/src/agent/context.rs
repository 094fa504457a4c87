//! What the model reads: the journal as a conversation, extended as the journal grows.

use posel_model::{Conversation, Message, Reply, ToolSpec};
use serde_json::Value;

use crate::{
    door,
    journal::{CallEnd, CallOrigin, Compaction, Entry, Event, reveal},
    session::Session,
    tools::{Handle, TodoList, excerpt},
};

pub struct Context {
    pub conversation: Conversation,
    /// The compaction that it starts from.
    pub compaction: Option<Compaction>,
    /// Where the journal has that compaction. Its limit holds for the entries before.
    compacted_at: u64,
    /// The position up to which it has read the journal.
    read: u64,
}

impl Context {
    pub fn new(session: &Session) -> Self {
        let view = session.journal.view();
        let (system, tools) =
            view.briefing.clone().map(|briefing| (briefing.system, briefing.tools)).unwrap_or_default();
        let specs = tools.into_iter().map(|tool| ToolSpec {
            name: tool.name,
            description: tool.description,
            parameters: tool.parameters,
        });
        let mut conversation = Conversation::new(session.masker().display(&system).into_owned(), specs.collect());

        let last = view.entries.iter().rev().find_map(|entry| match &entry.event {
            Event::Compacted(compaction) => Some((entry.position, Some(compaction.clone()))),
            _ => None,
        });
        let (compacted_at, compaction) = last.unwrap_or_default();
        let read = compaction.as_ref().map_or(0, |compaction| compaction.keep_from.saturating_sub(1));
        if let Some(compaction) = compaction.as_ref().filter(|compaction| !compaction.summary.is_empty()) {
            let summary = session.masker().display(&compaction.summary);
            let before = view.entries.partition_point(|entry| entry.position < compacted_at);
            let todos = TodoList::reminder(&view.entries[..before]);
            let text =
                format!("[Posel] The earlier part of this session was replaced by this summary.\n\n{summary}{todos}");
            conversation.push(Message::User { text });
        }
        Self { conversation, compaction, compacted_at, read }
    }

    /// The messages after the summary.
    pub fn history(&self) -> &[Message] {
        let summaries = self.compaction.iter().filter(|compaction| !compaction.summary.is_empty()).count();
        self.conversation.messages().get(summaries..).unwrap_or_default()
    }

    /// Every call in the journal must have ended.
    pub fn catch_up(&mut self, session: &Session) {
        let entries = session.journal.view().after(self.read).to_vec();
        for entry in entries {
            let compaction = self.compaction.as_ref().filter(|_| entry.position < self.compacted_at);
            let limit = compaction.map_or(usize::MAX, |compaction| compaction.result_limit);
            messages(session, &entry, limit).into_iter().for_each(|message| self.conversation.push(message));
            self.read = entry.position;
        }
    }
}

/// What an entry says to the model. A reply brings its results, so nothing can come between them.
/// Each call's arguments and result are cut to about `limit` bytes.
pub fn messages(session: &Session, entry: &Entry, limit: usize) -> Vec<Message> {
    let user = |text: &str| vec![Message::User { text: session.masker().display(text).into_owned() }];
    match &entry.event {
        Event::User { text } => user(text),
        Event::Notice(notice) if !notice.text.is_empty() => user(&format!("[Posel] {}", notice.text)),
        Event::Reply(reply) => {
            let mut reply = replayed(session, reply.clone());
            reply.calls.iter_mut().for_each(|call| shorten(&mut call.arguments, limit));
            let view = session.journal.view();
            let results = reply.calls.iter().enumerate().map(|(index, call)| {
                let record = view.call_from(CallOrigin::Model { reply: entry.position, index });
                let end = record.and_then(|(_, record)| record.end.as_ref());
                let content = end.map(|end| result(session, end, limit)).unwrap_or_default();
                let is_error = end.is_none_or(|end| end.failed);
                Message::ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error }
            });
            let results: Vec<_> = results.collect();
            [Message::Assistant(reply)].into_iter().chain(results).collect()
        }
        _ => Vec::new(),
    }
}

fn replayed(session: &Session, mut reply: Reply) -> Reply {
    let masker = session.masker();
    reply.map_text(|text| {
        if let std::borrow::Cow::Owned(shown) = masker.display(text) {
            *text = shown;
        }
    });
    // Providers sign reasoning, so it goes back exactly as it came or not at all.
    let mut intact = true;
    reply.map_reasoning(|text| intact &= reveal(masker, text).is_ok());
    reply.reasoning = reply.reasoning.filter(|_| intact);
    reply
}

fn shorten(arguments: &mut String, limit: usize) {
    if arguments.len() > limit {
        let mut parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
        door::for_each_text(&mut parsed, &mut |text| *text = excerpt::fit(text, limit / 3));
        *arguments = Some(parsed.to_string()).filter(|cut| cut.len() <= limit).unwrap_or_else(|| "{}".to_owned());
    }
}

fn result(session: &Session, end: &CallEnd, limit: usize) -> String {
    if end.result.len() <= limit {
        return end.result.clone();
    }
    let handle = Handle { session: session.id.clone(), call: end.call }.to_string();
    door::bound(serde_json::from_str(&end.result).unwrap_or_default(), limit, &handle).0
}
