//! File operations: read, change and search. They block, so run them off the async threads.
//!
//! Nothing here knows a secret. Whatever a result shows of a file is a [`posel_proto::Quote`], which has enough text
//! around each cut for the controller to mask first.

mod change;
mod edit;
mod encoding;
mod error;
mod place;
mod quote;
mod read;
mod search;
mod similar_names;
#[cfg(test)]
mod tests;
mod text;

use std::sync::atomic::{AtomicBool, Ordering};

pub use error::FileError;
pub use place::Place;
use posel_proto::file_operation::Operation;
use posel_proto::file_result::Result as Outcome;
use posel_proto::{FileOperation, FileResult, QuoteLimits};

/// What every part of an operation needs to know.
struct Task<'a> {
    place: &'a Place,
    limits: QuoteLimits,
    cancelled: &'a AtomicBool,
}

impl Task<'_> {
    fn proceed(&self) -> Result<(), FileError> {
        if self.cancelled.load(Ordering::Relaxed) { Err(FileError::Cancelled) } else { Ok(()) }
    }
}

/// Carries out one operation. Setting `cancelled` stops it, unless it has begun to put changes in place.
pub fn run(operation: FileOperation, place: &Place, cancelled: &AtomicBool) -> Result<FileResult, FileError> {
    let task = Task { place, limits: operation.limits.unwrap_or_default(), cancelled };
    let outcome = match operation.operation.ok_or(FileError::UnknownOperation)? {
        Operation::Read(request) => read::read(&request, &task).map(Outcome::Read),
        Operation::Change(request) => change::change(&request, &task).map(Outcome::Changes),
        Operation::Search(request) => search::search(&request, &task).map(Outcome::Search),
    };
    let outcome = match outcome {
        Err(FileError::Refused(refusal)) => Outcome::Refusal(*refusal),
        other => other?,
    };
    Ok(FileResult { result: Some(outcome) })
}
