//! Files that must not be changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, access, statfs};

use super::original::identity;
use super::plan::{Name, Planned};
use crate::files::FileError;
use crate::files::error::Problem;
use crate::files::place::real_path;

/// The magic numbers of proc, sysfs, cgroup, cgroup2, debugfs, tracefs, securityfs, configfs and efivarfs.
const KERNEL_FILE_SYSTEMS: [u32; 9] =
    [0x9fa0, 0x6265_6572, 0x27_e0eb, 0x6367_7270, 0x6462_6720, 0x7472_6163, 0x7363_6673, 0x6265_6570, 0xde5e_81e4];

pub(super) fn check_allowed(name: &Name, protected_paths: &[String]) -> Result<(), FileError> {
    if statfs(&name.real).is_ok_and(|system| KERNEL_FILE_SYSTEMS.contains(&(system.f_type as u32))) {
        return Err(Problem::Kernel.at(&name.shown));
    }
    if protected_paths.iter().any(|path| belongs_to(name, Path::new(path))) {
        return Err(Problem::Protected.at(&name.shown));
    }
    Ok(())
}

/// Compares files, not paths, so that no link or bind mount gives another way in.
fn belongs_to(name: &Name, protected: &Path) -> bool {
    let file = |path: &Path| fs::metadata(path).ok().map(|metadata| identity(&metadata));
    let Some(found) = file(protected) else {
        // What is not there yet is known by its directory and its name.
        let place = |path: &Path| Some((file(path.parent()?)?, path.file_name()?.to_owned()));
        let reserved = real_path(protected).ok().and_then(|path| place(&path));
        return reserved.is_some() && name.real.ancestors().any(|ancestor| place(ancestor) == reserved);
    };
    if name.real.ancestors().any(|ancestor| file(ancestor) == Some(found)) {
        return true;
    }
    // A directory's own entries may be links to files elsewhere, as they are when dotfiles are kept in Git.
    let Some(changed) = file(&name.real) else { return false };
    fs::read_dir(protected).into_iter().flatten().flatten().any(|entry| file(&entry.path()) == Some(changed))
}

/// A rename would replace a read-only file regardless, so ask as a plain write would. Root may write, and is told.
pub(super) fn check_writable(file: &Planned) -> Result<Option<String>, FileError> {
    access(&file.name.real, Access::WRITE_OK).map_err(|error| FileError::writing(&file.name.shown)(error.into()))?;
    let read_only = file.original.as_ref().is_some_and(|original| original.metadata.mode() & 0o222 == 0);
    Ok(read_only
        .then(|| format!("{} is marked read-only; root overrides that, and its mode stays", file.name.shown.display())))
}
