//! The life of a container that Posel makes.
//!
//! ```text
//! absent ──make──▶ created ──start──▶ running ──the worker exits──▶ removed by the engine
//! ```
//!
//! The engine is the only record. Several controllers may drive one container at once, so each looks at its
//! state, takes one step, and looks again.

use std::pin::pin;
use std::time::Duration;

use bollard::Docker;
use bollard::models::ContainerStateStatusEnum as Status;
use bollard::query_parameters::WaitContainerOptions;
use futures::StreamExt;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::engine::{NOT_FOUND, failed, unless};
use super::exec::Exec;
use super::make::{ABANDONED_AFTER, make, remove, sweep};
use super::spec::{SETTINGS_LABEL, STORE_LABEL, Spec, WORKER_PATH, container_name};
use crate::bootstrap::{Process, READY, printable};
use crate::launch::Launch;
use crate::link::Connection;
use crate::{ByteStream, ConnectError, Dial, Settings};

const BRIDGE_TIMEOUT: Duration = Duration::from_secs(30);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
const SETTLE_PAUSE: Duration = Duration::from_millis(50);
/// A bridge fails innocently when it meets a worker that is just leaving.
const BRIDGE_ATTEMPTS: u32 = 3;

pub(super) struct Managed<'a> {
    pub docker: &'a Docker,
    pub settings: &'a Settings,
    pub dial: &'a Dial,
}

struct Found {
    id: String,
    status: Status,
    fingerprint: Option<String>,
}

impl Managed<'_> {
    pub async fn connect(&self) -> Result<Box<dyn ByteStream>, ConnectError> {
        let spec = Spec::new(self.settings, self.dial)?;
        let mut began = Instant::now();
        let mut attempts = 0;
        while began.elapsed() < SETTLE_TIMEOUT {
            let bridged = match self.find().await? {
                Some(Found { status: Status::PAUSED, .. }) => {
                    return Err(ConnectError::Unavailable(format!("the container {} is paused", self.name())));
                }
                Some(Found { status: Status::RUNNING, id, fingerprint }) => {
                    let outdated = self.dial.provision && fingerprint != Some(spec.fingerprint());
                    match self.bridge(&id).await {
                        Ok(stream) if outdated => self.retire(&id, stream).await.map(|()| None)?,
                        bridged => Some(bridged),
                    }
                }
                _ if !self.dial.provision => return Err(ConnectError::Gone("its container no longer exists".into())),
                Some(Found { status: Status::CREATED, .. }) if began.elapsed() < ABANDONED_AFTER => None,
                Some(Found { id, .. }) => remove(self.docker, &id).await.map(|()| None)?,
                None => {
                    let bridged = self.make_and_bridge(&spec).await?;
                    // A pull takes as long as it takes.
                    began = Instant::now();
                    bridged
                }
            };
            match bridged {
                Some(Err(_)) if attempts + 1 < BRIDGE_ATTEMPTS => attempts += 1,
                Some(result) => return result,
                None => {}
            }
            sleep(SETTLE_PAUSE).await;
        }
        Err(ConnectError::Unavailable(format!("the container {} neither starts nor goes away", self.name())))
    }

    pub async fn release(&self) -> Result<(), ConnectError> {
        match self.find().await? {
            Some(found) => remove(self.docker, &found.id).await,
            None => Ok(()),
        }
    }

    fn name(&self) -> String {
        container_name(self.settings, self.dial)
    }

    async fn find(&self) -> Result<Option<Found>, ConnectError> {
        let name = self.name();
        let inspected = unless(NOT_FOUND, self.docker.inspect_container(&name, None).await);
        let Some(container) = inspected.map_err(failed("inspect the container"))? else { return Ok(None) };
        let mut labels = container.config.and_then(|config| config.labels).unwrap_or_default();
        if labels.get(STORE_LABEL) != Some(&self.settings.store_id) {
            return Err(ConnectError::Refused(format!("the container {name} is not Posel's: rename or remove it")));
        }
        Ok(Some(Found {
            id: container.id.unwrap_or(name),
            status: container.state.and_then(|state| state.status).unwrap_or(Status::EMPTY),
            fingerprint: labels.remove(SETTINGS_LABEL),
        }))
    }

    /// The outer error is final, the inner one is worth another try, and `None` means that somebody else made it.
    async fn make_and_bridge(&self, spec: &Spec) -> Result<Option<Bridged>, ConnectError> {
        if self.dial.settings.docker_orphan_reaper {
            sweep(self.docker, &self.settings.store_id).await;
        }
        let Some(made) = make(self.docker, self.settings, self.dial, spec).await? else { return Ok(None) };
        let bridged = self.bridge(&made.id).await;
        if bridged.is_err() {
            let last_words = made.last_words().await;
            if !last_words.is_empty() {
                return Err(ConnectError::Refused(format!(
                    "the worker does not run in this image: {}",
                    printable(&last_words)
                )));
            }
        }
        Ok(Some(bridged))
    }

    async fn bridge(&self, id: &str) -> Bridged {
        let mut command = [WORKER_PATH, "bridge", "--no-start"].map(String::from).to_vec();
        // The build names a worker that is being started, and this bridge starts none.
        command.extend(Launch::new(self.settings, self.dial).arguments("0"));
        let exec = Exec { docker: self.docker, container: id, user: None, environment: Vec::new() };
        let Process { mut stream, stderr } = exec.spawn(command).await?;
        let mut greeting = Vec::new();
        let _ = timeout(BRIDGE_TIMEOUT, (&mut stream).take(READY.len() as u64 + 1).read_to_end(&mut greeting)).await;
        if greeting.trim_ascii_end() == READY.as_bytes() {
            return Ok(stream);
        }
        // The engine reports on stdout that it could not run a program.
        let _ = timeout(SETTLE_PAUSE, stream.take(1024).read_to_end(&mut greeting)).await;
        stderr.push(&greeting);
        Err(ConnectError::Unavailable(stderr.explain("cannot reach the worker in the container")))
    }

    /// Ends a container that was made from other settings. New work must not run under those.
    async fn retire(&self, id: &str, stream: Box<dyn ByteStream>) -> Result<(), ConnectError> {
        if Connection::open(stream).await?.retire().await {
            self.dial.operator.progress("its settings have changed, so its container is made anew");
            let removed = WaitContainerOptions { condition: "removed".into() };
            let _ = timeout(BRIDGE_TIMEOUT, pin!(self.docker.wait_container(id, Some(removed))).next()).await;
            return Ok(());
        }
        Err(ConnectError::Refused(format!(
            "its settings have changed, but its container is still in use under the earlier ones: let its jobs \
             and sessions end, or run `docker rm -f {}`",
            self.name()
        )))
    }
}

type Bridged = Result<Box<dyn ByteStream>, ConnectError>;
