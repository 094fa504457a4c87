//! A journal entry as search knows it: somebody's words, masked.

use std::str::FromStr;

use posel_guard::Masker;
use serde_json::Value;

use crate::{
    RequestError, door,
    journal::{Entry, Event, Kind},
    tools::{Builtin, SessionSearch, excerpt},
};

/// Of a longer message, the middle is not searched.
const MESSAGE_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    User,
    Assistant,
    Tool,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::User, Self::Assistant, Self::Tool];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

impl FromStr for Role {
    type Err = RequestError;

    fn from_str(name: &str) -> Result<Self, RequestError> {
        let unknown = || RequestError::Invalid(format!("there is no role `{name}`: use user, assistant or tool"));
        Self::ALL.into_iter().find(|role| role.as_str() == name.trim()).ok_or_else(unknown)
    }
}

pub struct Message {
    pub position: u64,
    pub time_ms: i64,
    pub role: Role,
    pub text: String,
}

impl Message {
    /// The message in an event's stored body, if it has one. Searches are left out, or each would find the last.
    pub fn read(body: &str, masker: &Masker) -> Option<Self> {
        let Entry { position, time_ms, event, .. } = serde_json::from_str(body).ok()?;
        let (role, text) = match event {
            Event::Started(setup) if setup.kind == Kind::Exec && position == 1 => {
                (Role::User, masker.display(&setup.title).into_owned())
            }
            Event::User { text } => (Role::User, masker.display(&text).into_owned()),
            Event::Reply(reply) => {
                let calls = reply.calls.iter().filter(|call| call.name != SessionSearch::NAME);
                let calls = calls.map(|call| format!("\n{}:{}", call.name, texts(&call.arguments)));
                (Role::Assistant, masker.display(&(reply.text.clone() + &calls.collect::<String>())).into_owned())
            }
            Event::CallFinished(end) if end.tool != SessionSearch::NAME => {
                (Role::Tool, masker.mask(&texts(&end.result)).into_owned())
            }
            _ => return None,
        };
        let text = excerpt::fit(text.trim(), MESSAGE_BYTES);
        (!text.is_empty()).then_some(Self { position, time_ms, role, text })
    }
}

/// The strings of a JSON text, without its syntax and escapes.
fn texts(json: &str) -> String {
    let mut texts = String::new();
    door::for_each_text(&mut serde_json::from_str::<Value>(json).unwrap_or_default(), &mut |text| {
        texts.extend([" ", text.as_str()]);
    });
    texts
}
