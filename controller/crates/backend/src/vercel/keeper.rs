//! Makes a sandbox last as long as its worker, which on Vercel it does not do by itself.
//!
//! Only the account's token can extend or stop a sandbox, and that never goes into one. So a process beside the
//! controller renews the lease while the worker runs, and removes the sandbox when the worker exits. It outlives
//! its controller, as a job does. If it dies too, the lease runs out.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, Command};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::TaskTracker;

use super::account::Account;
use super::api::{Address, Api};
use super::failure::Failure;
use super::lease::Lease;
use super::transport::Transport;
use super::worker;

/// A program that uses this back end must run [`serve`] when this is its argument.
pub const ARGUMENT: &str = "--keep-sandboxes";
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A controller holds a sandbox's lock for a moment, to see whether it is free.
const LOCK_CHECKS: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// The stdin of this controller's keeper. Charges go there, a line each, since they hold the token.
static KEEPER: Mutex<Option<ChildStdin>> = Mutex::const_new(None);

/// A sandbox to look after.
#[derive(Serialize, Deserialize)]
pub(super) struct Charge {
    pub account: Account,
    pub address: Address,
    pub lease: Lease,
    /// Locked by whichever keeper on this machine has the sandbox.
    pub lock: PathBuf,
}

impl Charge {
    /// Sees to it that a keeper has this sandbox.
    pub async fn entrust(&self) -> io::Result<()> {
        if self.take_lock()?.is_none() {
            return Ok(());
        }
        let line = serde_json::to_string(self)? + "\n";
        let mut keeper = KEEPER.lock().await;
        if let Some(stdin) = keeper.as_mut()
            && stdin.write_all(line.as_bytes()).await.is_ok()
        {
            return Ok(());
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(ARGUMENT).current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        *keeper = command.spawn()?.stdin.take();
        keeper.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes()).await
    }

    fn take_lock(&self) -> io::Result<Option<File>> {
        self.lock.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::create(&self.lock)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    async fn keep(self) {
        for _ in 0..LOCK_CHECKS {
            if let (Ok(Some(_held)), Ok(transport)) = (self.take_lock(), Transport::new(self.account.clone())) {
                self.watch(&Api(transport)).await;
                let _ = fs::remove_file(&self.lock);
                return;
            }
            sleep(LOCK_PAUSE).await;
        }
    }

    /// Returns when the sandbox has been removed, or there is nothing more that this keeper can do for it.
    async fn watch(&self, api: &Api) {
        let (mut last_answer, mut exited) = (Instant::now(), Vec::new());
        loop {
            match self.round(api, &mut exited).await {
                Ok(Round::Again) => last_answer = Instant::now(),
                Ok(Round::Removed) => return,
                // The token has been refused, and a controller with a new one may take over; or the lease is over.
                Err(failure) if !failure.may_pass() || last_answer.elapsed() > self.lease.ahead => return,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// `exited` holds the workers that were seen to end. Of two that were started at once, one does so at once.
    async fn round(&self, api: &Api, exited: &mut Vec<String>) -> Result<Round, Failure> {
        if let Some(interval) = self.lease.renew(api, &self.address).await?
            && let mut workers = worker::started(api, &self.address).await?.into_iter()
            && let Some(worker) = workers.find(|worker| worker.exit_code.is_none() && !exited.contains(&worker.id))
        {
            let due = Instant::now() + interval;
            match timeout_at(due, api.wait(&self.address, &worker.id)).await {
                Ok(Ok(worker)) if worker.exit_code.is_some() => exited.push(worker.id),
                Ok(_) => sleep_until(due.min(Instant::now() + RETRY_PAUSE)).await,
                Err(_) => {}
            }
            return Ok(Round::Again);
        }
        api.remove(&self.address).await.map(|()| Round::Removed)
    }
}

enum Round {
    Again,
    Removed,
}

/// Looks after the sandboxes that come on stdin, until that has closed and the last of them has ended.
pub fn serve() -> ExitCode {
    // Neither Ctrl-C nor a closed terminal is meant for it.
    let _ = rustix::process::setsid();
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
        return ExitCode::FAILURE;
    };
    runtime.block_on(async {
        let (mut lines, charges) = (BufReader::new(tokio::io::stdin()).lines(), TaskTracker::new());
        while let Ok(Some(line)) = lines.next_line().await {
            if let Ok(charge) = serde_json::from_str::<Charge>(&line) {
                charges.spawn(charge.keep());
            }
        }
        charges.close();
        charges.wait().await;
    });
    ExitCode::SUCCESS
}
