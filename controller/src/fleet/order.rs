use std::time::Duration;

use posel_inventory::Target;
use posel_proto::{FileResult, OutputMode, Process, process::Program, work::Kind};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::ScriptCall;

/// The work of a call, and how it is to be handled.
pub struct Order<'a> {
    pub work: Box<dyn Fn(&Target) -> Kind + Send + Sync + 'a>,
    /// What the work is called in a job listing and a sudo prompt.
    pub description: &'a str,
    pub sudo: bool,
    pub workdir: Option<&'a str>,
    /// Running it twice does no harm, so it needs no record and is never `unknown` after a crash.
    pub repeatable: bool,
    /// Report as soon as it has started, and leave it as a job.
    pub background: bool,
    /// It reads the session's [`Input`](crate::session::Input).
    pub stdin: bool,
    pub delivery: Delivery,
    /// Turns a file operation's result into a masked JSON object. An `error` field fails the target.
    pub present: Option<&'a (dyn Fn(FileResult) -> Value + Send + Sync)>,
    /// Where its processes' tool calls go, if it is a script.
    pub tool_calls: Option<UnboundedSender<ScriptCall>>,
}

/// How output reaches the operator while it is printed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It does not: it is in the reports.
    #[default]
    Collected,
    /// To every client that keeps up.
    Shown,
    /// To the session's owner, with nothing lost.
    Streamed,
    /// As streamed, unmasked, and not stored.
    Exact,
    /// Stdout as exact, and stderr as streamed.
    ExactStdout,
}

impl Delivery {
    pub fn is_lossless(self) -> bool {
        matches!(self, Self::Streamed | Self::Exact | Self::ExactStdout)
    }
}

impl<'a> Order<'a> {
    pub fn new(description: &'a str, work: impl Fn(&Target) -> Kind + Send + Sync + 'a) -> Self {
        Self {
            work: Box::new(work),
            description,
            sudo: false,
            workdir: None,
            repeatable: false,
            background: false,
            stdin: false,
            delivery: Delivery::Collected,
            present: None,
            tool_calls: None,
        }
    }

    /// A process with its two outputs as one, retained.
    pub fn process(program: Program, timeout: Option<Duration>) -> Process {
        Process {
            program: Some(program),
            timeout_ms: timeout.map_or(0, |timeout| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX)),
            output: OutputMode::Retained.into(),
            merge_stderr: true,
            ..Process::default()
        }
    }
}
