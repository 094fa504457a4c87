//! Reading standard input without holding up a prompt, or the exit.

use std::io::{self, IsTerminal, Read};

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::Errno;
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::keyboard;

const CHUNK_BYTES: usize = 256 << 10;
/// Half of what a request may hold.
const MAX_ARGUMENT_MIB: usize = 64;

/// Input in pieces. It is read only as fast as it is taken, and ends after an error.
pub type Chunks = mpsc::Receiver<io::Result<Bytes>>;

/// The argument itself or, for `-`, all of standard input.
pub fn or_argument(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let (mut bytes, limit) = (Vec::new(), MAX_ARGUMENT_MIB << 20);
    let read = io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::Usage(format!("cannot read stdin: {error}")))? > limit {
        return Err(Error::Usage(format!("stdin is larger than the limit of {MAX_ARGUMENT_MIB} MiB")));
    }
    let text = str::from_utf8(&bytes).map_err(|error| Error::Usage(format!("stdin is not UTF-8 text: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// False for /dev/null, and for a terminal that belongs to another job.
pub fn may_have_input() -> bool {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return keyboard::is_foreground(stdin);
    }
    let is_null = rustix::fs::fstat(stdin).is_ok_and(|input| {
        FileType::from_raw_mode(input.st_mode) == FileType::CharacterDevice
            && rustix::fs::stat("/dev/null").is_ok_and(|null| null.st_rdev == input.st_rdev)
    });
    !is_null
}

/// Reads on a thread that nothing waits for, since input may never end.
pub fn chunks() -> Chunks {
    let (sender, receiver) = mpsc::channel(2);
    std::thread::spawn(move || {
        let is_terminal = io::stdin().is_terminal();
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = match read(&mut buffer, is_terminal) {
                Ok(0) => return,
                Ok(count) => Ok(Bytes::copy_from_slice(&buffer[..count])),
                Err(Errno::AGAIN | Errno::INTR) => continue,
                Err(error) => Err(error.into()),
            };
            let failed = chunk.is_err();
            if sender.blocking_send(chunk).is_err() || failed {
                return;
            }
        }
    });
    receiver
}

fn read(buffer: &mut [u8], is_terminal: bool) -> rustix::io::Result<usize> {
    let stdin = io::stdin();
    let is_ready = |timeout| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout).map(|ready| ready > 0);
    is_ready(None)?;
    let _turn = is_terminal.then(keyboard::take_turn);
    // A prompt may have had the turn, and taken the keys.
    if is_terminal && !is_ready(Some(&Timespec::default()))? {
        return Err(Errno::AGAIN);
    }
    rustix::io::read(&stdin, buffer)
}
