//! Gets a worker running on a machine that offers nothing but a way to run `sh`.
//!
//! One command does it all, and reports its steps on stdout, among whatever the account's start-up files print:
//!
//! ```text
//! cached:         starting → READY
//! first contact:  missing SYSTEM MACHINE → (installer) → send FORMAT → (worker) → starting → READY
//! ```
//!
//! `send` comes again for each directory that the worker did not fit in.

mod script;
mod stderr;

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

pub(crate) use self::stderr::{Stderr, printable};
use crate::carried::Carried;
use crate::launch::Launch;
use crate::{ByteStream, ConnectError, Operator};

const STEP_PREFIX: &str = "POSEL-STEP ";
pub(crate) const READY: &str = "POSEL-WORKER-READY";
const MAX_LINE_BYTES: u64 = 4096;
const STEP_TIMEOUT: Duration = Duration::from_secs(60);
/// Covers a few megabytes on a very slow link.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
/// How often a silent login shell is sent a newline, in case a start-up file is waiting for one.
const NUDGE_INTERVAL: Duration = Duration::from_millis(300);

/// Installations take turns, so that hosts which share a home mostly find the worker there when theirs comes.
static TURNS: Semaphore = Semaphore::const_new(8);
/// Slow hosts must not hold up the others for long.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(3);

#[async_trait]
pub(crate) trait Shell: Send + Sync {
    /// Starts `sh -c SCRIPT`. The script holds no single quote, backslash, exclamation mark or newline.
    async fn run(&self, script: &str) -> Result<Process, ConnectError>;
}

pub(crate) struct Process {
    /// Its stdin and stdout.
    pub stream: Box<dyn ByteStream>,
    pub stderr: Stderr,
}

/// Connects to the worker that `launch` names, after installing and starting it if need be.
pub(crate) async fn connect(
    shell: &dyn Shell,
    launch: &Launch,
    operator: &dyn Operator,
) -> Result<Box<dyn ByteStream>, ConnectError> {
    let mut use_cache = true;
    loop {
        let mut dialogue = Dialogue::new(shell.run(&script::locate(launch, use_cache)).await?);
        match dialogue.follow(launch, operator).await {
            Ok(()) => return Ok(Box::new(dialogue.stream)),
            // The cached worker may be damaged, or on a file system that no longer runs programs.
            Err(ConnectError::Refused(_)) if use_cache && dialogue.stage == Stage::StartingCached => use_cache = false,
            Err(error) => return Err(error),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    LoggingIn,
    StartingCached,
    Installing,
    StartingInstalled,
}

enum Step {
    Missing { system: String, machine: String },
    Send { gzip: bool },
    Starting,
    Ready,
}

impl Step {
    fn parse(line: &str) -> Option<Self> {
        if line == READY {
            return Some(Self::Ready);
        }
        match *line.strip_prefix(STEP_PREFIX)?.split(' ').collect::<Vec<_>>() {
            ["missing", system, ref machine @ ..] => {
                Some(Self::Missing { system: printable(system), machine: printable(&machine.join(" ")) })
            }
            ["send", format] => Some(Self::Send { gzip: format == "gzip" }),
            ["starting"] => Some(Self::Starting),
            _ => None,
        }
    }
}

struct Dialogue {
    stream: BufReader<Box<dyn ByteStream>>,
    stderr: Stderr,
    stage: Stage,
}

impl Dialogue {
    fn new(process: Process) -> Self {
        Self { stream: BufReader::new(process.stream), stderr: process.stderr, stage: Stage::LoggingIn }
    }

    async fn follow(&mut self, launch: &Launch, operator: &dyn Operator) -> Result<(), ConnectError> {
        let mut step = self.next_step(STEP_TIMEOUT).await?;
        if let Step::Missing { system, machine } = step {
            step = self.install(launch, worker_for(&system, &machine)?, operator).await?;
            self.stage = Stage::StartingInstalled;
        } else {
            self.stage = Stage::StartingCached;
        }
        match (step, self.next_step(STEP_TIMEOUT).await?) {
            (Step::Starting, Step::Ready) => Ok(()),
            _ => Err(ConnectError::Refused(self.stderr.explain("the target's shell answered out of turn"))),
        }
    }

    /// Returns the step that follows the installation.
    async fn install(
        &mut self,
        launch: &Launch,
        worker: &Carried,
        operator: &dyn Operator,
    ) -> Result<Step, ConnectError> {
        self.stage = Stage::Installing;
        let _turn = timeout(MAX_WAIT_FOR_TURN, TURNS.acquire()).await;
        self.send(script::install(launch, worker)?.as_bytes()).await?;
        let mut step = self.next_step(STEP_TIMEOUT).await?;
        while let Step::Send { gzip } = step {
            operator.progress("uploading the worker");
            self.send(if gzip { worker.gzip() } else { worker.binary()? }).await?;
            step = self.next_step(UPLOAD_TIMEOUT).await?;
        }
        Ok(step)
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), ConnectError> {
        let sent = timeout(UPLOAD_TIMEOUT, async {
            self.stream.write_all(bytes).await?;
            self.stream.flush().await
        });
        sent.await.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| self.broken(&error))
    }

    async fn next_step(&mut self, patience: Duration) -> Result<Step, ConnectError> {
        let deadline = Instant::now() + patience;
        let mut line = Vec::new();
        while Instant::now() < deadline {
            let wake = if self.stage == Stage::LoggingIn { Instant::now() + NUDGE_INTERVAL } else { deadline };
            match timeout_at(wake, (&mut self.stream).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)).await {
                Ok(Ok(0)) => return Err(ConnectError::Refused(self.stderr.explain(self.failure()))),
                Ok(Ok(_)) => {
                    if let Some(step) = Step::parse(String::from_utf8_lossy(&line).trim_end()) {
                        return Ok(step);
                    }
                    // Restricted shells and forced commands give their reasons on stdout.
                    self.stderr.push(&line);
                    line.clear();
                }
                Ok(Err(error)) => return Err(self.broken(&error)),
                // The script and the worker both skip the newlines that nothing else has read.
                Err(_) if self.stage == Stage::LoggingIn => self.send(b"\n").await?,
                Err(_) => {}
            }
        }
        let failure = format!("{} within {} s", self.failure(), patience.as_secs());
        Err(ConnectError::Unavailable(self.stderr.explain(&failure)))
    }

    fn failure(&self) -> &'static str {
        match self.stage {
            Stage::LoggingIn => "the account did not run `sh`",
            Stage::Installing => "the worker was not installed",
            Stage::StartingCached | Stage::StartingInstalled => "the worker did not start",
        }
    }

    fn broken(&self, error: &io::Error) -> ConnectError {
        ConnectError::Unavailable(self.stderr.explain(&format!("{} ({error})", self.failure())))
    }
}

fn worker_for(system: &str, machine: &str) -> Result<&'static Carried, ConnectError> {
    if system != "Linux" {
        return Err(ConnectError::Refused(format!("the worker runs only on Linux, and this is {system} on {machine}")));
    }
    Carried::for_architecture(machine)
}
