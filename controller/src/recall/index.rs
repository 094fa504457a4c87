//! Bringing the index up to date with the journals. No step of an agent waits for it: a search does it first, and
//! some sessions do it once they have ended, so that a search never has much to do.

use posel_store::{Indexed, MessageRow};

use super::{Message, words::words};
use crate::{Controller, RequestError, journal::Kind, session::Session};

/// A transaction ends once it has this many messages, since journals wait for it.
const BATCH_MESSAGES: usize = 500;
/// A session with this many events is indexed at its end, and so is one in every few of the shorter ones.
const LONG_SESSION: u64 = 1000;
const SHORT_SESSIONS: u8 = 32;

pub async fn after_session(session: &Session) {
    let is_long = session.journal.view().position() >= LONG_SESSION;
    if session.setup.kind == Kind::Agent && (is_long || fastrand::u8(..SHORT_SESSIONS) == 0) {
        // The next search tries again, and reports the error.
        drop(catch_up(&session.controller).await);
    }
}

pub(super) async fn catch_up(controller: &Controller) -> Result<(), RequestError> {
    let (store, masker) = (&controller.store, controller.masker());
    let (mut batch, mut size) = (Vec::new(), 0);
    for backlog in store.backlogs().await? {
        let bodies = store.events(&backlog.session, backlog.indexed).await?;
        let messages: Vec<_> = bodies.iter().filter_map(|body| Message::read(body, &masker)).map(row).collect();
        size += messages.len();
        batch.push(Indexed { through: backlog.indexed + bodies.len() as u64, backlog, messages });
        if size >= BATCH_MESSAGES {
            store.index(&std::mem::take(&mut batch)).await?;
            size = 0;
        }
    }
    if !batch.is_empty() {
        store.index(&batch).await?;
    }
    Ok(())
}

fn row(Message { position, time_ms, role, text }: Message) -> MessageRow {
    let words = words(&text).map(|(_, word)| word).collect::<Vec<_>>().join(" ");
    MessageRow { position, role: role.as_str(), time_ms, words }
}
