//! A job's output, masked: from its worker while that holds it, and from the store afterwards.

use bytes::Bytes;
use posel_proto::{Follow, Offsets, RETAINED_HEAD_BYTES, execution_event::Event};
use posel_store::OutputRow;

use super::Job;
use crate::{
    Controller, RequestError,
    fleet::{Capture, Execution, Lost, Masked, Masking},
    journal::Output,
};

pub struct Log {
    execution: Option<Execution>,
    masking: Masking,
    stored: Option<Bytes>,
}

impl Log {
    /// The output from the offset `from`.
    pub async fn open(controller: &Controller, job: &Job, follow: Follow, from: u64) -> Result<Self, RequestError> {
        let masking = Masking::new(&controller.snapshot()?.masker);
        if !job.may_be_running() {
            let stored = Bytes::from(job.output.read(&controller.store, &job.session).await?);
            let from = usize::try_from(from).unwrap_or(usize::MAX).min(stored.len());
            return Ok(Self { execution: None, masking, stored: Some(stored.slice(from..)) });
        }
        let mut execution = Execution::new(controller, job.dial(controller)?, job.ticket());
        (execution.follow, execution.from) = (follow, Offsets { stdout: from, stderr: 0 });
        if follow == Follow::None {
            execution.patience = std::time::Duration::ZERO;
        }
        Ok(Self { execution: Some(execution), masking, stored: None })
    }

    /// How far the output has been read.
    pub fn offset(&self) -> u64 {
        self.masking.offset
    }

    pub async fn next(&mut self) -> Result<Option<Masked>, Lost> {
        while let Some(execution) = &mut self.execution {
            match execution.next().await? {
                Some(Event::Output(chunk)) => return Ok(Some(self.masking.push(&chunk))),
                // While the job runs, what is held back may yet turn out to be the start of a secret.
                Some(Event::Drained(_)) => {
                    self.execution = None;
                    return Ok(Some(self.masking.finish()));
                }
                None => self.execution = None,
                Some(_) => {}
            }
        }
        Ok(self.stored.take().map(|data| Masked { data, ..Masked::default() }))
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
        while let Some(masked) = self.next().await? {
            capture.push(&masked);
        }
        Ok(capture.finish())
    }
}
