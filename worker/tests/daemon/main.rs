//! Drives the real worker binary over gRPC, through its bridge.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail the test that calls them")]

mod at_most_once;
mod gate;
mod harness;
mod life_cycle;
mod streams;
mod sudo;
