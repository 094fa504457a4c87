//! From one target to others, through this process and no disk. The targets need no way to reach each other.

use std::io;
use std::sync::Arc;

use posel_archive::ArchiveError;
use posel_proto::event::Kind;
use posel_proto::{Channel, Event, Outcome};
use tokio::task::spawn_blocking;

use super::location::Remote;
use super::pipe::{self, ChunkSender, InputWriter};
use super::report::{Complaint, Meter, Report, failure};
use super::{Targets, download, upload};
use crate::error::{Error, Result};
use crate::render::{View, outcome};

pub async fn run(targets: &Targets, from: &Remote, to: &Remote, report: Report) -> Result<u8> {
    let session = targets.pack(from).await?;
    let (chunks, reader) = pipe::incoming();
    let mut source = Source { chunks, meter: report.meter(), complaint: Complaint::default() };
    let (runtime, interactive) = (tokio::runtime::Handle::current(), targets.caller.interactive);
    // Its view blocks while the destinations are behind, and theirs must go on meanwhile.
    let packing = spawn_blocking(move || runtime.block_on(session.follow(&mut source, interactive)));

    // The destinations start when the source has begun to send, so their questions do not cross its own.
    let (name, meter) = (from.name(), report.meter());
    let status = match spawn_blocking(move || download::renamed(reader, name, &meter)).await.map_err(Error::failed)? {
        Ok(mut archive) => {
            let produce =
                move |output: &mut InputWriter| io::copy(&mut archive, output).map(drop).map_err(ArchiveError::Stream);
            upload::run(targets, produce, to, report).await
        }
        Err(ArchiveError::Stream(cause)) => Err(Error::failed(cause)),
        Err(error) => Err(Error::failed(error)),
    };
    match packing.await {
        Ok(Err(usage @ Error::Usage(_))) => Err(usage),
        _ => status,
    }
}

struct Source {
    chunks: ChunkSender,
    meter: Arc<Meter>,
    complaint: Complaint,
}

impl View for Source {
    fn show(&mut self, event: &Event) -> Result<()> {
        let next = match &event.kind {
            Some(Kind::ToolCall(call)) if call.targets.len() > 1 => {
                return Err(Error::usage(format!(
                    "a copy between targets needs one source, not {}",
                    call.targets.len()
                )));
            }
            Some(Kind::Output(chunk)) if chunk.channel() == Channel::Stderr => {
                self.complaint.push(&chunk.data);
                return Ok(());
            }
            Some(Kind::Output(chunk)) => {
                self.meter.advance(chunk.data.len());
                Ok(chunk.data.clone())
            }
            Some(Kind::TargetResult(result)) if result.outcome() != Outcome::Ok => {
                let (name, cause) = (outcome::name(result.outcome()), failure(result, &self.complaint.0));
                Err(io::Error::other(format!("{}: {name}: {cause}", result.target)))
            }
            Some(Kind::End(end)) if !end.error.is_empty() => Err(io::Error::other(end.error.clone())),
            _ => return Ok(()),
        };
        self.chunks.send(next).map_err(|_| Error::OutputClosed)
    }

    fn owns_live_lines(&self) -> bool {
        false
    }
}
