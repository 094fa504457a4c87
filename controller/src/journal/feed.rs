//! Who is watching a session. Journal entries always reach them; live output does as far as they keep up.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Entry, Lineage};

/// The most live output that waits for one client.
const BACKLOG_BYTES: u32 = 4 << 20;
/// What an item is counted as besides its text, so that tiny ones cannot pile up either.
const ITEM_BYTES: u32 = 128;

#[derive(Debug, Clone)]
pub enum Item {
    Entry(Arc<Entry>),
    Live(Live),
    Relayed(Arc<Relayed>),
}

/// An item of a sub-agent's own journal. An entry is durable there already.
#[derive(Debug)]
pub struct Relayed {
    pub source: Arc<Lineage>,
    pub item: Item,
}

/// What is shown as it happens, and not kept. It is masked already.
#[derive(Debug, Clone)]
pub enum Live {
    Text(String),
    Reasoning(String),
    Progress(String),
    Output(LiveOutput),
}

#[derive(Debug, Clone)]
pub struct LiveOutput {
    pub call: u64,
    pub target: String,
    pub stderr: bool,
    pub data: Bytes,
    /// Bytes before these that this client did not get.
    pub skipped: u64,
    /// How far into the unmasked stream they reach.
    pub cursor: u64,
}

impl Item {
    fn weight(&self) -> u32 {
        let bytes = match self {
            Self::Entry(_) => return 0,
            Self::Relayed(relayed) => return relayed.item.weight(),
            Self::Live(Live::Text(text) | Live::Reasoning(text) | Live::Progress(text)) => text.len(),
            Self::Live(Live::Output(output)) => output.data.len(),
        };
        u32::try_from(bytes).unwrap_or(u32::MAX).saturating_add(ITEM_BYTES).min(BACKLOG_BYTES)
    }
}

type Queued = (Item, OwnedSemaphorePermit);

/// The sending end of one client's queue.
#[derive(Clone)]
pub struct Outlet {
    queue: mpsc::UnboundedSender<Queued>,
    backlog: Arc<Semaphore>,
}

impl Outlet {
    /// Waits for room, and says whether the client is still there.
    pub async fn deliver(&self, item: Item) -> bool {
        let room = self.backlog.clone().acquire_many_owned(item.weight()).await;
        room.is_ok_and(|permit| self.queue.send((item, permit)).is_ok())
    }

    /// Says whether there was room.
    pub fn offer(&self, item: Item) -> bool {
        let room = self.backlog.clone().try_acquire_many_owned(item.weight());
        room.is_ok_and(|permit| self.queue.send((item, permit)).is_ok())
    }

    pub async fn gone(&self) {
        self.queue.closed().await;
    }
}

pub struct Subscription(mpsc::UnboundedReceiver<Queued>);

impl Subscription {
    pub async fn next(&mut self) -> Option<Item> {
        self.0.recv().await.map(|(item, _permit)| item)
    }
}

#[derive(Default)]
pub(super) struct Feed(Vec<Subscriber>);

struct Subscriber {
    outlet: Outlet,
    interactive: bool,
    skipped: u64,
}

impl Feed {
    pub fn subscribe(&mut self, interactive: bool) -> (Outlet, Subscription) {
        let (queue, items) = mpsc::unbounded_channel();
        let outlet = Outlet { queue, backlog: Arc::new(Semaphore::new(BACKLOG_BYTES as usize)) };
        self.0.push(Subscriber { outlet: outlet.clone(), interactive, skipped: 0 });
        (outlet, Subscription(items))
    }

    pub fn publish(&mut self, item: &Item) {
        self.0.retain(|subscriber| !subscriber.outlet.queue.is_closed());
        for subscriber in &mut self.0 {
            if let Item::Live(Live::Output(output)) = item {
                let skipped = subscriber.skipped + output.skipped;
                let sent = subscriber.outlet.offer(Item::Live(Live::Output(LiveOutput { skipped, ..output.clone() })));
                subscriber.skipped = if sent { 0 } else { skipped + output.data.len() as u64 };
            } else {
                subscriber.outlet.offer(item.clone());
            }
        }
    }

    /// A client that can answer prompts.
    pub fn attendant(&self) -> Option<Outlet> {
        let present = |subscriber: &&Subscriber| subscriber.interactive && !subscriber.outlet.queue.is_closed();
        self.0.iter().find(present).map(|subscriber| subscriber.outlet.clone())
    }
}
