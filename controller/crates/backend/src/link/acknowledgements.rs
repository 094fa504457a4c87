//! Tells a worker which results it may forget: with the next work that it is sent, or else after a moment.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use posel_proto::{AcknowledgeRequest, Ticket};
use tokio::time::Instant;

use super::{Link, Shared};

const DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Acknowledgements {
    unsent: Mutex<Vec<(Instant, Ticket)>>,
    /// Locked while some are on their way in a call of their own.
    sending: tokio::sync::Mutex<()>,
}

impl Acknowledgements {
    fn take(&self) -> Vec<Ticket> {
        self.unsent.lock().drain(..).map(|(_, ticket)| ticket).collect()
    }

    fn are_due(&self) -> bool {
        self.unsent.lock().first().is_some_and(|(since, _)| since.elapsed() >= DELAY)
    }
}

impl Link {
    /// The result must be durable, or of no further use. If the link breaks first, the worker keeps it for a day.
    pub fn acknowledge(&self, ticket: Ticket) {
        self.0.acknowledgements.unsent.lock().push((Instant::now(), ticket));
        let shared = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            if let Some(shared) = shared.upgrade().filter(|shared| shared.acknowledgements.are_due()) {
                shared.send_acknowledgements().await;
            }
        });
    }

    /// For a request that is about to be sent.
    pub fn take_acknowledgements(&self) -> Vec<Ticket> {
        self.0.acknowledgements.take()
    }
}

impl Shared {
    pub(super) async fn send_acknowledgements(&self) {
        let _sending = self.acknowledgements.sending.lock().await;
        let tickets = self.acknowledgements.take();
        if !tickets.is_empty() && !self.connection.closed.is_cancelled() {
            drop(self.connection.client.clone().acknowledge(AcknowledgeRequest { tickets }).await);
        }
    }
}
