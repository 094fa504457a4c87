//! A job's output, masked: from its worker while that holds it, and from the store afterwards.

use bytes::Bytes;
use posel_proto::{Channel, Follow, Offsets, RETAINED_HEAD_BYTES, execution_event::Event};
use posel_store::OutputRow;

use super::Job;
use crate::{
    Controller, RequestError,
    fleet::{Capture, Execution, Lost, Masked, Masking},
    journal::Output,
};

/// How much is read for a look at the end: far more than is shown, so that a secret's start is in it too.
const END_BYTES: u64 = 64 << 10;

pub struct Log {
    controller: Controller,
    job: Job,
    from: u64,
    execution: Option<Execution>,
    /// For stdout, then stderr, which are apart in what `exec` left running.
    masking: [Masking; 2],
    stored: Option<Bytes>,
}

impl Log {
    /// The output from the offset `from`.
    pub async fn open(controller: &Controller, job: &Job, follow: Follow, from: u64) -> Result<Self, RequestError> {
        let masker = &controller.snapshot()?.masker;
        let masking = [(); 2].map(|()| Masking::new(masker));
        let mut log =
            Self { controller: controller.clone(), job: job.clone(), from, execution: None, masking, stored: None };
        if !job.may_be_running() {
            log.load(job).await?;
            return Ok(log);
        }
        let execution = log.execution.insert(Execution::new(controller, job.dial(controller)?, job.ticket()));
        let stderr = if from == u64::MAX { from } else { 0 };
        (execution.follow, execution.from) = (follow, Offsets { stdout: from, stderr });
        if follow == Follow::None {
            execution.patience = std::time::Duration::ZERO;
        }
        Ok(log)
    }

    /// The latest output of a job that has just been refreshed.
    pub async fn end(controller: &Controller, job: &Job) -> Result<Self, RequestError> {
        Self::open(controller, job, Follow::None, job.printed.saturating_sub(END_BYTES)).await
    }

    /// Yields nothing, and ends when the job does.
    pub async fn silent(controller: &Controller, job: &Job) -> Result<Self, RequestError> {
        Self::open(controller, job, Follow::Tree, u64::MAX).await
    }

    /// How far the output has been read.
    pub fn offset(&self) -> u64 {
        self.masking[0].offset
    }

    pub async fn next(&mut self) -> Result<Option<Masked>, Lost> {
        while let Some(execution) = &mut self.execution {
            match execution.next().await {
                Ok(Some(Event::Output(chunk))) => {
                    return Ok(Some(self.masking[usize::from(chunk.channel() == Channel::Stderr)].push(&chunk)));
                }
                // While the job runs, what is held back may yet turn out to be the start of a secret.
                Ok(Some(Event::Drained(_))) => {
                    self.execution = None;
                    self.stored = Some(self.masking.each_mut().map(|masking| masking.finish().data).concat().into());
                }
                Ok(None) => self.execution = None,
                Ok(Some(_)) => {}
                // It has just ended, and somebody else has moved its output to the store.
                Err(Lost::Forgotten) => {
                    let job = self.job.clone().reloaded(&self.controller).await;
                    let job = job.ok().filter(|job| !job.may_be_running()).ok_or(Lost::Forgotten)?;
                    self.load(&job).await.map_err(|_| Lost::Forgotten)?;
                }
                Err(lost) => return Err(lost),
            }
        }
        Ok(self.stored.take().map(|data| Masked { data, ..Masked::default() }))
    }

    async fn load(&mut self, job: &Job) -> Result<(), RequestError> {
        self.execution = None;
        let from = self.from.max(self.offset());
        if from < job.output.total {
            let stored = Bytes::from(job.output.read(&self.controller.store, &job.session).await?);
            // Offsets count what was printed, and the middle of that may not have been kept.
            let rest = usize::try_from(job.output.total - from).unwrap_or(usize::MAX);
            self.stored = Some(if from == 0 { stored } else { stored.slice(stored.len().saturating_sub(rest)..) });
        }
        Ok(())
    }

    /// All that is left of it.
    pub async fn read(mut self) -> Result<Vec<u8>, Lost> {
        let mut text = Vec::new();
        while let Some(masked) = self.next().await? {
            text.extend_from_slice(&masked.into_text());
        }
        Ok(text)
    }

    pub(super) async fn capture(mut self) -> Result<(Output, Option<OutputRow>), Lost> {
        let mut capture = Capture::new(RETAINED_HEAD_BYTES as usize);
        // What `exec` has delivered is missing at the start, and that gap must not count as the middle.
        if let Some(first) = self.next().await? {
            capture.push(&Masked { data: first.into_text(), ..Masked::default() });
        }
        while let Some(masked) = self.next().await? {
            capture.push(&masked);
        }
        Ok(capture.finish())
    }
}
