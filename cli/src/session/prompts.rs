//! Puts a session's prompts to the operator one at a time, and holds its output back meanwhile.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use posel_proto::event::Kind;
use posel_proto::{AnswerRequest, Event, PromptEvent};
use prost::Message;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Handle;
use crate::prompt::{self, Reply};
use crate::render::screen;

/// A replayed prompt is followed at once by its answer, and should not flash on the screen.
const REPLAY_PAUSE: Duration = Duration::from_millis(50);
/// Beyond this the stream is not read, and the controller waits or skips.
const MOST_HELD_BYTES: usize = 8 << 20;

struct Queued {
    position: u64,
    prompt: PromptEvent,
    due: Instant,
}

struct Asking {
    position: u64,
    withdrawn: CancellationToken,
    reply: JoinHandle<io::Result<Reply>>,
}

pub struct Prompts {
    session: Handle,
    interactive: bool,
    queue: VecDeque<Queued>,
    asking: Option<Asking>,
    held: Vec<Event>,
    held_bytes: usize,
    answers: JoinSet<()>,
}

impl Prompts {
    pub fn new(session: Handle, interactive: bool) -> Self {
        let (queue, held, answers) = Default::default();
        Self { session, interactive, queue, asking: None, held, held_bytes: 0, answers }
    }

    pub fn is_asking(&self) -> bool {
        self.asking.is_some()
    }

    pub fn has_room(&self) -> bool {
        self.held_bytes < MOST_HELD_BYTES
    }

    /// Takes the session's next event, and returns those that can be shown now.
    pub async fn pass(&mut self, event: Event) -> Vec<Event> {
        match &event.kind {
            Some(Kind::Prompt(prompt)) if self.interactive => {
                let due = Instant::now() + REPLAY_PAUSE;
                self.queue.push_back(Queued { position: event.position, prompt: prompt.clone(), due });
            }
            Some(Kind::Answer(answer)) => {
                self.queue.retain(|queued| queued.position != answer.prompt);
                if self.asking.as_ref().is_some_and(|asking| asking.position == answer.prompt) {
                    self.withdraw().await;
                    screen::progress(&format!("  Answered by {}.", event.actor));
                }
            }
            _ => {}
        }
        self.held_bytes += event.encoded_len();
        self.held.push(event);
        if self.is_asking() { Vec::new() } else { self.release() }
    }

    /// Asks the next prompt, sends its answer, and returns the events held meanwhile. It can be dropped and called again.
    pub async fn next_answer(&mut self) -> Vec<Event> {
        if !self.is_asking() {
            super::when_present(self.queue.front().map(|next| tokio::time::sleep_until(next.due))).await;
            self.asking = self.queue.pop_front().map(ask);
        }
        if let Some(asking) = &mut self.asking {
            let position = asking.position;
            let reply = (&mut asking.reply).await.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
                screen::warning(&format!("cannot ask on the terminal, so the answer is no: {error}"));
                Reply::default()
            });
            self.asking = None;
            self.answer(position, reply);
        }
        self.release()
    }

    /// Says no to all that is open, and returns the held events.
    pub async fn refuse_all(&mut self) -> Vec<Event> {
        let asked = self.asking.iter().map(|asking| asking.position);
        for position in asked.chain(self.queue.iter().map(|queued| queued.position)).collect::<Vec<_>>() {
            self.answer(position, Reply::default());
        }
        self.withdraw_all().await
    }

    /// Stops asking, and returns the held events.
    pub async fn withdraw_all(&mut self) -> Vec<Event> {
        self.queue.clear();
        self.withdraw().await;
        self.release()
    }

    async fn withdraw(&mut self) {
        if let Some(asking) = self.asking.take() {
            asking.withdrawn.cancel();
            // Only the terminal being put back matters now.
            let _ = asking.reply.await;
        }
    }

    fn answer(&mut self, prompt: u64, Reply { decision, text }: Reply) {
        let request = AnswerRequest { session: String::new(), prompt, decision: decision.into(), text };
        let session = self.session.clone();
        self.answers.spawn(async move {
            // A no that comes too late changes nothing.
            if let (Err(status), true) = (session.answer(request).await, decision != posel_proto::Decision::No) {
                screen::warning(&format!("the answer was not taken: {}", status.message()));
            }
        });
    }

    fn release(&mut self) -> Vec<Event> {
        self.held_bytes = 0;
        std::mem::take(&mut self.held)
    }
}

fn ask(Queued { position, prompt, .. }: Queued) -> Asking {
    screen::settle();
    let withdrawn = CancellationToken::new();
    let token = withdrawn.clone();
    Asking { position, withdrawn, reply: tokio::task::spawn_blocking(move || prompt::ask(&prompt, &token)) }
}
