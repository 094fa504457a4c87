//! What a finished command left, and assertions that show all of it when they fail.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use serde_json::Value;

const LONGEST_SHOWN: usize = 6000;

pub struct Output {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
    pub elapsed: Duration,
}

impl Output {
    pub fn code(&self) -> i32 {
        shell_code(self.status)
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code() == code, "expected exit status {code}\n{self}");
        self
    }

    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    /// Asserts that neither stream holds `text`.
    #[track_caller]
    pub fn hides(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} was shown\n{self}");
        self
    }

    /// Stdout, as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = serde_json::from_str(&self.stdout) else { panic!("stdout is not JSON\n{self}") };
        value
    }

    /// Stdout, as a JSON value a line.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    /// The events of this `type`, from `run --json`.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.lines().into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// The `end` event, which must be the last.
    #[track_caller]
    pub fn end(&self) -> Value {
        let Some(end) = self.lines().pop().filter(|last| last["type"] == "end") else { panic!("no end event\n{self}") };
        end
    }

    /// The id in the `start` event.
    #[track_caller]
    pub fn session(&self) -> String {
        let Some(id) = session_in(&self.stdout) else { panic!("no start event\n{self}") };
        id
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, elapsed, stdout, stderr, .. } = self;
        write!(f, "{}: {status} after {elapsed:.1?}\n{}", excerpt(command), streams(stdout, stderr))
    }
}

/// 128 plus the signal, if one ended the command.
pub(crate) fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}

pub(crate) fn streams(stdout: &str, stderr: &str) -> String {
    format!("--- stdout\n{}\n--- stderr\n{}", excerpt(stdout), excerpt(stderr))
}

fn excerpt(text: &str) -> String {
    if text.len() <= LONGEST_SHOWN {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(LONGEST_SHOWN / 2), text.floor_char_boundary(text.len() - LONGEST_SHOWN / 2));
    format!("{}\n[... {} bytes ...]\n{}", &text[..head], tail - head, &text[tail..])
}

pub(crate) fn session_in(stdout: &str) -> Option<String> {
    Some(serde_json::from_str::<Value>(stdout.lines().next()?).ok()?["session"].as_str()?.to_owned())
}

#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    match text.lines().map(serde_json::from_str).collect() {
        Ok(lines) => lines,
        Err(error) => panic!("not JSON lines ({error}):\n{}", excerpt(text)),
    }
}

/// Asserts that a string, or a JSON value's text, holds `part`.
#[track_caller]
pub fn assert_contains(whole: impl fmt::Display, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "expected {part:?} in:\n{}", excerpt(&whole));
}
