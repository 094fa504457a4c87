//! The session's prompts, as elicitations for the host's user.

use posel_proto::event::Kind;
use posel_proto::{AnswerRequest, AttachRequest, Decision, Event, PromptEvent, PromptKind};
use rmcp::model::{ElicitRequest, ElicitRequestParams};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell, mpsc};
use tonic::Streaming;

use crate::client::Client;
use crate::error::Result;
use crate::render::text;

/// Each with its position in the journal.
type Question = (u64, ElicitRequest);

pub struct Questions {
    client: Client,
    session: String,
    open: OnceCell<Mutex<mpsc::UnboundedReceiver<Question>>>,
}

impl Questions {
    pub fn new(client: Client, session: String) -> Self {
        Self { client, session, open: OnceCell::new() }
    }

    /// From here on the session has somebody to ask.
    pub async fn attend(&self) -> Result<()> {
        let attach = async || {
            let (client, session) = (self.client.clone(), self.session.clone());
            let request = AttachRequest { session, follow: true, interactive: true, ..Default::default() };
            let events = client.clone().attach(request).await?.into_inner();
            let (sender, open) = mpsc::unbounded_channel();
            tokio::spawn(collect(client, events, sender));
            Ok(Mutex::new(open))
        };
        self.open.get_or_try_init(attach).await.map(drop)
    }

    pub async fn next(&self) -> Option<Question> {
        self.open.get()?.lock().await.recv().await
    }

    /// `result` is the elicitation's. All but a plain acceptance is a no.
    pub async fn answer(&self, prompt: u64, result: &Value) {
        let decision = match result["action"] == "accept" {
            true if result["content"]["remember"] == true => Decision::Session,
            true => Decision::Once,
            false => Decision::No,
        };
        let text = result["content"]["answer"].as_str().unwrap_or_default();
        send(self.client.clone(), self.session.clone(), prompt, decision, text).await;
    }
}

async fn collect(client: Client, mut events: Streaming<Event>, open: mpsc::UnboundedSender<Question>) {
    while let Ok(Some(event)) = events.message().await {
        let Some(Kind::Prompt(prompt)) = &event.kind else { continue };
        match elicitation(prompt) {
            Some(question) => drop(open.send((event.position, question))),
            None => send(client.clone(), event.session, event.position, Decision::No, "").await,
        }
    }
}

/// The protocol forbids asking for a password.
fn elicitation(prompt: &PromptEvent) -> Option<ElicitRequest> {
    let PromptEvent { text, detail, targets, .. } = prompt;
    let place = if targets.is_empty() { String::new() } else { format!(" on {targets}") };
    let (message, fields) = match prompt.kind() {
        PromptKind::Approval => (
            format!("Allow this{place}?\n\n{detail}\n\nPosel asks because: {text}"),
            json!({"remember": {"type": "boolean", "title": "Do not ask again in this session", "default": false}}),
        ),
        PromptKind::Confirm => (format!("{text}\n\n{detail}"), json!({})),
        PromptKind::Question => {
            (format!("{text}\n{}", prompt.choices.join("\n")), json!({"answer": {"type": "string"}}))
        }
        PromptKind::Secret => return None,
    };
    let requested_schema = serde_json::from_value(json!({"type": "object", "properties": fields})).ok()?;
    let message = text::visible(message.trim());
    Some(ElicitRequest::new(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }))
}

async fn send(mut client: Client, session: String, prompt: u64, decision: Decision, text: &str) {
    // It fails if the question is no longer open, and the call's result then says why.
    drop(client.answer(AnswerRequest { session, prompt, decision: decision.into(), text: text.to_owned() }).await);
}
