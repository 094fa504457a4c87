//! The protocol: numbered commands with their answers, and events, as JSON over any transport.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::Error;

/// A longer message ends the connection.
pub const MOST_MESSAGE_BYTES: usize = 256 << 20;

/// An answer if it has an id, and otherwise an event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    id: Option<u64>,
    result: Value,
    error: Value,
    pub method: String,
    pub params: Value,
    pub session_id: String,
}

impl Message {
    /// A page's text may hold half a surrogate pair, and its values may nest deeper than JSON is read.
    fn parse(bytes: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Answer {
            id: u64,
        }
        let unreadable = |error: serde_json::Error| {
            let Answer { id } = serde_json::from_slice(bytes).ok()?;
            Some(Self { id: Some(id), error: json!({"message": error.to_string()}), ..Self::default() })
        };
        let message = serde_json::from_slice(bytes).or_else(|_| serde_json::from_slice(&without_halves(bytes)));
        message.map_or_else(unreadable, Some)
    }
}

/// JSON with a replacement character for each half of a surrogate pair that stands alone.
fn without_halves(mut json: &[u8]) -> Vec<u8> {
    let mut whole = Vec::with_capacity(json.len());
    loop {
        let (kept, rest) = match json {
            [b'\\', b'u', b'd', b'8' | b'9' | b'a' | b'b', _, _, b'\\', b'u', b'd', b'c'..=b'f', _, _, ..] => {
                json.split_at(12)
            }
            [b'\\', b'u', b'd', b'8' | b'9' | b'a'..=b'f', _, _, rest @ ..] => (&b"\\ufffd"[..], rest),
            [b'\\', _, ..] => json.split_at(2),
            [_, ..] => json.split_at(1),
            [] => return whole,
        };
        whole.extend_from_slice(kept);
        json = rest;
    }
}

pub trait Listener: Send + Sync {
    fn hear(&self, event: &Message, connection: &Connection);
}

type Waiting = HashMap<u64, oneshot::Sender<Message>>;

pub struct Connection {
    outgoing: mpsc::UnboundedSender<String>,
    next_id: AtomicU64,
    /// `None` once the browser has gone.
    waiting: Mutex<Option<Waiting>>,
    listeners: Mutex<Vec<Weak<dyn Listener>>>,
}

impl Connection {
    /// The transport is to send what the receiver gives. That ends when the connection is dropped.
    pub fn new(
        incoming: impl Stream<Item: AsRef<[u8]>> + Send + 'static,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (outgoing, to_send) = mpsc::unbounded_channel();
        let waiting = Mutex::new(Some(Waiting::new()));
        let connection = Arc::new(Self { outgoing, next_id: AtomicU64::new(1), waiting, listeners: Mutex::default() });
        let weak = Arc::downgrade(&connection);
        tokio::spawn(async move {
            let mut incoming = std::pin::pin!(incoming);
            while let Some(bytes) = incoming.next().await {
                if let (Some(connection), Some(message)) = (weak.upgrade(), Message::parse(bytes.as_ref())) {
                    connection.receive(message);
                }
            }
            weak.upgrade().inspect(|connection| *connection.waiting.lock() = None);
        });
        (connection, to_send)
    }

    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    pub fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    /// A command for the tab of `session`, or for the browser itself.
    pub async fn call(&self, session: Option<&str>, method: &str, params: Value) -> Result<Value, Error> {
        let (sender, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            let waiting = waiting.as_mut().ok_or(Error::Gone)?;
            waiting.retain(|_, sender| !sender.is_closed());
            waiting.insert(self.send(session, method, params), sender);
        }
        let Message { result, error, .. } = answer.await.map_err(|_| Error::Gone)?;
        error["message"].as_str().map_or(Ok(result), |message| Err(Error::Protocol(message.to_owned())))
    }

    /// Sends a command without waiting for its answer, and gives its id.
    pub fn send(&self, session: Option<&str>, method: &str, params: Value) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut command = json!({ "id": id, "method": method, "params": params });
        if let Some(session) = session {
            command["sessionId"] = session.into();
        }
        // If the transport has ended, so does the reader, which tells those who wait.
        let _ = self.outgoing.send(command.to_string());
        id
    }

    fn receive(&self, message: Message) {
        let Some(id) = message.id else {
            let listeners: Vec<_> = self.listeners.lock().iter().filter_map(Weak::upgrade).collect();
            return listeners.iter().for_each(|listener| listener.hear(&message, self));
        };
        if let Some(sender) = self.waiting.lock().as_mut().and_then(|waiting| waiting.remove(&id)) {
            let _ = sender.send(message);
        }
    }
}

/// A string of a message, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
