//! Making a container.

use std::io;
use std::time::Duration;

use bollard::Docker;
use bollard::container::AttachContainerResults;
use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions, UploadToContainerOptions};
use futures::StreamExt;
use tar::EntryType;

use super::engine::{CONFLICT, failed, unless};
use super::image;
use super::managed::{Container, Managed, remove};
use super::spec::{WORKER_PATH, WORKSPACE};
use crate::ConnectError;
use crate::carried::Carried;

const LAST_WORDS_TIMEOUT: Duration = Duration::from_secs(2);
const LAST_WORDS_FRAMES: usize = 16;

/// What the main process printed, once it has ended.
pub(super) async fn last_words(attached: AttachContainerResults) -> String {
    let frames = attached.output.take(LAST_WORDS_FRAMES).take_until(tokio::time::sleep(LAST_WORDS_TIMEOUT));
    frames.map(|frame| frame.map(|frame| frame.to_string()).unwrap_or_default()).collect().await
}

/// Makes and starts the target's container. Returns `None` if somebody else was first.
pub(super) async fn make(managed: &Managed<'_>) -> Result<Option<Container>, ConnectError> {
    let &Managed { docker, settings, dial, ref spec, ref plan } = managed;
    let (image, engine) = tokio::join!(image::obtain(docker, &spec.image, &*dial.operator), docker.info());
    let (image, engine) = (image?, engine.map_err(failed("ask the Docker engine what it supports"))?);
    let carried = Carried::for_architecture(image.architecture.as_deref().unwrap_or(std::env::consts::ARCH))?;

    let user = spec.user.clone().or(image.config.and_then(|config| config.user)).unwrap_or_default();
    let is_root = matches!(user.split(':').next(), Some("" | "0" | "root"));
    let files = archive(carried.binary()?, !is_root && spec.owns_workspace())
        .map_err(|error| ConnectError::Refused(format!("cannot pack the worker: {error}")))?;
    let body = spec.body(settings, dial, plan, carried.hash(), &engine);
    let (docker, name) = (docker.clone(), plan.name.clone());

    // A task of its own, so that a caller who gives up does not leave a container half made.
    let task = tokio::spawn(async move {
        let Some(id) = create(&docker, name, body).await.map_err(failed("create the container"))? else {
            return Ok(None);
        };
        match start(&docker, &id, files).await {
            Ok(output) => Ok(Some(Container { id, output: Some(output) })),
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
