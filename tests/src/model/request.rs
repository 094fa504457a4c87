//! A request to the scripted model, read the same way whatever its wire API.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::time::Instant;

use serde_json::Value;

use super::events::seal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Anthropic,
    Responses,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Anthropic, Self::Responses];

    /// Its `api_mode` in the configuration.
    pub fn mode(self) -> &'static str {
        match self {
            Self::Chat => "chat_completions",
            Self::Anthropic => "anthropic_messages",
            Self::Responses => "responses",
        }
    }
}

pub struct Request {
    pub api: Api,
    pub path: String,
    /// Their names are in lower case.
    pub headers: HashMap<String, String>,
    pub bytes: Vec<u8>,
    /// Counts the server's connections from 0.
    pub connection: usize,
    /// When its last byte was read.
    pub received: Instant,
    /// When the response was about to be written.
    pub answered: OnceLock<Instant>,
    body: OnceLock<Value>,
}

/// One thing in a conversation.
enum Item<'a> {
    User(String),
    /// The model's text or reasoning.
    Said(&'a Value),
    Call {
        id: &'a str,
        name: &'a str,
        arguments: Value,
    },
    Result {
        id: &'a str,
        content: String,
    },
}

impl Request {
    pub(super) fn new(path: String, headers: HashMap<String, String>, bytes: Vec<u8>, connection: usize) -> Self {
        let api = match path.rsplit('/').next() {
            Some("messages") => Api::Anthropic,
            Some("responses") => Api::Responses,
            _ => Api::Chat,
        };
        let (answered, body) = Default::default();
        Self { api, path, headers, bytes, connection, received: Instant::now(), answered, body }
    }

    /// Null if it is not JSON.
    pub fn body(&self) -> &Value {
        self.body.get_or_init(|| serde_json::from_slice(&self.bytes).unwrap_or_default())
    }

    /// The whole body, as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// As they are on the wire.
    pub fn messages(&self) -> &[Value] {
        list(&self.body()[if self.api == Api::Responses { "input" } else { "messages" }])
    }

    pub fn system(&self) -> String {
        match self.api {
            Api::Chat => {
                self.messages().iter().filter(|m| m["role"] == "system").map(|m| flat(&m["content"])).collect()
            }
            Api::Anthropic => flat(&self.body()["system"]),
            Api::Responses => flat(&self.body()["instructions"]),
        }
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        let tools = list(&self.body()["tools"]).iter();
        tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap_or_default()).collect()
    }

    /// Whether the reply may call a tool.
    pub fn allows_calls(&self) -> bool {
        let choice = &self.body()["tool_choice"];
        !self.tools().is_empty() && choice != "none" && choice["type"] != "none"
    }

    /// What the operator said, and the notices.
    pub fn user_texts(&self) -> Vec<String> {
        self.items()
            .into_iter()
            .filter_map(|item| if let Item::User(text) = item { Some(text) } else { None })
            .collect()
    }

    /// The tool and arguments of each earlier call.
    pub fn calls(&self) -> Vec<(&str, Value)> {
        let call = |item| if let Item::Call { name, arguments, .. } = item { Some((name, arguments)) } else { None };
        self.items().into_iter().filter_map(call).collect()
    }

    /// Every tool result, in order: parsed if it is JSON, else a string.
    pub fn results(&self) -> Vec<Value> {
        let result = |item| if let Item::Result { content, .. } = item { Some(content) } else { None };
        let results = self.items().into_iter().filter_map(result);
        results.map(|content| serde_json::from_str(&content).unwrap_or(Value::String(content))).collect()
    }

    #[track_caller]
    pub fn last_result(&self) -> Value {
        self.results().pop().expect("the request holds a tool result")
    }

    /// How many replies of the model it holds.
    pub fn turn(&self) -> usize {
        let by_model: Vec<_> =
            self.items().iter().map(|item| matches!(item, Item::Said(_) | Item::Call { .. })).collect();
        by_model.windows(2).filter(|pair| *pair == [false, true]).count()
    }

    /// Why a real provider would refuse it.
    pub(super) fn fault(&self) -> Option<String> {
        let items = self.items();
        if !matches!(items.last(), Some(Item::User(_) | Item::Result { .. })) {
            return Some("the conversation must end with a user message or a tool result".to_owned());
        }
        let mut names = HashSet::new();
        if let Some(name) = self.tools().into_iter().find(|name| !is_tool_name(name) || !names.insert(*name)) {
            return Some(format!("invalid or duplicate tool name {name:?}"));
        }
        let (mut seen, mut open, mut answering) = (HashSet::new(), HashSet::new(), false);
        for item in &items {
            let is_result = matches!(item, Item::Result { .. });
            if !open.is_empty() && !is_result && (answering || matches!(item, Item::User(_))) {
                break;
            }
            answering = is_result;
            return Some(match item {
                Item::User(text) if text.trim().is_empty() => "a user message is empty".to_owned(),
                Item::Said(block)
                    if block["type"] == "thinking" && block["signature"] != seal(&flat(&block["thinking"])) =>
                {
                    "a thinking block does not match its signature".to_owned()
                }
                Item::Call { id, name, arguments } => match seen.insert(*id) && open.insert(*id) {
                    true if arguments.is_object() && is_tool_name(name) => continue,
                    true => format!("call {id} needs a valid name, and a JSON object as its arguments"),
                    false => format!("call id {id} is used twice"),
                },
                Item::Result { id, .. } if !open.remove(id) => format!("result {id} follows no call"),
                _ => continue,
            });
        }
        (!open.is_empty()).then(|| format!("calls {open:?} are not directly followed by their results"))
    }

    fn items(&self) -> Vec<Item<'_>> {
        let mut items = Vec::new();
        for message in self.messages().iter().filter(|message| message["role"] != "system") {
            match message["content"].as_array().filter(|_| self.api == Api::Anthropic) {
                Some(blocks) => items.extend(blocks.iter().map(|block| item(&message["role"], block))),
                None => items.push(item(&message["role"], message)),
            }
            items.extend(list(&message["tool_calls"]).iter().map(|entry| call(&entry["id"], &entry["function"])));
        }
        items
    }
}

fn item<'a>(role: &Value, part: &'a Value) -> Item<'a> {
    let result = |id: &str, content: &str| Item::Result { id: text(&part[id]), content: flat(&part[content]) };
    match (text(role), text(&part["type"])) {
        ("tool", _) => result("tool_call_id", "content"),
        (_, "tool_result") => result("tool_use_id", "content"),
        (_, "function_call_output") => result("call_id", "output"),
        (_, "tool_use") => {
            Item::Call { id: text(&part["id"]), name: text(&part["name"]), arguments: part["input"].clone() }
        }
        (_, "function_call") => call(&part["call_id"], part),
        ("user", _) => Item::User(flat(part.get("content").unwrap_or(&part["text"]))),
        _ => Item::Said(part),
    }
}

fn call<'a>(id: &'a Value, function: &'a Value) -> Item<'a> {
    let arguments = serde_json::from_str(text(&function["arguments"])).unwrap_or_default();
    Item::Call { id: text(id), name: text(&function["name"]), arguments }
}

fn is_tool_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Content that is a string or a list of text parts.
fn flat(content: &Value) -> String {
    std::iter::once(content).chain(list(content).iter().map(|part| &part["text"])).map(text).collect()
}
