//! The worker on the controller's own machine, reached over its socket with no bridge in between.

mod install;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::net::UnixStream;

use crate::carried::Carried;
use crate::launch::Launch;
use crate::link::Connection;
use crate::{Backend, ByteStream, ConnectError, Dial, Settings};

const BUSY_ATTEMPTS: u32 = 50;
const BUSY_PAUSE: Duration = Duration::from_millis(2);

pub(crate) struct Local {
    settings: Arc<Settings>,
}

#[async_trait]
impl Backend for Local {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        Ok(Box::new(self.reach(&Launch::new(&self.settings, dial)).await?))
    }
}

impl Local {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings }
    }

    /// For a caller that only passes bytes on, and so cannot see the worker's build: replaces an idle one of another.
    pub async fn reach_current(&self, launch: &Launch) -> Result<UnixStream, ConnectError> {
        Connection::open(Box::new(self.reach(launch).await?)).await?.retire_if_outdated().await;
        self.reach(launch).await
    }

    /// Connects to the worker, which is started only if it is not where it was last seen.
    async fn reach(&self, launch: &Launch) -> Result<UnixStream, ConnectError> {
        let note = self.settings.cache_directory.join(format!("workers/{}.address", launch.identity));
        if let Ok(address) = std::fs::read_to_string(&note)
            && let Ok(stream) = connect(&address).await
        {
            return Ok(stream);
        }

        let carried = Carried::native().ok_or_else(|| {
            ConnectError::Refused("workers run only on Linux: use --on to name an SSH or Docker target".into())
        })?;
        let (settings, arguments) = (self.settings.clone(), launch.arguments(carried.hash()));
        let address = tokio::task::spawn_blocking(move || start(&settings, carried, &arguments))
            .await
            .map_err(|error| ConnectError::Unavailable(error.to_string()))??;
        // Only a short cut for the next time, so a full disk is no reason to fail.
        let _ = std::fs::write(note, &address);
        connect(&address)
            .await
            .map_err(|error| ConnectError::Unavailable(format!("cannot reach the worker at {address}: {error}")))
    }
}

/// `address` is a path, or `@` and a name in Linux's abstract namespace.
async fn connect(address: &str) -> io::Result<UnixStream> {
    let path = address.strip_prefix('@').map_or_else(|| address.to_owned(), |name| format!("\0{name}"));
    let stream = UnixStream::connect(PathBuf::from(path)).await?;
    // Once our worker has gone, anybody can take its address.
    if stream.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user is listening there"));
    }
    Ok(stream)
}

/// Starts the worker from the first directory that lets it run, and returns its address.
fn start(settings: &Settings, carried: &Carried, arguments: &[String]) -> Result<String, ConnectError> {
    let mut failures = Vec::new();
    for directory in install::directories(&settings.cache_directory) {
        match install::install(&directory, carried).and_then(|binary| run(&binary, settings, arguments)) {
            Ok(output) if output.status.success() => return Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
            Ok(Output { status, stderr, .. }) => {
                let reason = String::from_utf8_lossy(&stderr);
                return Err(ConnectError::Refused(format!("the worker did not start ({status}): {}", reason.trim())));
            }
            Err(error) => failures.push(format!("{}: {error}", directory.display())),
        }
    }
    Err(ConnectError::Refused(format!("there is nowhere to run the worker from: {}", failures.join("; "))))
}

fn run(binary: &Path, settings: &Settings, arguments: &[String]) -> io::Result<Output> {
    let mut command = Command::new(std::path::absolute(binary)?);
    // It outlives us, and must not keep our directory's file system busy.
    command.arg("start").args(arguments).current_dir("/").stdin(Stdio::null());
    for name in &settings.withheld_variables {
        command.env_remove(name);
    }
    let mut attempts = 1;
    let output = loop {
        match command.output() {
            // A child that another thread forked while we wrote the file holds it open until that child executes.
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy && attempts < BUSY_ATTEMPTS => {
                attempts += 1;
                std::thread::sleep(BUSY_PAUSE);
            }
            output => break output,
        }
    };
    // A copy that cannot run is of no use here; and if a power cut left it short, the next attempt writes it again.
    if !output.as_ref().is_ok_and(|output| output.status.code().is_some()) {
        let _ = std::fs::remove_file(binary);
    }
    output
}
