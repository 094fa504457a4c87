//! Stdout and stderr, and the live lines that stay below them on a terminal.

use std::io::{self, IsTerminal};
use std::os::fd::BorrowedFd;
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::style::{BAD, DIM, WARNING, paint};
use super::text;
use crate::error::{Error, Result};

/// A clean line and its style. One that is wider than the terminal is cut, and loses any paint of its own.
pub type LiveLine = (Style, String);

pub static STDOUT: LazyLock<Output> = LazyLock::new(|| Output {
    descriptor: rustix::stdio::stdout(),
    is_terminal: io::stdout().is_terminal(),
    colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
});

pub static STDERR: LazyLock<Output> = LazyLock::new(|| Output {
    descriptor: rustix::stdio::stderr(),
    is_terminal: io::stderr().is_terminal(),
    colour: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
});

static CURSOR: Mutex<Cursor> = Mutex::new(Cursor { live_lines: 0, mid_line: false });

struct Cursor {
    /// How many lines above it are live ones.
    live_lines: usize,
    mid_line: bool,
}

impl Cursor {
    fn erase_live_lines(&mut self) -> String {
        match std::mem::take(&mut self.live_lines) {
            0 => String::new(),
            lines => format!("\r\x1b[{lines}A\x1b[J"),
        }
    }
}

pub struct Output {
    descriptor: BorrowedFd<'static>,
    pub is_terminal: bool,
    pub colour: bool,
}

impl Output {
    /// Writes bytes as they are, and waits while the reader is slow.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if let Some(&last) = bytes.last().filter(|_| self.is_terminal) {
            let mut cursor = CURSOR.lock();
            STDERR.write_all(cursor.erase_live_lines().as_bytes())?;
            cursor.mid_line = last != b'\n';
        }
        self.write_all(bytes)
    }

    /// Writes painted text on lines of its own.
    pub fn line(&self, painted: &str) -> Result<()> {
        let start = if self.is_terminal && CURSOR.lock().mid_line { "\n" } else { "" };
        self.write(format!("{start}{}\n", self.keep_paint_if_wanted(painted)).as_bytes())
    }

    /// The width of the terminal, if it is one.
    pub fn columns(&self) -> Option<usize> {
        self.is_terminal.then(|| self.size().0)
    }

    /// Its columns and rows.
    pub fn size(&self) -> (usize, usize) {
        match rustix::termios::tcgetwinsize(self.descriptor) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col.into(), size.ws_row.into()),
            _ => (80, 24),
        }
    }

    fn keep_paint_if_wanted(&self, painted: &str) -> String {
        if self.colour { painted.to_owned() } else { anstream::adapter::strip_str(painted).to_string() }
    }

    fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(self.descriptor, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::INTR) => {}
                // Whoever shares the pipe may have made it non-blocking. The next write reports any error.
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&self.descriptor, PollFlags::OUT)], None)),
                Err(Errno::PIPE) => return Err(Error::OutputClosed),
                Err(error) => return Err(Error::Io { action: "write the output", source: error.into() }),
            }
        }
        Ok(())
    }
}

/// Tells the operator something, already painted. Work goes on even if nobody can be told.
pub fn note(painted: &str) {
    let _ = STDERR.line(painted);
}

pub fn progress(message: &str) {
    note(&paint(DIM, text::clean(message.trim_end())));
}

pub fn warning(message: &str) {
    if posel_telemetry::logs_are_json() {
        return tracing::warn!("{message}");
    }
    note(&format!("{} {}", paint(WARNING, "posel:"), text::visible(message.trim_end())));
}

pub fn error(message: &str) {
    if posel_telemetry::logs_are_json() {
        return tracing::error!("{message}");
    }
    note(&format!("{} {}", paint(BAD.bold(), "posel:"), text::clean(message.trim_end())));
}

/// Leaves the terminal's cursor at the start of an empty line, with nothing live above it.
pub fn settle() {
    let mut cursor = CURSOR.lock();
    let mut codes = cursor.erase_live_lines();
    if std::mem::take(&mut cursor.mid_line) {
        codes.push('\n');
    }
    let terminal = if STDERR.is_terminal { &STDERR } else { &STDOUT };
    let _ = terminal.write_all(codes.as_bytes());
}

/// Live lines need a terminal that can move its cursor, and that no other program is writing to.
pub fn has_live_lines() -> bool {
    let feeds_a_program = rustix::fs::fstat(STDOUT.descriptor)
        .is_ok_and(|stdout| rustix::fs::FileType::from_raw_mode(stdout.st_mode) == rustix::fs::FileType::Fifo);
    STDERR.is_terminal
        && !feeds_a_program
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        && crate::keyboard::is_foreground(STDERR.descriptor)
}

/// Replaces the live lines. They wait while a line of output is unfinished.
pub fn draw_live(lines: &[LiveLine]) {
    let mut cursor = CURSOR.lock();
    if cursor.mid_line {
        return;
    }
    let (columns, rows) = STDERR.size();
    let mut frame = cursor.erase_live_lines();
    // The cursor cannot go back to a line that has scrolled away, or count one that has wrapped.
    for (style, line) in lines.iter().take(rows - 1) {
        let bare = anstream::adapter::strip_str(line).to_string();
        let cut = text::clip(&bare, columns - 1);
        frame += &STDERR.keep_paint_if_wanted(&paint(*style, if cut == bare { line } else { &cut }));
        frame.push('\n');
        cursor.live_lines += 1;
    }
    let _ = STDERR.write_all(frame.as_bytes());
}

/// A spinner and the time so far.
pub fn spinner(since: std::time::Instant) -> String {
    const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
    let elapsed = since.elapsed();
    format!("{} {} s", FRAMES[elapsed.subsec_millis() as usize / 100], elapsed.as_secs())
}
