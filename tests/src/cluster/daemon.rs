//! A server process that a test stops and starts.

use std::process::Command;

use parking_lot::Mutex;

use crate::wait::poll;
use crate::{DEADLINE, Launch, Output, Running, Signal};

/// It is killed when dropped.
pub struct Daemon {
    command: Mutex<Command>,
    running: Mutex<Option<Running>>,
    /// What its earlier lives wrote to stderr.
    past: Mutex<String>,
}

impl Daemon {
    /// Not started yet.
    pub fn new(command: Command) -> Self {
        Self { command: Mutex::new(command), running: Mutex::default(), past: Mutex::default() }
    }

    /// Changes the command for its next start.
    pub fn adjust(&self, change: impl FnOnce(&mut Command) -> &mut Command) {
        change(&mut self.command.lock());
    }

    /// Starts it unless it is running, and does not wait for it to be ready.
    pub fn launch(&self) {
        if !self.is_running() {
            self.stop(Signal::KILL);
            *self.running.lock() = Some(self.command.lock().start());
        }
    }

    pub fn is_running(&self) -> bool {
        self.running.lock().as_mut().is_some_and(Running::is_running)
    }

    #[track_caller]
    pub fn pid(&self) -> u32 {
        self.running.lock().as_ref().expect("it is running").pid()
    }

    /// The stderr of all its lives.
    pub fn log(&self) -> String {
        self.past.lock().clone() + &self.present_log()
    }

    /// Whether its present life has written `text` to stderr.
    pub fn has_said(&self, text: &str) -> bool {
        self.present_log().contains(text)
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let said = poll(DEADLINE, || {
            let ended = !self.is_running();
            self.has_said(text).then_some(true).or(ended.then_some(false))
        });
        assert!(said == Some(true), "{:?} did not say {text:?}:\n{}", self.command.lock().get_program(), self.log());
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.stop(Signal::KILL);
    }

    /// SIGTERM, and waits for its end.
    #[track_caller]
    pub fn terminate(&self) -> Output {
        self.stop(Signal::TERM).expect("it is running")
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub fn signal(&self, signal: Signal) {
        self.running.lock().iter_mut().for_each(|running| running.signal(signal));
    }

    pub(crate) fn stop(&self, signal: Signal) -> Option<Output> {
        let mut running = self.running.lock().take()?;
        running.signal(signal);
        let output = running.wait();
        self.past.lock().push_str(&output.stderr);
        Some(output)
    }

    fn present_log(&self) -> String {
        self.running.lock().as_ref().map(Running::stderr).unwrap_or_default()
    }
}
