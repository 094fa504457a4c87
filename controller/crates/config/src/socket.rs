use std::{
    fs::Permissions,
    io,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::SocketAddr,
    },
    path::{Path, PathBuf},
};

use tempfile::TempDir;

/// A path by which to bind or connect a unix socket, good for as long as this is held.
///
/// A socket's address holds about 100 bytes, so a deeper one is reached through a link to its directory.
pub struct ShortPath {
    path: PathBuf,
    _link: Option<TempDir>,
}

impl ShortPath {
    pub fn to(socket: &Path) -> io::Result<Self> {
        let too_long = SocketAddr::from_pathname(socket).is_err();
        let Some((directory, name)) = socket.parent().zip(socket.file_name()).filter(|_| too_long) else {
            return Ok(Self { path: socket.to_owned(), _link: None });
        };
        // Not `TMPDIR`, which may be as deep.
        let holder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
        let link = holder.path().join("link");
        symlink(std::path::absolute(directory)?, &link)?;
        Ok(Self { path: link.join(name), _link: Some(holder) })
    }
}

impl AsRef<Path> for ShortPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
