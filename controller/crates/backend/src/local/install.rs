//! Puts the carried worker on this machine's disk.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::carried::Carried;

/// Where the worker may go, best first. Any of them can be read-only, full or mounted noexec.
pub(super) fn directories(cache: &Path) -> Vec<PathBuf> {
    let own = format!("posel-{}", rustix::process::geteuid().as_raw());
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let shared = runtime.into_iter().chain([std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()]);
    std::iter::once(cache.join("workers")).chain(shared.map(|directory| directory.join(&own))).collect()
}

/// Writes the worker into `directory` unless it is there, and returns its path.
pub(super) fn install(directory: &Path, carried: &Carried) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let metadata = fs::symlink_metadata(directory)?;
    if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can change it"));
    }
    let path = directory.join(format!("posel-worker-{}", carried.hash()));
    if !path.exists() {
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempfile_in(directory)?;
        file.write_all(carried.binary().map_err(io::Error::other)?)?;
        // Closed before it has its name: a file that is open for writing cannot be run.
        file.into_temp_path().persist(&path)?;
    }
    Ok(path)
}
