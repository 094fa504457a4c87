//! One answer of the scripted model.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::events::{self, Turn};
use super::http::{Ending, Response};
use super::{Request, Responder};

#[derive(Clone)]
pub struct Step {
    body: Body,
    response: Response,
}

#[derive(Clone)]
enum Body {
    /// Written in the wire API of the request.
    Turn(Turn),
    /// The response's chunks, as they are.
    Raw,
    Computed(Responder),
}

impl Step {
    fn new(body: Body, status: u16, content_type: &str) -> Self {
        Self { body, response: Response { status, ..Default::default() } }.header("content-type", content_type)
    }

    pub fn say(text: &str) -> Self {
        Self::say_in_pieces([text])
    }

    /// Text in exactly these pieces, an event each.
    pub fn say_in_pieces(pieces: impl IntoIterator<Item: Into<String>>) -> Self {
        let turn = Turn { pieces: pieces.into_iter().map(Into::into).collect(), ..Default::default() };
        Self::new(Body::Turn(turn), 200, "text/event-stream")
    }

    /// A tool call. A JSON string is sent as the arguments' very text, which need not be JSON.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::say("").and_call(tool, arguments)
    }

    /// A call of `terminal`.
    pub fn run(command: &str) -> Self {
        Self::call("terminal", json!({"command": command}))
    }

    /// A step that depends on the request. It may block, to hold the answer back.
    pub fn with(compute: impl Fn(&Request) -> Self + Send + Sync + 'static) -> Self {
        Self::from_responder(Arc::new(compute))
    }

    pub(super) fn from_responder(responder: Responder) -> Self {
        Self { body: Body::Computed(responder), response: Response::default() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::body(status, "application/json", json!({"type": "error", "error": {"message": message}}).to_string())
    }

    pub fn body(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let mut step = Self::new(Body::Raw, status, content_type);
        step.response.chunks.push(body.into());
        step
    }

    /// An event stream of exactly these bytes, an HTTP chunk each.
    pub fn chunks(chunks: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        let mut step = Self::new(Body::Raw, 200, "text/event-stream");
        step.response.chunks = chunks.into_iter().map(Into::into).collect();
        step
    }

    /// A chat completion with these deltas, which then finishes for this reason.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Self {
        Self::chunks(events::chat_stream(deltas, finish_reason, Value::Null))
    }

    /// One more call in the same reply.
    pub fn and_call(self, tool: &str, arguments: Value) -> Self {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        self.change(|turn| turn.calls.push((tool.to_owned(), arguments)))
    }

    /// Reasoning before the reply; signed or encrypted where the wire API has that.
    pub fn thinking(self, text: &str) -> Self {
        self.change(|turn| turn.thinking = Some(text.to_owned()))
    }

    /// The tokens to report. Otherwise they are a quarter of the request's bytes, and ten.
    pub fn usage(self, input: u64, output: u64) -> Self {
        self.change(|turn| turn.usage = Some((input, output)))
    }

    /// The reply ends at the output limit.
    pub fn out_of_tokens(self) -> Self {
        self.change(|turn| turn.out_of_tokens = true)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.response.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn after(mut self, delay: Duration) -> Self {
        self.response.delay = delay;
        self
    }

    /// Sends each event by itself, with this pause after it.
    pub fn paced(mut self, pause: Duration) -> Self {
        self.response.pace = pause;
        self
    }

    /// Sends the content but not the end of the reply, and then stays silent.
    pub fn stall(mut self) -> Self {
        self.response.ending = Ending::Stall;
        self
    }

    /// Sends the content but not the end of the reply, and then hangs up.
    pub fn cut(mut self) -> Self {
        self.response.ending = Ending::Cut;
        self
    }

    fn change(mut self, change: impl FnOnce(&mut Turn)) -> Self {
        let Body::Turn(turn) = &mut self.body else { panic!("only a step made by `say` or `call` has a reply") };
        change(turn);
        self
    }

    /// `number` counts the server's requests, and keeps ids apart.
    pub(super) fn response(self, request: &Request, number: usize) -> Response {
        match self.body {
            Body::Raw => self.response,
            Body::Computed(compute) => compute(request).response(request, number),
            Body::Turn(turn) => {
                let chunks = turn.stream(request, number, self.response.ending == Ending::Complete);
                Response { chunks: chunks.into_iter().map(String::into_bytes).collect(), ..self.response }
            }
        }
    }
}
