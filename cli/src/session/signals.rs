//! Ctrl-C, SIGTERM and SIGHUP.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Handle;
use crate::error::{Error, Result, signal_status};
use crate::keyboard;

/// How long a signal waits for a session that is just starting.
pub const START_GRACE: Duration = Duration::from_secs(3);
/// How long SIGTERM and SIGHUP wait for the session to end: nobody may be there to send another.
const EXIT_GRACE: Duration = Duration::from_secs(20);

/// The signals that ask this process to stop. While it exists, and after, they no longer end the process.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Interrupts {
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).map_err(Error::io("listen for signals"));
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: if ignores_hangup() { None } else { Some(listen(SignalKind::hangup())?) },
        })
    }

    pub async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.interrupt.recv() => SignalKind::interrupt(),
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = super::when_present(self.hangup.as_mut().map(Signal::recv)) => SignalKind::hangup(),
        }
    }
}

/// Has signals end the process again, for a command that goes on after its session.
pub fn exit_on_next() -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    tokio::spawn(async move { exit(signal_status(interrupts.next().await.as_raw_value())) });
    Ok(())
}

fn exit(status: u8) {
    keyboard::restore();
    crate::telemetry::finish(status);
    std::process::exit(status.into());
}

/// True under `nohup`, whose purpose a handler would undo.
#[allow(unsafe_code)]
fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Turns signals into cancels, on a task of its own, since the view may be blocked on a full pipe.
pub struct Cancellation {
    first_signal: Arc<OnceLock<i32>>,
    notes: mpsc::UnboundedReceiver<&'static str>,
    _task: AbortOnDropHandle<()>,
}

impl Cancellation {
    pub fn spawn(session: Handle, mut interrupts: Interrupts, mut early: Option<SignalKind>) -> Self {
        let first_signal = Arc::new(OnceLock::new());
        let (tell, notes) = mpsc::unbounded_channel();
        let seen = first_signal.clone();
        let task = tokio::spawn(async move {
            let mut cancels = tokio::task::JoinSet::new();
            let status = loop {
                let signal = match early.take() {
                    Some(signal) => signal,
                    None => interrupts.next().await,
                };
                let is_ctrl_c = signal == SignalKind::interrupt();
                let status = signal_status(*seen.get_or_init(|| signal.as_raw_value()));
                if cancels.len() == 2 {
                    break status;
                }
                let gently = is_ctrl_c && cancels.is_empty();
                cancels.spawn(session.clone().cancel(gently));
                let _ = tell.send(if gently {
                    "Stopping. Press Ctrl-C again to kill whatever still runs."
                } else {
                    "Killing what runs. Press Ctrl-C to leave without waiting."
                });
                if !is_ctrl_c {
                    while tokio::time::timeout(EXIT_GRACE, interrupts.next()).await == Ok(SignalKind::hangup()) {}
                    break status;
                }
            };
            exit(status);
        });
        Self { first_signal, notes, _task: AbortOnDropHandle::new(task) }
    }

    pub fn signal(&self) -> Option<i32> {
        self.first_signal.get().copied()
    }

    /// What to tell the operator after each signal.
    pub async fn next_note(&mut self) -> Option<&'static str> {
        self.notes.recv().await
    }
}
