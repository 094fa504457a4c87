//! `start` and `bridge`: find the daemon, or start it. They run without a runtime.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use super::Options;
use super::address::Addresses;
use crate::modes;
use crate::system::{failed, own_binary, raw, socket};

const READY: &[u8] = b"POSEL-WORKER-READY\n";
/// How long `--no-start` waits for the daemon that somebody else is starting.
const START_PATIENCE: Duration = Duration::from_secs(10);
const COPY_BYTES: usize = 256 << 10;

/// Prints the daemon's address.
pub fn start(options: &Options) -> io::Result<()> {
    writeln!(io::stdout(), "{}", reach(options)?.0)
}

/// Joins stdin and stdout to the daemon, until the daemon's side ends.
pub fn bridge(options: &Options) -> io::Result<()> {
    let (_, daemon) = reach(options)?;
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    stdout.write_all(READY)?;
    let upstream = daemon.try_clone()?;
    thread::Builder::new().spawn(move || {
        let _ = skip_newlines(&stdin, &upstream).and_then(|()| copy(&stdin, &upstream));
        let _ = upstream.shutdown(Shutdown::Both);
    })?;
    // Either end hanging up is the ordinary way for a link to end.
    let _ = copy(&daemon, stdout);
    Ok(())
}

/// A controller sends newlines ahead of HTTP/2, in case a shell's start-up file waits for input.
fn skip_newlines(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut byte = *b"\n";
    while byte == *b"\n" {
        from.read_exact(&mut byte)?;
    }
    to.write_all(&byte)
}

/// Not `io::copy`: its `splice` holds a pipe's lock while it waits for a socket, which stalls the pipe's reader.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; COPY_BYTES];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            bytes => to.write_all(&buffer[..bytes])?,
        }
    }
}

pub(super) fn reach(options: &Options) -> io::Result<(String, UnixStream)> {
    let addresses = Addresses::of(&options.identity);
    let began = Instant::now();
    loop {
        if let Some(found) = addresses.find() {
            return Ok(found);
        }
        if options.may_start {
            let address = spawn_daemon(options)?;
            if let Some(daemon) = socket::connect_to_own(&address) {
                return Ok((address, daemon));
            }
        }
        if began.elapsed() > START_PATIENCE {
            return Err(io::Error::other("the worker is not running"));
        }
        thread::sleep(Duration::from_millis(if options.may_start { 500 } else { 5 }));
    }
}

/// Returns the address that the new daemon listens on or, if another won the race, that one's.
fn spawn_daemon(options: &Options) -> io::Result<String> {
    let mut command = own_binary::command(modes::DETACHED);
    command.args(["--identity", &options.identity, "--build", &options.build]);
    command.arg("--idle").arg(options.idle.as_secs().to_string()).args(options.lease.then_some("--lease"));
    raw::detach(command.stdin(Stdio::null())).map_err(failed("read /proc, which the worker needs"))?;
    // The daemon closes both streams once it listens.
    let output = command.output().map_err(failed("start the worker"))?;
    match String::from_utf8_lossy(&output.stdout).trim() {
        "" => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Err(io::Error::other(format!(
                "the worker did not start: {}",
                complaint.trim_start_matches("posel: ").trim()
            )))
        }
        address => Ok(address.to_owned()),
    }
}
