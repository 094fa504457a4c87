//! Runs commands and file operations on a target.
//!
//! ```text
//! controller ── bridge ── daemon ──┬── supervisor ── shell ── ...
//!                                  └── supervisor ── sudo ── supervisor ── shell ── ...
//! ```
//!
//! All of these but the shell and sudo are one binary: see `modes`.

mod calls_back;
mod daemon;
mod execution;
pub mod files;
mod modes;
mod shell;
mod supervisor;
mod system;
mod transfer;
mod wire;

pub use modes::main;
