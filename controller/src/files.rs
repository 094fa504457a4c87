//! The files that a session's tools made, such as images and speech. They go when the session does.

use std::{io, path::PathBuf};

use posel_store::SessionRow;
use sha2::{Digest, Sha256};
use tokio::fs;

use crate::Controller;

/// How much of its digest names a file.
const NAME_BYTES: usize = 6;

pub struct Files(PathBuf);

impl Controller {
    /// Sub-agents share those of their root.
    pub(crate) fn files(&self, session: &str) -> Files {
        Files(self.profile.files_dir().join(SessionRow::root_id(session)))
    }
}

impl Files {
    /// Gives the new file's name and path.
    pub async fn add(&self, extension: &str, bytes: &[u8]) -> io::Result<(String, PathBuf)> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0).await?;
        let name = format!("{}.{extension}", hex::encode(&Sha256::digest(bytes)[..NAME_BYTES]));
        let path = self.0.join(&name);
        fs::write(&path, bytes).await?;
        Ok((name, path))
    }

    pub async fn open(&self, name: &str) -> io::Result<fs::File> {
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            return Err(io::ErrorKind::NotFound.into());
        }
        fs::File::open(self.0.join(name)).await
    }

    pub async fn remove(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.0).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
