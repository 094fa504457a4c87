//! The bond between a session and the client that started it, which in a cluster may break and be tied again.
//!
//! Such a client confirms the lossless output that it has received. Until then the output stays here, for a client
//! that comes back to this controller, and on the worker, for one that comes back to another.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use posel_proto::{Receipt, WINDOW_BYTES};
use tokio::{sync::watch, time::Instant};

use crate::journal::LiveOutput;

/// How long a client that has gone is waited for.
const GRACE: Duration = Duration::from_secs(15);
/// Less than a worker holds, so that it never waits for a confirmation that has come already.
const UNCONFIRMED_BYTES: u64 = WINDOW_BYTES as u64 / 2;
/// What a piece counts as besides its bytes, so that tiny ones cannot pile up either.
const PIECE_BYTES: u64 = 128;

/// For stdout, then stderr.
pub type Cursors = [u64; 2];

pub struct Tether {
    /// Whether the client comes back when its stream breaks.
    pub holds: bool,
    /// Whether this run began without its client, because the session was taken over.
    pub taken_over: bool,
    attended: bool,
    state: Arc<watch::Sender<State>>,
}

struct State {
    /// The client's open streams.
    grips: usize,
    let_go: Instant,
    /// Whether it is known how much of the output the client has.
    has_come: bool,
    received: HashMap<String, Cursors>,
    unconfirmed: VecDeque<(LiveOutput, u64)>,
    weight: u64,
    /// How many pieces have left the queue.
    confirmed: usize,
}

/// Shows that the client is there, until it is dropped.
pub struct Grip {
    state: Arc<watch::Sender<State>>,
    next_piece: usize,
}

impl Tether {
    pub fn new(holds: bool, taken_over: bool, attended: bool) -> Self {
        let (grips, received, unconfirmed, weight, confirmed) = Default::default();
        let (let_go, has_come) = (Instant::now(), !taken_over);
        let state = State { grips, let_go, has_come, received, unconfirmed, weight, confirmed };
        Self { holds, taken_over, attended, state: Arc::new(watch::Sender::new(state)) }
    }

    pub fn grip(&self) -> Grip {
        self.state.send_modify(|state| state.grips += 1);
        Grip { state: self.state.clone(), next_piece: 0 }
    }

    /// Takes back a client that has received this much.
    pub fn rejoin(&self, received: &[Receipt]) -> Grip {
        received.iter().for_each(|receipt| self.confirm(receipt));
        self.state.send_modify(|state| state.has_come = true);
        self.grip()
    }

    pub fn confirm(&self, receipt: &Receipt) {
        self.state.send_modify(|state| {
            let cursors = state.received.entry(receipt.target.clone()).or_default();
            *cursors = [cursors[0].max(receipt.stdout), cursors[1].max(receipt.stderr)];
            while let Some((piece, weight)) = state.unconfirmed.front()
                && piece.cursor <= state.received(&piece.target)[usize::from(piece.stderr)]
            {
                (state.weight, state.confirmed) = (state.weight - weight, state.confirmed + 1);
                state.unconfirmed.pop_front();
            }
        });
    }

    /// Whether the client has been with this run at all.
    pub fn has_come(&self) -> bool {
        self.state.borrow().has_come
    }

    pub fn received(&self, target: &str) -> Cursors {
        self.state.borrow().received(target)
    }

    /// Waits until [`received`](Self::received) can be relied on.
    pub async fn arrival(&self) {
        self.until(|state| state.has_come).await;
    }

    /// Queues output, for which the worker holds `held` bytes. Waits while too much is unconfirmed.
    pub async fn send(&self, piece: LiveOutput, held: u64) {
        self.until(|state| state.weight < UNCONFIRMED_BYTES).await;
        self.state.send_modify(|state| {
            let weight = held.min(UNCONFIRMED_BYTES) + PIECE_BYTES;
            state.weight += weight;
            state.unconfirmed.push_back((piece, weight));
        });
    }

    /// Waits until the client has a target's output up to these cursors.
    pub async fn delivered(&self, target: &str, sent: Cursors) {
        self.until(|state| state.received(target).iter().zip(sent).all(|(received, sent)| *received >= sent)).await;
    }

    /// Waits until the client has been away for too long. One that does not come back is not waited for.
    pub async fn given_up(&self) {
        if !self.holds {
            return;
        }
        loop {
            self.until(|state| state.grips == 0).await;
            let deadline = self.state.borrow().let_go + GRACE;
            if tokio::time::timeout_at(deadline, self.until(|state| state.grips > 0)).await.is_err() {
                return;
            }
        }
    }

    /// Whether a question is worth asking although nobody is attached at this moment.
    pub fn awaits_operator(&self) -> bool {
        let state = self.state.borrow();
        self.attended && (!state.has_come || (self.holds && (state.grips > 0 || state.let_go.elapsed() < GRACE)))
    }

    /// Waits until that is no longer so. An operator who lost their controller has as long as the question lasts.
    pub async fn operator_given_up(&self) {
        if self.attended {
            self.arrival().await;
            self.given_up().await;
        }
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        drop(self.state.subscribe().wait_for(condition).await);
    }
}

impl State {
    fn received(&self, target: &str) -> Cursors {
        self.received.get(target).copied().unwrap_or_default()
    }
}

impl Grip {
    /// The next output that this stream has not carried, and the client has not confirmed.
    pub async fn next(&mut self) -> LiveOutput {
        let mut changes = self.state.subscribe();
        loop {
            {
                let state = changes.borrow_and_update();
                self.next_piece = self.next_piece.max(state.confirmed);
                if let Some((piece, _)) = state.unconfirmed.get(self.next_piece - state.confirmed) {
                    self.next_piece += 1;
                    return piece.clone();
                }
            }
            drop(changes.changed().await);
        }
    }
}

impl Drop for Grip {
    fn drop(&mut self) {
        self.state.send_modify(|state| (state.grips, state.let_go) = (state.grips - 1, Instant::now()));
    }
}
