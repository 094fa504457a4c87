//! How a call ended on a target, in words and as an exit status.

use anstyle::Style;
use posel_proto::{Outcome, TargetResult};

use super::style::{BAD, DIM, GOOD, WARNING};
use crate::error::{FAILURE, SUCCESS, signal_status};

const TIMED_OUT: u8 = 124;
const NO_ANSWER: u8 = 255;

/// The API's name for a value, as users see it: `OUTCOME_TIMED_OUT` is `timed_out`.
pub fn word(api_name: &str, prefix: &str) -> String {
    api_name.trim_start_matches(prefix).to_lowercase()
}

pub fn name(outcome: Outcome) -> String {
    word(outcome.as_str_name(), "OUTCOME_")
}

pub fn style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Ok => GOOD,
        Outcome::Skipped => DIM,
        Outcome::Cancelled => WARNING,
        _ => BAD,
    }
}

/// `ok`, `failed, exit 3`, `timed out`.
pub fn describe(result: &TargetResult) -> String {
    let name = name(result.outcome()).replace('_', " ");
    match (result.outcome(), result.exit_code) {
        (Outcome::Failed, Some(code)) if code != 0 => format!("{name}, exit {code}"),
        _ => name,
    }
}

/// The exit status of `exec` on one target.
pub fn exit_status(result: &TargetResult) -> u8 {
    let own = result.exit_code.and_then(|code| u8::try_from(code).ok()).or(result.signal.map(signal_status));
    match result.outcome() {
        Outcome::Ok => SUCCESS,
        Outcome::TimedOut => TIMED_OUT,
        Outcome::Unreachable | Outcome::Unknown | Outcome::Unspecified => NO_ANSWER,
        // A command that exited 0 still fails if its check does.
        Outcome::Failed | Outcome::Cancelled | Outcome::Skipped => own.filter(|&own| own != SUCCESS).unwrap_or(FAILURE),
    }
}

pub fn warn_of_note(result: &TargetResult) {
    if !result.note.is_empty() {
        super::screen::warning(&format!("{}: {}", result.target, result.note));
    }
}
