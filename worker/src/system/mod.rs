//! What the worker needs from Linux.

pub mod host;
pub mod own_binary;
pub mod processes;
pub mod raw;
pub mod socket;

use std::io;

/// 128 random bits in hex.
pub fn random_name() -> io::Result<String> {
    let mut bits = [0; 16];
    getrandom::fill(&mut bits).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bits))
}

/// Says what was being done when an error happened.
pub fn failed(action: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}
