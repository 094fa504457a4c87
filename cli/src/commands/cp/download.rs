//! Receiving an archive from each target, and unpacking it here.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use posel_archive::{ArchiveError, Header, Summary};
use posel_proto::event::Kind;
use posel_proto::{Channel, Event, Outcome, OutputEvent, TargetResult};

use super::Targets;
use super::location::Remote;
use super::pipe::{self, ChunkReader, ChunkSender};
use super::report::{Complaint, Meter, Report, failure};
use crate::error::{Error, Result};
use crate::render::View;
use crate::render::screen::LiveLine;

pub async fn run(targets: &Targets, from: &Remote, destination: PathBuf, report: Report) -> Result<u8> {
    let session = targets.pack(from).await?;
    let mut view =
        Download { report, name: from.name(), destination, arriving: HashMap::new(), complaints: HashMap::new() };
    let followed = session.follow(&mut view, targets.caller.interactive).await;
    // An unfinished file is removed when its stream ends, and that must happen before this process does.
    view.arriving.drain().for_each(|(_, arrival)| drop(arrival.finish()));
    match followed {
        Ok(ending) => view.report.finish(&ending.end.error, ending.signal),
        Err(Error::OutputClosed) if view.report.is_complete() => view.report.finish("", None),
        Err(error) => Err(error),
    }
}

struct Download {
    report: Report,
    name: Vec<u8>,
    destination: PathBuf,
    arriving: HashMap<String, Arrival>,
    complaints: HashMap<String, Complaint>,
}

impl View for Download {
    fn show(&mut self, event: &Event) -> Result<()> {
        match &event.kind {
            Some(Kind::Output(chunk)) if chunk.channel() == Channel::Stderr => {
                self.complaints.entry(chunk.target.clone()).or_default().push(&chunk.data);
            }
            Some(Kind::Output(chunk)) if self.report.awaits(&chunk.target) => self.receive(chunk)?,
            Some(Kind::TargetResult(result)) if self.report.awaits(&result.target) => self.settle(result)?,
            _ => self.report.observe(event),
        }
        Ok(())
    }

    fn live(&self) -> Vec<LiveLine> {
        self.report.live()
    }
}

impl Download {
    fn receive(&mut self, chunk: &OutputEvent) -> Result<()> {
        let meter = self.report.meter();
        meter.advance(chunk.data.len());
        let arrival = self.arriving.entry(chunk.target.clone()).or_insert_with(|| {
            let own_directory = (self.report.targets() > 1).then(|| directory_name(&chunk.target));
            Arrival::start(self.name.clone(), self.destination.clone(), own_directory, meter)
        });
        if arrival.chunks.send(Ok(chunk.data.clone())).is_ok() {
            return Ok(());
        }
        // It could not be written here. Once nothing else is wanted, the rest need not be sent.
        self.settle(&TargetResult {
            target: chunk.target.clone(),
            outcome: Outcome::Ok.into(),
            ..TargetResult::default()
        })?;
        if self.report.is_complete() { Err(Error::OutputClosed) } else { Ok(()) }
    }

    fn settle(&mut self, result: &TargetResult) -> Result<()> {
        let unpacked = self.arriving.remove(&result.target).map_or(Err(ArchiveError::Truncated), Arrival::finish);
        let complaint = self.complaints.remove(&result.target).unwrap_or_default();
        let copied = match result.outcome() {
            Outcome::Ok => unpacked.map_err(|error| error.to_string()),
            _ => Err(failure(result, &complaint.0)),
        };
        self.report.record(result, copied)
    }
}

/// One target's archive, being unpacked.
struct Arrival {
    chunks: ChunkSender,
    unpacking: JoinHandle<Result<Summary, ArchiveError>>,
}

impl Arrival {
    fn start(name: Vec<u8>, destination: PathBuf, own_directory: Option<String>, meter: Arc<Meter>) -> Self {
        let (chunks, reader) = pipe::incoming();
        let unpacking = std::thread::spawn(move || {
            let archive = renamed(reader, name, &meter)?;
            let Some(directory) = own_directory.map(|name| destination.join(name)) else {
                return posel_archive::unpack(archive, &destination);
            };
            make_directory(&directory)?;
            posel_archive::unpack(archive, &directory)
        });
        Self { chunks, unpacking }
    }

    fn finish(self) -> Result<Summary, ArchiveError> {
        drop(self.chunks);
        self.unpacking.join().unwrap_or(Err(ArchiveError::Truncated))
    }
}

/// Gives a target's archive the name that was asked for, whatever the target called it.
pub fn renamed(mut reader: ChunkReader, name: Vec<u8>, meter: &Meter) -> Result<impl Read + use<>, ArchiveError> {
    let header = Header { name, ..Header::read(&mut reader)? };
    meter.expect(header.total_bytes);
    let mut start = Vec::new();
    header.write(&mut start)?;
    Ok(std::io::Cursor::new(start).chain(reader))
}

fn make_directory(path: &Path) -> Result<(), ArchiveError> {
    std::fs::create_dir_all(path).map_err(|source| ArchiveError::Write { path: path.to_owned(), source })
}

/// An ad-hoc target is named by its URL.
fn directory_name(target: &str) -> String {
    let name = target.replace("://", "_").replace('/', "_");
    if name.starts_with('.') { format!("_{name}") } else { name }
}
