//! A command on a pseudo-terminal, seen as its user would see it.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::sync::Arc;

use parking_lot::Mutex;
use pty_process::blocking;

use crate::running::Capture;
use crate::wait::{DEADLINE, poll};

const ROWS: u16 = 50;
const COLUMNS: u16 = 160;
/// Line editors ask this, and wait for the answer.
const WHERE_IS_THE_CURSOR: &[u8] = b"\x1b[6n";

/// The command is killed when this is dropped.
pub struct Terminal {
    child: Child,
    keyboard: File,
    parser: Arc<Mutex<vt100::Parser>>,
    capture: Capture,
}

impl Terminal {
    /// Starts a command from `Rig::command` or `Rig::program`, with only the variables that were set on it.
    pub fn start(command: &Command) -> Self {
        let (pty, pts) = blocking::open().unwrap();
        pty.resize(pty_process::Size::new(ROWS, COLUMNS)).unwrap();
        let child = blocking::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .env("TERM", "xterm-256color")
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .spawn(pts)
            .unwrap();
        let handle = || File::from(pty.as_fd().try_clone_to_owned().unwrap());
        let parser = Arc::new(Mutex::new(vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0)));
        let (screen, mut answers) = (parser.clone(), handle());
        let capture = Capture::watching(handle(), move |bytes| {
            let mut screen = screen.lock();
            screen.process(bytes);
            let (row, column) = screen.screen().cursor_position();
            for _ in bytes.windows(WHERE_IS_THE_CURSOR.len()).filter(|window| *window == WHERE_IS_THE_CURSOR) {
                let _ = answers.write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
            }
        });
        Self { child, keyboard: handle(), parser, capture }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Types keys: Enter is `\r`, and Ctrl-C is `\x03`.
    pub fn send(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        self.parser.lock().screen().contents()
    }

    /// Everything that was ever written, escape sequences included.
    pub fn transcript(&self) -> String {
        self.capture.text()
    }

    /// Waits until the screen shows `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(&format!("{text:?}"), |screen| screen.contains(text));
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, shows: impl Fn(&str) -> bool) {
        poll(DEADLINE, || (self.capture.reader.is_finished() || shows(&self.screen())).then_some(()));
        assert!(shows(&self.screen()), "waited in vain for {what} on this screen:\n{}", self.screen());
    }

    /// Waits for the end, and gives the exit status as a shell would.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        let ended = poll(DEADLINE, || self.child.try_wait().unwrap().filter(|_| self.capture.reader.is_finished()));
        let Some(status) = ended else { panic!("it did not end, or left the terminal open:\n{}", self.screen()) };
        crate::output::shell_code(status)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
