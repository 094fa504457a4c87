//! What happens to an execution's output while it runs: masked, passed on to clients, and captured.

use std::time::Duration;

use bytes::Bytes;
use posel_proto::{Channel, Offsets, OutputChunk, RETAINED_HEAD_BYTES};
use posel_store::Write;

use super::{Capture, Delivery, Masking};
use crate::{
    door::Call,
    journal::{Item, Live, LiveOutput, Report},
    session::Cursors,
};

/// What one call keeps of all its targets' output together.
const CALL_BYTES: usize = 512 << 20;
/// The least that is kept of each end of a stream, and all that is kept of one that its client got whole.
const LEAST_BYTES: usize = 32 << 10;
/// What a worker keeps of output that the client has. Another controller masks that first, and so holds back the
/// same beginning of a secret as this one does.
const OVERLAP_BYTES: u64 = 64 << 10;
/// How long a cancelled command waits for its client to confirm its last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Relay<'a> {
    call: &'a Call,
    target: &'a str,
    delivery: Delivery,
    /// For stdout, then stderr.
    streams: [(Masking, Capture); 2],
    /// How far lossless output has been sent, by this controller or an earlier one. Not known before it begins.
    sent: Option<Cursors>,
    /// Lossless output was dropped. What the client has must stay a prefix, so no more is sent.
    broken_off: bool,
}

impl<'a> Relay<'a> {
    pub fn new(call: &'a Call, target: &'a str, delivery: Delivery) -> Self {
        let share = if delivery.is_lossless() { 0 } else { CALL_BYTES / 2 / call.targets.len().max(1) };
        let room = share.clamp(LEAST_BYTES, RETAINED_HEAD_BYTES as usize);
        let streams = [(); 2].map(|()| (Masking::new(call.session.masker()), Capture::new(room)));
        Self { call, target, delivery, streams, sent: None, broken_off: false }
    }

    /// With lossless delivery this waits for the client, which holds the process back in turn.
    pub async fn push(&mut self, mut chunk: OutputChunk) {
        if self.is_tethered() || (self.delivery.is_lossless() && self.call.session.tether.taken_over) {
            let sent = self.await_client().await[usize::from(chunk.channel() == Channel::Stderr)];
            self.broken_off |= chunk.offset > sent && self.call.session.tether.taken_over;
            let known = usize::try_from(sent.saturating_sub(chunk.offset)).unwrap_or(usize::MAX).min(chunk.data.len());
            let known = OutputChunk { data: chunk.data.split_to(known), ..chunk.clone() };
            chunk.offset += known.data.len() as u64;
            self.mask(&known);
            if chunk.data.is_empty() {
                return;
            }
        }
        let (stderr, cursor) =
            (chunk.channel() == Channel::Stderr, chunk.offset.saturating_add(chunk.data.len() as u64));
        match self.mask(&chunk) {
            None => self.pass_on(stderr, chunk.data, 0, cursor).await,
            Some(masked) => {
                if !masked.before_gap.is_empty() {
                    self.pass_on(stderr, masked.before_gap.into(), 0, chunk.offset).await;
                }
                self.pass_on(stderr, masked.data, masked.gap, cursor).await;
            }
        }
    }

    /// What the worker can drop of lossless output, which has been pushed up to `pushed`.
    pub fn consumed(&self, pushed: Offsets) -> Offsets {
        if !self.is_tethered() || self.broken_off {
            return pushed;
        }
        let [stdout, stderr] =
            self.call.session.tether.received(self.target).map(|had| had.saturating_sub(OVERLAP_BYTES));
        Offsets { stdout, stderr }
    }

    /// Puts the output in the report, and returns the rows that must be stored with it.
    pub async fn finish(mut self, report: &mut Report) -> Vec<Write> {
        for stderr in [false, true] {
            let (masking, capture) = &mut self.streams[usize::from(stderr)];
            // One past the end, so that a cursor tells whether the client has this too.
            let (cursor, masked) = (masking.offset.saturating_add(1), masking.finish());
            capture.push(&masked);
            if !masked.data.is_empty() && self.sent.is_none_or(|sent| sent[usize::from(stderr)] < cursor) {
                self.pass_on(stderr, masked.data, 0, cursor).await;
            }
        }
        if let Some(sent) = self.sent.filter(|_| self.is_tethered() && !self.broken_off) {
            let session = &self.call.session;
            self.broken_off = tokio::select! {
                biased;
                () = session.tether.delivered(self.target, sent) => false,
                () = session.tether.given_up() => true,
                () = async { session.cancel.cancelled().await; tokio::time::sleep(LAST_WORDS).await } => true,
            };
        }
        let [(stdout, stdout_row), (stderr, stderr_row)] = self.streams.map(|(_, capture)| capture.finish());
        (report.stdout, report.stderr, report.undelivered) = (stdout, stderr, self.broken_off);
        stdout_row.into_iter().chain(stderr_row).map(Write::Output).collect()
    }

    fn is_tethered(&self) -> bool {
        self.delivery.is_lossless() && self.call.session.tether.holds
    }

    /// How much the client has. If it was lost with its controller, the command goes on and its output is stored.
    async fn await_client(&mut self) -> Cursors {
        if let Some(sent) = self.sent {
            return sent;
        }
        let session = &self.call.session;
        tokio::select! {
            () = session.tether.arrival() => {}
            () = session.tether.given_up() => {}
            () = session.cancel.cancelled() => {}
        }
        if !session.tether.has_come() {
            (self.delivery, self.broken_off) = (Delivery::Collected, true);
        }
        *self.sent.insert(session.tether.received(self.target))
    }

    /// Masks and captures a chunk, unless it is to be passed on exactly.
    fn mask(&mut self, chunk: &OutputChunk) -> Option<super::Masked> {
        let stderr = chunk.channel() == Channel::Stderr;
        if self.delivery == Delivery::Exact || (self.delivery == Delivery::ExactStdout && !stderr) {
            return None;
        }
        let (masking, capture) = &mut self.streams[usize::from(stderr)];
        let masked = masking.push(chunk);
        capture.push(&masked);
        Some(masked)
    }

    async fn pass_on(&mut self, stderr: bool, data: Bytes, skipped: u64, cursor: u64) {
        // A tethered client confirms even what was masked away, or the worker would keep it.
        let is_nothing = data.is_empty() && skipped == 0 && !self.is_tethered();
        if self.delivery == Delivery::Collected || self.broken_off || is_nothing {
            return;
        }
        let session = &self.call.session;
        let (call, target) = (self.call.position, self.target.to_owned());
        let output = LiveOutput { call, target, stderr, data, skipped, cursor };
        let Some(owner) = session.owner.get().filter(|_| self.delivery.is_lossless()) else {
            return session.journal.show(Live::Output(output));
        };
        let sent = self.sent.as_mut().map(|sent| std::mem::replace(&mut sent[usize::from(stderr)], cursor));
        let deliver = async {
            let Some(sent) = sent else { return owner.deliver(Item::Live(Live::Output(output))).await };
            tokio::select! {
                biased;
                () = session.tether.given_up() => false,
                () = session.tether.send(output, cursor.saturating_sub(sent)) => true,
            }
        };
        self.broken_off = tokio::select! {
            biased;
            delivered = deliver => !delivered,
            () = session.cancel.cancelled() => true,
        };
        // As with a closed pipe, a command whose reader has gone is ended.
        if self.broken_off {
            session.cancel.cancel();
        }
    }
}
