//! Keeping a long session inside the model's window: oversized parts are cut, and older ones are summarised.
//!
//! The cut always falls between journal entries, and a reply is one entry with its results, so no call is
//! parted from its result. The journal itself loses nothing.

use posel_model::{Message, Model};

use super::{
    calls::result_limit,
    context::{Context, messages},
    summary::{self, bytes_of},
};
use crate::{
    journal::{Actor, Compaction, Event},
    session::Session,
};

/// The messages of the journal entry at a position.
type Part = (u64, Vec<Message>);

pub fn is_due(session: &Session, context: &Context, window: u64) -> bool {
    let (settings, conversation) = (&session.config().compression, &context.conversation);
    settings.enabled
        && conversation.estimated_tokens() as f64 > window as f64 * settings.threshold
        // Where the prompt and tools alone are near the threshold, compacting at every step would gain nothing.
        && size(context.history()) > kept_bytes(session, window).saturating_mul(3)
}

/// Says whether there was anything to take out.
pub async fn compact(session: &Session, context: &mut Context, model: &Model, window: u64) -> bool {
    let last = context.compaction.clone();
    let (mut summary, mut keep_from) = last.map_or((String::new(), 1), |last| (last.summary, last.keep_from));
    let entries = session.journal.view().after(keep_from.saturating_sub(1)).to_vec();
    let last_calls = session.journal.view().last_reply().map_or(0, |(_, reply)| reply.calls.len());
    let limit = result_limit(session, window, last_calls);
    let mut parts: Vec<Part> = entries.iter().map(|entry| (entry.position, messages(session, entry, limit))).collect();
    parts.retain(|(_, messages)| !messages.is_empty());

    let after_cuts = parts.iter().map(|(_, messages)| size(messages)).sum();
    let saved = size(context.history()).saturating_sub(after_cuts);
    let left = context.conversation.estimated_tokens().saturating_sub(saved as u64 / 4);
    let cuts_suffice = left as f64 <= window as f64 * session.config().compression.threshold * 0.75;
    let (old, kept) = parts.split_at(if cuts_suffice { 0 } else { first_kept(session, &parts, window) });
    match kept.first() {
        Some((position, _)) if !old.is_empty() => {
            let old: Vec<_> = old.iter().flat_map(|(_, messages)| messages).collect();
            summary = summary::write(session, model, &summary, &old, *position, window).await;
            keep_from = *position;
        }
        _ if saved == 0 => return false,
        _ => {}
    }
    session.journal.record(Actor::Posel, Event::Compacted(Compaction { summary, keep_from, result_limit: limit }));
    *context = Context::new(session);
    context.catch_up(session);
    true
}

/// Replaces the whole history with a summary, because the operator has asked.
pub async fn compact_all(session: &Session, mut context: Context, model: &Model, window: u64) {
    context.catch_up(session);
    let old: Vec<_> = context.history().iter().collect();
    if old.is_empty() {
        return session.progress("There is nothing more to compact.");
    }
    let earlier = context.compaction.as_ref().map_or("", |last| &last.summary);
    let keep_from = session.journal.view().position() + 1;
    let summary = summary::write(session, model, earlier, &old, keep_from, window).await;
    let result_limit = result_limit(session, window, 0);
    session.journal.record(Actor::Posel, Event::Compacted(Compaction { summary, keep_from, result_limit }));
}

/// The index of the oldest part that stays as it is.
fn first_kept(session: &Session, parts: &[Part], window: u64) -> usize {
    // What the model has not read yet stays whatever its size: the last reply's results, and all that came since.
    let last_reply = parts.iter().rposition(|(_, messages)| matches!(messages.first(), Some(Message::Assistant(_))));
    let with_results = last_reply.filter(|at| parts[*at].1.len() > 1);
    let unread = with_results.unwrap_or(parts.len().saturating_sub(1));
    let (room, protected) = (kept_bytes(session, window), session.config().compression.protect_last_n);
    let (mut bytes, mut count) = (0, 0);
    let first_old = parts.iter().enumerate().rposition(|(at, (_, messages))| {
        let room = if count < protected { room.saturating_mul(2) } else { room };
        (bytes, count) = (bytes + size(messages), count + messages.len());
        at < unread && bytes > room
    });
    first_old.map_or(0, |at| at + 1)
}

fn kept_bytes(session: &Session, window: u64) -> usize {
    let settings = &session.config().compression;
    (bytes_of(window) as f64 * settings.threshold * settings.target_ratio) as usize
}

fn size(messages: &[Message]) -> usize {
    messages.iter().map(Message::bytes).sum()
}
