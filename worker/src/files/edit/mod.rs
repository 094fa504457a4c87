//! Edits of text in memory. Differences in whitespace are forgiven; any other doubt about the place is a refusal.
//!
//! Both kinds of edit end as a [`rewrite::Rewrite`] of some lines, which leaves every line that the edit does not
//! change exactly as the file has it.

mod hunks;
mod indent;
mod lines;
mod mismatch;
mod replace;
mod rewrite;
mod v4a;

pub(super) use hunks::apply_hunks;
pub(super) use lines::Lines;
pub(super) use mismatch::Mismatch;
pub(super) use replace::replace;
pub use v4a::PatchSyntaxError;
pub(super) use v4a::{FilePatch, parse_patch};

pub(super) struct Edited {
    pub text: Vec<u8>,
    pub replacements: u64,
    /// Some of the old text matched only with its whitespace disregarded.
    pub forgave_whitespace: bool,
}
