//! What happens to an execution's output while it runs: masked, passed on to clients, and captured.

use bytes::Bytes;
use posel_proto::{Channel, OutputChunk, RETAINED_HEAD_BYTES};
use posel_store::Write;

use super::{Capture, Delivery, Masking};
use crate::{
    door::Call,
    journal::{Item, Live, LiveOutput, Report},
};

/// What one call keeps of all its targets' output together.
const CALL_BYTES: usize = 512 << 20;
/// The least that is kept of each end of a stream, and all that is kept of one that its client got whole.
const LEAST_BYTES: usize = 32 << 10;

pub struct Relay<'a> {
    call: &'a Call,
    target: &'a str,
    delivery: Delivery,
    /// For stdout, then stderr.
    streams: [(Masking, Capture); 2],
    /// Lossless output was dropped on a cancel. What the client has must stay a prefix, so no more is sent.
    broken_off: bool,
}

impl<'a> Relay<'a> {
    pub fn new(call: &'a Call, target: &'a str, delivery: Delivery) -> Self {
        let share = if delivery.is_lossless() { 0 } else { CALL_BYTES / 2 / call.targets.len().max(1) };
        let room = share.clamp(LEAST_BYTES, RETAINED_HEAD_BYTES as usize);
        let streams = [(); 2].map(|()| (Masking::new(call.session.masker()), Capture::new(room)));
        Self { call, target, delivery, streams, broken_off: false }
    }

    /// With lossless delivery this waits for the client, which holds the process back in turn.
    pub async fn push(&mut self, chunk: OutputChunk) {
        let stderr = chunk.channel() == Channel::Stderr;
        if self.delivery == Delivery::Exact || (self.delivery == Delivery::ExactStdout && !stderr) {
            return self.pass_on(stderr, chunk.data, 0).await;
        }
        let (masking, capture) = &mut self.streams[usize::from(stderr)];
        let masked = masking.push(&chunk);
        capture.push(&masked);
        self.pass_on(stderr, masked.before_gap.into(), 0).await;
        self.pass_on(stderr, masked.data, masked.gap).await;
    }

    /// Puts the output in the report, and returns the rows that must be stored with it.
    pub async fn finish(mut self, report: &mut Report) -> Vec<Write> {
        for stderr in [false, true] {
            let (masking, capture) = &mut self.streams[usize::from(stderr)];
            let masked = masking.finish();
            capture.push(&masked);
            self.pass_on(stderr, masked.data, 0).await;
        }
        let [(stdout, stdout_row), (stderr, stderr_row)] = self.streams.map(|(_, capture)| capture.finish());
        (report.stdout, report.stderr) = (stdout, stderr);
        stdout_row.into_iter().chain(stderr_row).map(Write::Output).collect()
    }

    async fn pass_on(&mut self, stderr: bool, data: Bytes, skipped: u64) {
        if self.delivery == Delivery::Collected || self.broken_off || (data.is_empty() && skipped == 0) {
            return;
        }
        let session = &self.call.session;
        let live = Live::Output(LiveOutput {
            call: self.call.position,
            target: self.target.to_owned(),
            stderr,
            data,
            skipped,
        });
        match session.owner.get().filter(|_| self.delivery.is_lossless()) {
            None => session.journal.show(live),
            // As with a closed pipe, a command whose reader has gone is ended.
            Some(owner) => tokio::select! {
                biased;
                delivered = owner.deliver(Item::Live(live)) => if !delivered { session.cancel.cancel() },
                () = session.cancel.cancelled() => self.broken_off = true,
            },
        }
    }
}
