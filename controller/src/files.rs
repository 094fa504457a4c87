//! The files that a session's tools made, such as images and speech. They go when the session does.
//!
//! In a cluster the database has them, and the controller that made one keeps a copy for tools that want a path.

use std::{io, path::PathBuf, pin::Pin};

use posel_store::{SessionRow, Store};
use sha2::{Digest, Sha256};
use tokio::{fs, io::AsyncRead};

use crate::Controller;

/// How much of its digest names a file.
const NAME_BYTES: usize = 6;

pub struct Files<'a> {
    directory: PathBuf,
    root: &'a str,
    shared: Option<&'a Store>,
}

impl Controller {
    /// Sub-agents share those of their root.
    pub(crate) fn files<'a>(&'a self, session: &'a str) -> Files<'a> {
        let root = SessionRow::root_id(session);
        Files { directory: self.files_dir().join(root), root, shared: self.shared_keys.as_ref().map(|_| &self.store) }
    }

    /// Removes the copies of files whose session was deleted through another controller.
    pub(crate) async fn sweep_file_copies(&self) {
        let Ok(mut folders) = fs::read_dir(self.files_dir()).await else { return };
        while let Ok(Some(folder)) = folders.next_entry().await {
            let session = folder.file_name().to_string_lossy().into_owned();
            if self.store.sessions_starting_with(&session).await.is_ok_and(|rows| rows.is_empty()) {
                drop(self.files(&session).remove().await);
            }
        }
    }

    /// Copies are kept apart from the files of the profile's own history.
    fn files_dir(&self) -> PathBuf {
        match self.shared_keys {
            Some(_) => self.profile.cache_dir().join("session-files"),
            None => self.profile.files_dir(),
        }
    }
}

impl Files<'_> {
    /// Gives the new file's name and path.
    pub async fn add(&self, extension: &str, bytes: &[u8]) -> io::Result<(String, PathBuf)> {
        let name = format!("{}.{extension}", hex::encode(&Sha256::digest(bytes)[..NAME_BYTES]));
        if let Some(store) = self.shared {
            store.add_file(self.root, &name, bytes.to_vec()).await.map_err(io::Error::other)?;
        }
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.directory).await?;
        let path = self.directory.join(&name);
        fs::write(&path, bytes).await?;
        Ok((name, path))
    }

    pub async fn open(&self, name: &str) -> io::Result<Pin<Box<dyn AsyncRead + Send>>> {
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            return Err(io::ErrorKind::NotFound.into());
        }
        let Some(store) = self.shared else { return Ok(Box::pin(fs::File::open(self.directory.join(name)).await?)) };
        match store.file(self.root, name).await.map_err(io::Error::other)? {
            bytes if bytes.is_empty() => Err(io::ErrorKind::NotFound.into()),
            bytes => Ok(Box::pin(io::Cursor::new(bytes))),
        }
    }

    pub async fn remove(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.directory).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
