//! The two ends of a copy, run as processes so that they are streamed, elevated and killed like any other.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

pub fn pack(path: &Path) -> io::Result<()> {
    posel_archive::pack(path, unbuffered(io::stdout())?, |_| {}).map(drop).map_err(io::Error::other)
}

pub fn unpack(path: &Path) -> io::Result<()> {
    let summary = posel_archive::unpack(unbuffered(io::stdin())?, path).map_err(io::Error::other)?;
    writeln!(io::stdout(), "{}", summary.to_json())
}

fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
