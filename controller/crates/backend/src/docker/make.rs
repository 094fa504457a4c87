//! Making a container, and removing ours.

use std::io;
use std::time::{Duration, SystemTime};

use bollard::Docker;
use bollard::container::AttachContainerResults;
use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
    UploadToContainerOptions,
};
use futures::StreamExt;
use tar::EntryType;

use super::engine::{CONFLICT, NOT_FOUND, failed, unless};
use super::image;
use super::spec::{STORE_LABEL, Spec, WORKER_PATH, WORKSPACE, container_name};
use crate::carried::Carried;
use crate::{ConnectError, Dial, Settings};

/// A container that has not started after this long was left by a controller that died while making it.
pub(super) const ABANDONED_AFTER: Duration = Duration::from_secs(20);
const LAST_WORDS_TIMEOUT: Duration = Duration::from_secs(2);
const LAST_WORDS_FRAMES: usize = 16;

/// A container that has just been started.
pub(super) struct Made {
    pub id: String,
    /// Attached before the start: a container that fails at once takes its log with it.
    output: AttachContainerResults,
}

impl Made {
    /// What the main process printed, once it has ended.
    pub async fn last_words(self) -> String {
        let frames = self.output.output.take(LAST_WORDS_FRAMES).take_until(tokio::time::sleep(LAST_WORDS_TIMEOUT));
        frames.map(|frame| frame.map(|frame| frame.to_string()).unwrap_or_default()).collect().await
    }
}

/// Makes and starts the target's container. Returns `None` if somebody else was first.
pub(super) async fn make(
    docker: &Docker,
    settings: &Settings,
    dial: &Dial,
    spec: &Spec,
) -> Result<Option<Made>, ConnectError> {
    let (image, engine) = tokio::join!(image::obtain(docker, &spec.image, &*dial.operator), docker.info());
    let (image, engine) = (image?, engine.map_err(failed("ask the Docker engine what it supports"))?);
    let carried = Carried::for_architecture(image.architecture.as_deref().unwrap_or(std::env::consts::ARCH))?;

    let user = spec.user.clone().or(image.config.and_then(|config| config.user)).unwrap_or_default();
    let is_root = matches!(user.split(':').next(), Some("" | "0" | "root"));
    let files = archive(carried.binary()?, !is_root && spec.owns_workspace())
        .map_err(|error| ConnectError::Refused(format!("cannot pack the worker: {error}")))?;
    let body = spec.body(settings, dial, carried.hash(), &engine);
    let (docker, name) = (docker.clone(), container_name(settings, dial));

    // A task of its own, so that a caller who gives up does not leave a container half made.
    let task = tokio::spawn(async move {
        let Some(id) = create(&docker, name, body).await.map_err(failed("create the container"))? else {
            return Ok(None);
        };
        match start(&docker, &id, files).await {
            Ok(output) => Ok(Some(Made { id, output })),
            Err(error) => {
                let _ = remove(&docker, &id).await;
                Err(failed("start the container")(error))
            }
        }
    });
    task.await.map_err(|error| ConnectError::Unavailable(error.to_string()))?
}

async fn create(docker: &Docker, name: String, mut body: ContainerCreateBody) -> Result<Option<String>, Error> {
    let options = Some(CreateContainerOptions { name: Some(name), ..Default::default() });
    let mut created = docker.create_container(options.clone(), body.clone()).await;
    // Whether XFS has quotas depends on a mount option, which only trying reveals.
    if created.as_ref().is_err_and(|error| error.to_string().contains("--storage-opt")) {
        body.host_config.get_or_insert_default().storage_opt = None;
        created = docker.create_container(options, body).await;
    }
    Ok(unless(CONFLICT, created)?.map(|created| created.id))
}

async fn start(docker: &Docker, id: &str, files: Vec<u8>) -> Result<AttachContainerResults, Error> {
    let destination = UploadToContainerOptions { path: "/".into(), ..Default::default() };
    docker.upload_to_container(id, Some(destination), bollard::body_full(files.into())).await?;
    let streams = AttachContainerOptions { stream: true, stderr: true, ..Default::default() };
    let output = docker.attach_container(id, Some(streams)).await?;
    docker.start_container(id, None).await?;
    Ok(output)
}

/// What the engine unpacks into the container, so that the image needs no shell or tool of its own.
fn archive(worker: &[u8], open_workspace: bool) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |path: &str, kind, mode, content: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path.trim_start_matches('/'), content)
    };
    let (directory, _) = WORKER_PATH.rsplit_once('/').unwrap_or_default();
    add(directory, EntryType::Directory, 0o755, &[])?;
    add(WORKER_PATH, EntryType::Regular, 0o755, worker)?;
    if open_workspace {
        // Only the image knows which id a user's name stands for, so it cannot be made theirs from outside.
        add(WORKSPACE, EntryType::Directory, 0o1777, &[])?;
    }
    archive.into_inner()
}

/// Takes an id, never a name, which might by now be another container's.
pub(super) async fn remove(docker: &Docker, id: &str) -> Result<(), ConnectError> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    let removed = unless(NOT_FOUND, docker.remove_container(id, Some(options)).await);
    unless(CONFLICT, removed).map(drop).map_err(failed("remove the container"))
}

/// Removes this store's containers that cannot remove themselves, because they never started.
pub(super) async fn sweep(docker: &Docker, store_id: &str) {
    let filters = [
        ("label".into(), vec![format!("{STORE_LABEL}={store_id}")]),
        ("status".into(), ["created", "exited", "dead"].map(String::from).into()),
    ];
    let options = ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let cutoff = i64::try_from(now.saturating_sub(ABANDONED_AFTER).as_secs()).unwrap_or_default();
    // What fails here is tried again by the next sweep, and is no reason to fail a call.
    for container in docker.list_containers(Some(options)).await.unwrap_or_default() {
        if let Some(id) = container.id.filter(|_| container.created.is_some_and(|created| created < cutoff)) {
            let _ = remove(docker, &id).await;
        }
    }
}
