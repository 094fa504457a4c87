//! The messages so far, with their wire encoding kept so that each is encoded once.

use std::collections::{HashMap, HashSet};

use tokio::time::Instant;

use crate::message::{Message, ToolCall, ToolSpec};
use crate::wire::{Dialect, Request};

const BYTES_PER_TOKEN: u64 = 4;
/// Roles, ids and punctuation.
const BYTES_PER_MESSAGE: usize = 32;
/// Mistral takes nine letters or digits and nothing else; everybody else takes those too.
const CALL_ID_LENGTH: usize = 9;

/// What a model is asked to continue. It only grows, so each request starts with the bytes of the one before.
pub struct Conversation {
    system: String,
    tools: Vec<ToolSpec>,
    messages: Vec<Message>,
    call_ids: HashSet<String>,
    request: Option<Request>,
    /// The size that a provider last reported, and what has been added since.
    counted_tokens: u64,
    uncounted_bytes: u64,
    pub(crate) tools_forbidden: bool,
    /// Endpoints that failed, by their place in the model's list, and until when they are asked last.
    pub(crate) resting: HashMap<usize, Instant>,
}

impl Conversation {
    pub fn new(system: String, tools: Vec<ToolSpec>) -> Self {
        let tool_bytes = |tool: &ToolSpec| tool.name.len() + tool.description.len() + tool.parameters.to_string().len();
        Self {
            uncounted_bytes: (system.len() + tools.iter().map(tool_bytes).sum::<usize>()) as u64,
            counted_tokens: 0,
            system,
            tools,
            messages: Vec::new(),
            call_ids: HashSet::new(),
            request: None,
            tools_forbidden: false,
            resting: HashMap::new(),
        }
    }

    pub fn push(&mut self, message: Message) {
        if let Message::Assistant(reply) = &message {
            self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
        }
        self.uncounted_bytes += (message.bytes() + BYTES_PER_MESSAGE) as u64;
        self.messages.push(message);
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The next reply may not call tools. They stay in the request, so the provider's cache still hits.
    pub fn forbid_tools_once(&mut self) {
        self.tools_forbidden = true;
    }

    /// The size of the next prompt: what the provider last counted, and an estimate of the rest.
    pub fn estimated_tokens(&self) -> u64 {
        self.counted_tokens.saturating_add(self.uncounted_bytes / BYTES_PER_TOKEN)
    }

    /// Takes a provider's count of the present messages in place of the estimate.
    pub(crate) fn counted(&mut self, tokens: u64) {
        if tokens > 0 {
            (self.counted_tokens, self.uncounted_bytes) = (tokens, 0);
        }
    }

    pub(crate) fn body(&mut self, dialect: &Dialect) -> Vec<u8> {
        self.request.take_if(|request| request.dialect() != dialect);
        let request = self.request.get_or_insert_with(|| Request::new(dialect.clone(), &self.system, &self.tools));
        request.body(&self.messages, self.tools_forbidden && !self.tools.is_empty())
    }

    /// Leaves the reasoning so far out of later requests, and says whether there was any.
    pub(crate) fn forget_reasoning(&mut self) -> bool {
        let mut forgotten = false;
        for message in &mut self.messages {
            if let Message::Assistant(reply) = message {
                forgotten |= reply.reasoning.take().is_some();
            }
        }
        self.request = None;
        forgotten
    }

    /// Replaces ids that are missing or taken. Some servers number calls from zero in every reply.
    pub(crate) fn make_ids_unique(&mut self, calls: &mut [ToolCall]) {
        for call in calls {
            while call.id.is_empty() || !self.call_ids.insert(call.id.clone()) {
                call.id = std::iter::repeat_with(fastrand::alphanumeric).take(CALL_ID_LENGTH).collect();
            }
        }
    }
}
