//! Temporary files. On Linux they have no name until they are complete, so not even SIGKILL leaves one behind.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};
use tempfile::{Builder, TempPath};

pub(super) struct Scratch {
    pub file: File,
    name: Option<TempPath>,
}

impl Scratch {
    pub fn create(directory: &Path, mode: u32) -> io::Result<Self> {
        if let Some(file) = unnamed(directory, mode)? {
            return Ok(Self { file, name: None });
        }
        let (file, name) = named(directory, mode)?;
        Ok(Self { file, name: Some(name) })
    }

    /// Becomes `target`, unless that exists.
    pub fn create_as(&mut self, target: &Path) -> io::Result<()> {
        match self.name.take() {
            Some(name) => Ok(name.persist_noclobber(target)?),
            None => self.link(target),
        }
    }

    pub fn replace(&mut self, target: &Path) -> io::Result<()> {
        let name = match self.name.take() {
            Some(name) => name,
            None => {
                temporary_name().make_in(target.parent().unwrap_or(target), |name| self.link(name))?.into_temp_path()
            }
        };
        Ok(name.persist(target)?)
    }

    fn link(&self, name: &Path) -> io::Result<()> {
        let descriptor = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

/// Names every temporary file of ours alike, so that a stray one can be recognised.
pub fn temporary_name() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".posel-").suffix(".tmp");
    builder
}

pub(super) fn named(directory: &Path, mode: u32) -> io::Result<(File, TempPath)> {
    let create = |name: &Path| OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(name);
    Ok(temporary_name().make_in(directory, create)?.into_parts())
}

/// Makes something in `directory` or, if that is closed to us, in one for temporary files. Returns where.
pub(super) fn near<T>(directory: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(T, PathBuf)> {
    match make(directory) {
        Ok(made) => Ok((made, directory.to_owned())),
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            let places = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
            places.into_iter().find_map(|place| Some((make(&place).ok()?, place))).ok_or(error)
        }
        Err(error) => Err(error),
    }
}

#[cfg(target_os = "linux")]
fn unnamed(directory: &Path, mode: u32) -> io::Result<Option<File>> {
    use rustix::fs::{Mode, OFlags};
    use rustix::io::Errno;

    static CAN_BE_NAMED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| Path::new("/proc/self/fd").is_dir());
    if !*CAN_BE_NAMED {
        return Ok(None);
    }
    match rustix::fs::open(directory, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from_raw_mode(mode)) {
        Ok(descriptor) => Ok(Some(descriptor.into())),
        Err(Errno::OPNOTSUPP | Errno::ISDIR | Errno::INVAL) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

#[cfg(not(target_os = "linux"))]
fn unnamed(_directory: &Path, _mode: u32) -> io::Result<Option<File>> {
    Ok(None)
}
