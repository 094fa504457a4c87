//! `posel database import`: a profile's database, key and session files become a cluster's.

use std::{fs, io, os::unix::net::UnixStream, path::Path};

use posel_config::{Config, Profile, ShortPath};
use posel_store::{Belongings, DatabaseUrl, ImportError, Imported, SessionFile, Store};

use super::{ClusterKey, fresh_key};
use crate::RequestError;

/// The profile stays as it is.
pub async fn import_history(profile: &Profile, url: &DatabaseUrl) -> Result<Imported, RequestError> {
    let cluster = ClusterKey::load(&Config::load(profile)?)?;
    let path = profile.database_path();
    if !path.exists() {
        return Err(RequestError::NotFound(format!("the profile has no history: there is no {}", path.display())));
    }
    // What it did meanwhile would be left behind.
    if ShortPath::to(&profile.socket_path()).and_then(UnixStream::connect).is_ok() {
        return Err(RequestError::Invalid("`posel serve` is running for this profile: stop it first".to_owned()));
    }
    let unreadable =
        |path: &Path, cause: io::Error| RequestError::Unavailable(format!("cannot read {}: {cause}", path.display()));

    let store = Store::open(&path).await?;
    let sealing_key = match fs::read_to_string(profile.key_path()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => fresh_key()?,
        key => key.map_err(|cause| unreadable(&profile.key_path(), cause))?,
    };
    let mut authority = store.authority().await?;
    if let Some(authority) = &mut authority {
        authority.private_key = cluster.close(&authority.private_key)?;
    }
    let files = session_files(&profile.files_dir()).map_err(|cause| unreadable(&profile.files_dir(), cause))?;
    let imported =
        store.import_into(url, &Belongings { sealing_key: cluster.close(&sealing_key)?, authority, files }).await;
    store.close().await;
    imported.map_err(|error| match error {
        ImportError::NotEmpty(_) | ImportError::Connected | ImportError::ChangedSince => {
            RequestError::Invalid(error.to_string())
        }
        error => RequestError::Unavailable(error.to_string()),
    })
}

fn session_files(directory: &Path) -> io::Result<Vec<SessionFile>> {
    let mut files = Vec::new();
    if !directory.exists() {
        return Ok(files);
    }
    for folder in fs::read_dir(directory)? {
        let folder = folder?;
        if folder.file_type()?.is_dir() {
            for file in fs::read_dir(folder.path())? {
                let file = file?;
                let [session, name] = [&folder, &file].map(|entry| entry.file_name().to_string_lossy().into_owned());
                files.push(SessionFile { session, name, path: file.path() });
            }
        }
    }
    Ok(files)
}
