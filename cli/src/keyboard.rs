//! The controlling terminal's input: who may read it, and putting its modes back.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;

use parking_lot::{Mutex, MutexGuard};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

/// Held by whoever reads the terminal, so that a password never goes to a command's stdin.
static TURN: Mutex<()> = Mutex::new(());
/// The modes before each change that is in force, oldest first.
static SAVED_MODES: Mutex<Vec<(File, Termios)>> = Mutex::new(Vec::new());

/// Whether a question would reach a person.
pub fn is_attended() -> bool {
    (io::stdin().is_terminal() || io::stderr().is_terminal() || io::stdout().is_terminal())
        && open().is_ok_and(is_foreground)
}

/// A background process that reads its terminal is stopped.
pub fn is_foreground(terminal: impl AsFd) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|group| group == rustix::process::getpgrp())
}

pub fn take_turn() -> MutexGuard<'static, ()> {
    TURN.lock()
}

/// Puts the terminal's modes back. Call it before any exit that skips destructors.
pub fn restore() {
    while undo_last_change() {}
}

fn undo_last_change() -> bool {
    let Some((terminal, modes)) = SAVED_MODES.lock().pop() else { return false };
    // It fails only if the terminal is gone.
    let _ = termios::tcsetattr(terminal, OptionalActions::Now, &modes);
    true
}

/// The terminal's modes, which are kept so that a change can be undone.
fn save_modes(terminal: &File) -> io::Result<Termios> {
    let modes = termios::tcgetattr(terminal)?;
    SAVED_MODES.lock().push((terminal.try_clone()?, modes.clone()));
    Ok(modes)
}

/// While it is held, what is typed waits unseen, and cannot upset the live lines.
pub struct Unechoed(());

impl Unechoed {
    pub fn begin() -> io::Result<Self> {
        let terminal = open()?;
        let mut modes = save_modes(&terminal)?;
        modes.local_modes -= LocalModes::ECHO;
        termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
        Ok(Self(()))
    }
}

impl Drop for Unechoed {
    fn drop(&mut self) {
        undo_last_change();
    }
}

fn open() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/tty")
}

/// The terminal, giving each key as it is pressed: no echo, no line editing and no signals.
pub struct Keyboard {
    terminal: File,
    _turn: MutexGuard<'static, ()>,
}

impl Keyboard {
    /// What was typed before is dropped, so that it cannot answer a question that nobody has read.
    pub fn take() -> io::Result<Self> {
        let keyboard = Self { _turn: take_turn(), terminal: open()? };
        let mut modes = save_modes(&keyboard.terminal)?;
        modes.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG | LocalModes::IEXTEN;
        modes.input_modes -= InputModes::ICRNL;
        // A read gives up after a tenth of a second. macOS cannot poll /dev/tty.
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = 1;
        termios::tcsetattr(&keyboard.terminal, OptionalActions::Flush, &modes)?;
        Ok(keyboard)
    }

    /// The bytes of the next keys, or none after a short wait.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut keys = vec![0; 1024];
        let count = match self.terminal.read(&mut keys) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            // A terminal that has hung up reads as empty too, but has no modes.
            Ok(0) => termios::tcgetattr(&self.terminal).map(|_| 0)?,
            count => count?,
        };
        keys.truncate(count);
        Ok(keys)
    }

    pub fn echo(&mut self, keys: &str) -> io::Result<()> {
        self.terminal.write_all(keys.as_bytes())
    }

    /// Writes painted text, in colour if that is wanted.
    pub fn show(&mut self, text: &str) -> io::Result<()> {
        anstream::AutoStream::auto(&mut self.terminal).write_all(text.as_bytes())
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        undo_last_change();
    }
}
