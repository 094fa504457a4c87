//! The engine as the vendor of the containers that Posel makes.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bollard::Docker;
use bollard::container::AttachContainerResults;
use bollard::models::{ContainerStateStatusEnum as Status, ContainerSummaryStateEnum as Summary};
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::engine::{CONFLICT, NOT_FOUND, failed, unless};
use super::exec::Exec;
use super::make::{last_words, make};
use super::spec::{Spec, WORKER_PATH};
use crate::bootstrap::{Process, READY, printable};
use crate::launch::Launch;
use crate::lifecycle::{Created, Machine, Plan, STORE_TAG, State, Vendor};
use crate::{ByteStream, ConnectError, Dial, Settings};

const BRIDGE_TIMEOUT: Duration = Duration::from_secs(30);
const COMPLAINT_TIMEOUT: Duration = Duration::from_millis(50);

pub(super) struct Managed<'a> {
    pub docker: &'a Docker,
    pub settings: &'a Settings,
    pub dial: &'a Dial,
    pub spec: Spec,
    pub plan: Plan,
}

pub(super) struct Container {
    pub id: String,
    /// Attached before the start, if we made it: a container that fails at once takes its log with it.
    pub output: Option<AttachContainerResults>,
}

#[async_trait]
impl Vendor for Managed<'_> {
    type Handle = Container;

    const NOUN: &'static str = "container";

    fn plan(&self) -> &Plan {
        &self.plan
    }

    async fn find(&self) -> Result<Option<Machine<Container>>, ConnectError> {
        let inspected = unless(NOT_FOUND, self.docker.inspect_container(&self.plan.name, None).await);
        Ok(inspected.map_err(failed("inspect the container"))?.map(|container| Machine {
            handle: Container { id: container.id.unwrap_or_default(), output: None },
            state: match container.state.and_then(|state| state.status) {
                Some(Status::CREATED) => State::Starting,
                Some(Status::RUNNING) => State::Running,
                Some(Status::PAUSED) => State::Paused,
                _ => State::Ended,
            },
            tags: container.config.and_then(|config| config.labels).into_iter().flatten().collect(),
            // Only a sweep asks, and that lists.
            created: SystemTime::now(),
        }))
    }

    async fn list(&self) -> Result<Vec<Machine<Container>>, ConnectError> {
        let filters = [("label".into(), vec![format!("{STORE_TAG}={}", self.plan.store)])];
        let options = ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
        let containers = self.docker.list_containers(Some(options)).await.map_err(failed("list containers"))?;
        let machines = containers.into_iter().map(|container| Machine {
            handle: Container { id: container.id.unwrap_or_default(), output: None },
            state: match container.state {
                Some(Summary::CREATED) => State::Starting,
                Some(Summary::EXITED | Summary::DEAD | Summary::REMOVING) => State::Ended,
                _ => State::Running,
            },
            tags: container.labels.into_iter().flatten().collect(),
            created: SystemTime::UNIX_EPOCH + Duration::from_secs(container.created.unwrap_or(0).unsigned_abs()),
        });
        Ok(machines.collect())
    }

    async fn create(&self) -> Result<Created<Container>, ConnectError> {
        Ok(make(self).await?.map_or(Created::Taken, |handle| {
            let tags = self.plan.tags.clone();
            Created::Made(Machine { handle, state: State::Running, tags, created: SystemTime::now() })
        }))
    }

    async fn bridge(&self, machine: &mut Machine<Container>) -> Result<Box<dyn ByteStream>, ConnectError> {
        let error = match self.run_bridge(&machine.handle.id).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        let Some(output) = machine.handle.output.take() else { return Err(error) };
        Err(match printable(&last_words(output).await).as_str() {
            "" => ConnectError::Unavailable(error.to_string()),
            words => ConnectError::Refused(format!("the worker does not run in this image: {words}")),
        })
    }

    async fn remove(&self, machine: Machine<Container>) -> Result<(), ConnectError> {
        remove(self.docker, &machine.handle.id).await
    }

    fn sweeps(&self) -> bool {
        self.dial.settings.docker_orphan_reaper
    }
}

impl Managed<'_> {
    async fn run_bridge(&self, id: &str) -> Result<Box<dyn ByteStream>, ConnectError> {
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
        let _ = timeout(COMPLAINT_TIMEOUT, stream.take(1024).read_to_end(&mut greeting)).await;
        stderr.push(&greeting);
        Err(ConnectError::Unavailable(stderr.explain("cannot reach the worker in the container")))
    }
}

/// Takes an id, never a name, which might by now be another container's.
pub(super) async fn remove(docker: &Docker, id: &str) -> Result<(), ConnectError> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    let removed = unless(NOT_FOUND, docker.remove_container(id, Some(options)).await);
    unless(CONFLICT, removed).map(drop).map_err(failed("remove the container"))
}
