//! A model server that says what a test tells it to, in all three wire APIs, and is as strict as real ones.

mod events;
mod http;
mod request;
mod step;
mod websocket;

use std::collections::VecDeque;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::request::{Api, Request};
pub use self::step::Step;
use crate::wait::eventually;

type Responder = Arc<dyn Fn(&Request) -> Step + Send + Sync>;

pub struct ScriptedModel {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    responder: Option<Responder>,
    requests: Vec<Arc<Request>>,
    lenient: bool,
    closed: bool,
}

impl ScriptedModel {
    /// The key in [`Self::config`]. Any other is accepted too.
    pub const KEY: &str = "dummy-model-key-5f2c81";

    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = model.state.clone();
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().take_while(|_| !state.lock().closed).enumerate() {
                let state = state.clone();
                std::thread::spawn(move || converse(stream, number, &state));
            }
        });
        model
    }

    /// The base URL. The path of a request decides its wire API.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// A value for `model`, or an entry of `fallback_providers`.
    pub fn config(&self) -> Value {
        json!({"provider": "custom", "default": "scripted", "base_url": self.url(), "api_key": Self::KEY})
    }

    /// Each request takes the next step. When they run out the responder answers, or else an error does.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) -> &Self {
        self.state.lock().script = steps.into_iter().collect();
        self
    }

    pub fn respond(&self, responder: impl Fn(&Request) -> Step + Send + Sync + 'static) -> &Self {
        self.state.lock().responder = Some(Arc::new(responder));
        self
    }

    /// A request that holds N replies gets step N, however often it is sent: for tests that kill and resume.
    pub fn script_by_turn(&self, steps: impl IntoIterator<Item = Step>) -> &Self {
        let steps: Vec<_> = steps.into_iter().collect();
        self.respond(move |request| steps.get(request.turn()).cloned().unwrap_or_else(exhausted))
    }

    /// For benchmarks: requests are not checked, so nothing parses them unless a step does.
    pub fn lenient(&self) -> &Self {
        self.state.lock().lenient = true;
        self
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state.lock().requests.clone()
    }

    #[track_caller]
    pub fn last(&self) -> Arc<Request> {
        self.state.lock().requests.last().cloned().expect("the model got a request")
    }

    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        eventually(&format!("request {count} to the model"), || self.state.lock().requests.len() >= count);
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.state.lock().closed = true;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn exhausted() -> Step {
    Step::error(400, "the scripted model has no step left")
}

fn converse(stream: TcpStream, connection: usize, state: &Mutex<State>) -> std::io::Result<()> {
    let mut peer = http::Peer::new(stream)?;
    loop {
        let (path, headers, bytes) = peer.read_request()?;
        if let Some(key) = websocket::key(&headers) {
            let request = |bytes| Request::new(path.clone(), headers.clone(), bytes, connection);
            return websocket::converse(peer.into_stream(), key, |bytes| answer(request(bytes), state));
        }
        peer.write_response(&answer(Request::new(path, headers, bytes, connection), state))?;
    }
}

fn answer(request: Request, state: &Mutex<State>) -> http::Response {
    let request = Arc::new(request);
    let lenient = state.lock().lenient;
    let refusal = if lenient { None } else { request.fault().map(|fault| Step::error(400, &fault)) };
    let (step, number) = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        let responder = state.responder.clone().map(Step::from_responder);
        (refusal.or_else(|| state.script.pop_front()).or(responder), state.requests.len())
    };
    let response = step.unwrap_or_else(exhausted).response(&request, number);
    std::thread::sleep(response.delay);
    request.answered.get_or_init(Instant::now);
    response
}
