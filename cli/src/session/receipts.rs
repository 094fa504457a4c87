//! Telling a cluster how much lossless output has arrived, so that the rest is kept for this client.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use posel_proto::{AttachRequest, Channel, OutputEvent, Receipt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::events::Rejoins;
use super::until_moved;
use crate::client::Client;

pub struct Receipts {
    book: Arc<Mutex<Book>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Book {
    by_target: HashMap<String, Receipt>,
    outbox: Option<mpsc::UnboundedSender<Receipt>>,
}

impl Receipts {
    /// On a task of its own: while the view is blocked on a full pipe, this shows that the client is still there.
    pub fn spawn(mut client: Client, run: &AttachRequest, mut rejoins: Rejoins) -> Self {
        let first = Receipt { session: run.session.clone(), request: run.request.clone(), ..Default::default() };
        let book = Arc::<Mutex<Book>>::default();
        let shared = book.clone();
        let task = tokio::spawn(async move {
            loop {
                let (outbox, receipts) = mpsc::unbounded_channel();
                {
                    let mut book = shared.lock();
                    [&first]
                        .into_iter()
                        .chain(book.by_target.values())
                        .for_each(|receipt| drop(outbox.send(receipt.clone())));
                    book.outbox = Some(outbox);
                }
                let call = client.confirm(UnboundedReceiverStream::new(receipts));
                if until_moved(&mut rejoins, Box::pin(call)).await.is_err() {
                    return;
                }
            }
        });
        Self { book, _task: AbortOnDropHandle::new(task) }
    }

    pub fn add(&self, output: &OutputEvent) {
        let Book { by_target, outbox } = &mut *self.book.lock();
        let empty = || Receipt { target: output.target.clone(), ..Default::default() };
        let receipt = by_target.entry(output.target.clone()).or_insert_with(empty);
        *(if output.channel() == Channel::Stderr { &mut receipt.stderr } else { &mut receipt.stdout }) = output.cursor;
        outbox.iter().for_each(|outbox| drop(outbox.send(receipt.clone())));
    }

    pub fn all(&self) -> Vec<Receipt> {
        self.book.lock().by_target.values().cloned().collect()
    }
}
