//! One piece of work, and all that is known about it.
//!
//! ```text
//! accepted ──> started ──> finished ──> drained
//!     └────────────────────────^
//! ```
//!
//! It is finished when its shell has exited, or it could not start, and drained when nothing of its tree is left.
//! One task drives it (`work`), and any number of followers watch its `Progress`.

mod callbacks;
mod input;
mod process;
mod spool;
mod streams;
mod supervisors;
mod work;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use posel_proto::{Ending, Exit, Offsets, OutputMode};
use tokio::sync::{Notify, watch};

use self::callbacks::Callbacks;
use self::input::Input;
use self::spool::Spool;
pub use self::work::{Runner, file_operation};

/// Longer than any kill takes. A file operation on a dead NFS server never notices that it was cancelled.
const CANCEL_PATIENCE: Duration = Duration::from_secs(20);
/// Too short for anybody to notice that the first output is late.
const LINGER: Duration = Duration::from_millis(30);
const LINGER_BYTES: u64 = 16 << 10;

pub struct Execution {
    /// File operations and job input show nothing but their result.
    pub is_process: bool,
    pub input: Input,
    progress: watch::Sender<Progress>,
    accepted_at: Instant,
    cancelled: AtomicBool,
    kill_requested: Notify,
}

pub struct Progress {
    pub pid: Option<u32>,
    /// Stdout and stderr.
    pub output: [Spool; 2],
    pub input_accepted: u64,
    pub callbacks: Callbacks,
    pub finished: Option<Finished>,
    pub drained_at: Option<Instant>,
    pub survivors: Vec<u32>,
    supervisor: Option<u32>,
    killing: bool,
    /// Kills that ended with something still alive.
    failed_kills: u64,
}

pub struct Finished {
    pub exit: Exit,
    /// Where the shell's own output ends.
    pub printed: [u64; 2],
}

impl Progress {
    pub fn printed(&self) -> [u64; 2] {
        self.output.each_ref().map(Spool::end)
    }

    pub fn is_drained(&self) -> bool {
        self.drained_at.is_some()
    }

    fn finish(&mut self, exit: Exit, began: Instant) {
        let exit = Exit { duration_ms: began.elapsed().as_millis() as u64, ..exit };
        let printed = self.printed();
        self.finished.get_or_insert(Finished { exit, printed });
        self.output.iter_mut().for_each(Spool::stop_waiting);
    }
}

impl Execution {
    /// `output` is the mode of a process, and `None` for other work.
    pub fn new(output: Option<OutputMode>) -> Self {
        let progress = Progress {
            pid: None,
            output: std::array::from_fn(|_| Spool::new(output.unwrap_or_default())),
            input_accepted: 0,
            callbacks: Callbacks::default(),
            finished: None,
            drained_at: None,
            survivors: Vec::new(),
            supervisor: None,
            killing: false,
            failed_kills: 0,
        };
        Self {
            is_process: output.is_some(),
            input: Input::default(),
            progress: watch::Sender::new(progress),
            accepted_at: Instant::now(),
            cancelled: AtomicBool::new(false),
            kill_requested: Notify::new(),
        }
    }

    pub fn progress(&self) -> watch::Ref<'_, Progress> {
        self.progress.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    /// Kills the tree, and returns once it is dead or it is known what survives.
    pub async fn cancel(&self) {
        let failed_kills = self.progress().failed_kills;
        self.cancelled.store(true, Ordering::Relaxed);
        self.kill_requested.notify_one();
        let over = self.until(|progress| progress.is_drained() || progress.failed_kills > failed_kills);
        let _ = tokio::time::timeout(CANCEL_PATIENCE, over).await;
    }

    /// Waits a moment for the result, unless there is a question or much output.
    pub async fn linger(&self) {
        let worth_sending = self.until(|progress| {
            progress.finished.is_some()
                || progress.callbacks.after(0).is_some()
                || progress.printed().iter().any(|bytes| *bytes > LINGER_BYTES)
        });
        let _ = tokio::time::timeout(LINGER, worth_sending).await;
    }

    pub fn consume(&self, offsets: Offsets) {
        self.progress.send_modify(|progress| {
            let [stdout, stderr] = &mut progress.output;
            stdout.consume(offsets.stdout);
            stderr.consume(offsets.stderr);
        });
    }

    /// Whether a process with this `lineage` is in the tree.
    pub fn is_above(&self, lineage: &[u32]) -> bool {
        let progress = self.progress();
        !progress.is_drained() && [progress.supervisor, progress.pid].iter().flatten().any(|pid| lineage.contains(pid))
    }

    async fn until(&self, condition: impl FnMut(&Progress) -> bool) {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.watch().wait_for(condition).await;
    }

    /// Records the result, unless there is one, and that nothing is left running.
    fn conclude(&self, exit: Exit) {
        self.progress.send_modify(|progress| {
            progress.finish(exit, self.accepted_at);
            progress.drained_at.get_or_insert_with(Instant::now);
            progress.survivors.clear();
        });
    }
}

pub fn failure(error: impl Display) -> Exit {
    Exit { ending: Ending::Error.into(), error: error.to_string(), ..Exit::default() }
}

fn cancellation() -> Exit {
    Exit { ending: Ending::Cancelled.into(), ..Exit::default() }
}
