//! Writing files safely, on a target or on the operator's machine.
//!
//! A [`Draft`] replaces one file whole or not at all, and keeps its metadata. [`pack`] and [`unpack`] carry a file or
//! a tree through a byte stream for `posel cp`, and write each file through a draft.

mod draft;
mod error;
mod format;
mod pack;
mod summary;
mod unpack;

pub use draft::{Draft, temporary_name};
pub use error::ArchiveError;
pub use format::Header;
pub use pack::{Progress, pack, source_name};
pub use summary::Summary;
pub use unpack::unpack;
