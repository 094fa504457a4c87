//! End-to-end tests: one binary, with a module per topic.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]
