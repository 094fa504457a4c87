//! The pipes or the PTY between the daemon and a process.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use posel_proto::Process;
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, ioctl_fionread};
use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Execution;
use crate::system::raw;

const TERMINAL_SIZE: Winsize = Winsize { ws_row: 30, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
const END_OF_INPUT: u8 = 0x04;
const DEFAULT_PIPE_BYTES: usize = 64 << 10;
/// A pipe grows to this once it has been seen full. The kernel limits what all of a user's pipes may hold.
const BUSY_PIPE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 256 << 10;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
}

pub struct Streams {
    /// Stdin, stdout and stderr as the process gets them.
    pub theirs: [OwnedFd; 3],
    pub stdin: Option<Stdin>,
    pub outputs: Vec<Output>,
}

impl Streams {
    pub fn open(process: &Process) -> io::Result<Self> {
        if process.pty { Self::terminal() } else { Self::pipes(process) }
    }

    fn pipes(process: &Process) -> io::Result<Self> {
        let (their_stdin, stdin) = if process.open_stdin {
            let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC)?;
            (theirs, Some(Stdin::new(ours, false)?))
        } else {
            (File::open("/dev/null")?.into(), None)
        };
        let (stdout, their_stdout) = pipe_with(PipeFlags::CLOEXEC)?;
        let mut outputs = vec![Output::new(stdout, 0)?];
        let their_stderr = if process.merge_stderr {
            their_stdout.try_clone()?
        } else {
            let (stderr, theirs) = pipe_with(PipeFlags::CLOEXEC)?;
            outputs.push(Output::new(stderr, 1)?);
            theirs
        };
        Ok(Self { theirs: [their_stdin, their_stdout, their_stderr], stdin, outputs })
    }

    fn terminal() -> io::Result<Self> {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        unlockpt(&ours)?;
        tcsetwinsize(&ours, TERMINAL_SIZE)?;
        let theirs = open(ptsname(&ours, Vec::new())?, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            theirs: [theirs.try_clone()?, theirs.try_clone()?, theirs],
            stdin: Some(Stdin::new(ours.try_clone()?, true)?),
            outputs: vec![Output::new(ours, 0)?],
        })
    }
}

pub struct Stdin {
    descriptor: AsyncFd<OwnedFd>,
    terminal: bool,
    in_mid_line: bool,
}

impl Stdin {
    fn new(descriptor: OwnedFd, terminal: bool) -> io::Result<Self> {
        Ok(Self { descriptor: raw::register(descriptor, Interest::WRITABLE)?, terminal, in_mid_line: false })
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    pub fn enter(&self) -> &'static [u8] {
        if self.terminal { b"\r" } else { b"\n" }
    }

    pub async fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        loop {
            let mut ready = self.descriptor.writable().await?;
            match rustix::io::write(&self.descriptor, data) {
                // A terminal that has hung up is for ever ready, and never takes anything.
                Err(Errno::AGAIN) if ready.ready().is_write_closed() => return Err(io::ErrorKind::BrokenPipe.into()),
                Err(Errno::AGAIN) => ready.clear_ready(),
                result => {
                    let written = result?;
                    self.in_mid_line = !matches!(data[..written].last(), Some(b'\r' | b'\n' | &END_OF_INPUT));
                    if written == DEFAULT_PIPE_BYTES {
                        let _ = fcntl_setpipe_size(&self.descriptor, BUSY_PIPE_BYTES);
                    }
                    return Ok(written);
                }
            }
        }
    }

    /// Types Ctrl-D on a terminal, where the first one in mid-line only sends that line. A pipe ends when dropped.
    pub async fn end(&mut self) {
        if self.terminal {
            for _ in 0..=usize::from(self.in_mid_line) {
                let _ = self.write(&[END_OF_INPUT]).await;
            }
        }
    }
}

pub struct Output {
    pub descriptor: AsyncFd<OwnedFd>,
    channel: usize,
}

impl Output {
    fn new(descriptor: OwnedFd, channel: usize) -> io::Result<Self> {
        Ok(Self { descriptor: raw::register(descriptor, Interest::READABLE)?, channel })
    }

    /// Spools output until every writer has gone.
    pub async fn pump(&self, execution: &Execution) {
        loop {
            execution.until(|progress| progress.output[self.channel].room() > 0).await;
            let Ok(mut ready) = self.descriptor.readable().await else { return };
            let room = execution.progress().output[self.channel].room();
            match self.transfer(execution, room) {
                _ if room == 0 => {}
                Ok(0) => return,
                Ok(bytes) => {
                    if bytes == DEFAULT_PIPE_BYTES {
                        let _ = fcntl_setpipe_size(&self.descriptor, BUSY_PIPE_BYTES);
                    }
                    // Followers get their turn before the tail can be overwritten.
                    tokio::task::yield_now().await;
                }
                Err(Errno::AGAIN) if !ready.ready().is_read_closed() => ready.clear_ready(),
                Err(_) => return,
            }
        }
    }

    /// Spools what has been written so far, room or not, and without chasing a writer that goes on.
    pub fn flush(&self, execution: &Execution) {
        // A terminal counts only what has reached its line buffer, hence the allowance.
        let mut budget = ioctl_fionread(&self.descriptor).unwrap_or(0) as usize + READ_BYTES;
        while let Ok(bytes @ 1..) = self.transfer(execution, budget) {
            budget -= bytes;
        }
    }

    fn transfer(&self, execution: &Execution, limit: usize) -> Result<usize, Errno> {
        BUFFER.with_borrow_mut(|buffer| {
            let bytes = rustix::io::read(&self.descriptor, &mut buffer[..limit.min(READ_BYTES)])?;
            if bytes > 0 {
                execution.progress.send_modify(|progress| progress.output[self.channel].append(&buffer[..bytes]));
            }
            Ok(bytes)
        })
    }
}
