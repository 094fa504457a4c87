//! One `Execute` stream's view of an execution: which event comes next.

use std::sync::Arc;

use futures::Stream;
use posel_proto::execution_event::Event;
use posel_proto::{Channel, ExecutionEvent, Follow, Offsets, OutputChunk, Started};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::execution::{Execution, Progress};

const CHUNK_BYTES: usize = 256 << 10;
const CHANNELS: [Channel; 2] = [Channel::Stdout, Channel::Stderr];

/// The events of an execution. `requests` reads the other direction, and its failure ends the stream.
/// Questions wait for as long as there is a follower that `answers`.
pub fn follow(
    execution: Arc<Execution>,
    from: Offsets,
    follow: Follow,
    answers: bool,
    requests: Option<AbortOnDropHandle<Result<(), Status>>>,
) -> impl Stream<Item = Result<ExecutionEvent, Status>> {
    let cursor = Cursor {
        follow,
        is_process: execution.is_process,
        offsets: [from.stdout, from.stderr],
        limits: if follow == Follow::None { execution.progress().printed() } else { [u64::MAX; 2] },
        ..Cursor::default()
    };
    let listener = answers.then(|| execution.listen());
    let state = (cursor, execution.watch(), requests, (execution, listener));
    futures::stream::try_unfold(state, |(mut cursor, mut progress, mut requests, held)| async move {
        loop {
            let step = cursor.step(&progress.borrow_and_update())?;
            match step {
                Step::Send(event) => {
                    return Ok(Some((ExecutionEvent { event: Some(event) }, (cursor, progress, requests, held))));
                }
                Step::End => return Ok(None),
                Step::Wait => tokio::select! {
                    _ = progress.changed() => {}
                    Some(read) = async { Some(requests.as_mut()?.await) } => {
                        requests = None;
                        read.map_err(|error| Status::internal(error.to_string()))??;
                    }
                },
            }
        }
    })
}

#[allow(clippy::large_enum_variant, reason = "a step lives for a moment, and most are events")]
enum Step {
    Send(Event),
    Wait,
    End,
}

/// What has been sent.
#[derive(Default)]
struct Cursor {
    follow: Follow,
    is_process: bool,
    offsets: [u64; 2],
    /// Output past these is not this follower's concern.
    limits: [u64; 2],
    /// The channel to look at first, so that neither starves the other.
    turn: usize,
    input_accepted: u64,
    callback: u64,
    started: bool,
    exit: bool,
    drained: bool,
}

impl Cursor {
    fn step(&mut self, progress: &Progress) -> Result<Step, Status> {
        if self.drained || (self.exit && (self.follow == Follow::Exit || !self.is_process)) {
            return Ok(Step::End);
        }
        if self.is_process && !self.started {
            if progress.pid.is_none() && progress.finished.is_none() {
                return Ok(Step::Wait);
            }
            self.started = true;
            self.input_accepted = progress.input_accepted;
            let started = Started { pid: progress.pid.unwrap_or(0), input_accepted: progress.input_accepted };
            return Ok(Step::Send(Event::Started(started)));
        }
        if let Some(event) = self.news_of_input(progress) {
            return Ok(Step::Send(event));
        }

        let finished = progress.finished.as_ref().filter(|_| !self.exit);
        // A snapshot that was taken before the shell exited stays one, or its output would have a hole.
        let finished = finished.filter(|end| !self.is_process || covers(self.limits, end.printed));
        if let Some(chunk) = self.output(progress, finished.map_or(self.limits, |end| end.printed))? {
            return Ok(Step::Send(Event::Output(chunk)));
        }
        Ok(if let Some(finished) = finished {
            self.exit = true;
            Step::Send(Event::Exit(finished.exit.clone()))
        } else if self.exit && progress.is_drained() && covers(self.limits, progress.printed()) {
            self.drained = true;
            Step::Send(Event::Drained(true))
        } else if self.follow == Follow::None {
            Step::End
        } else {
            Step::Wait
        })
    }

    fn news_of_input(&mut self, progress: &Progress) -> Option<Event> {
        if self.follow == Follow::None {
            return None;
        }
        if let Some(callback) = progress.callbacks.after(self.callback) {
            self.callback = callback.id;
            return Some(Event::Callback(callback));
        }
        if !self.is_process || self.exit || self.input_accepted == progress.input_accepted {
            return None;
        }
        self.input_accepted = progress.input_accepted;
        Some(Event::InputAccepted(self.input_accepted))
    }

    fn output(&mut self, progress: &Progress, limits: [u64; 2]) -> Result<Option<OutputChunk>, Status> {
        for index in [self.turn, 1 - self.turn].into_iter().filter(|_| self.is_process) {
            let read = progress.output[index].read(self.offsets[index], limits[index], CHUNK_BYTES);
            if let Some((offset, data)) =
                read.map_err(|error| Status::data_loss(format!("cannot read output: {error}")))?
            {
                self.offsets[index] = offset + data.len() as u64;
                self.turn = 1 - index;
                return Ok(Some(OutputChunk { channel: CHANNELS[index].into(), offset, data }));
            }
        }
        Ok(None)
    }
}

fn covers(limits: [u64; 2], printed: [u64; 2]) -> bool {
    limits.iter().zip(printed).all(|(limit, printed)| *limit >= printed)
}
