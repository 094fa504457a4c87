//! Rewriting a file that has to stay the same inode.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::scratch;

/// Gives `target` the bytes of `content`, or else puts its own back.
pub(super) fn rewrite(target: &Path, content: &File) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW.bits().cast_signed();
    let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(target)?;
    let (old_size, new_size) = (file.metadata()?.len(), content.metadata()?.len());

    // It has a name, so that it outlives a crash.
    let ((recovery, recovery_name), _) =
        scratch::near(target.parent().unwrap_or(target), |place| scratch::named(place, 0o600))?;
    copy(&file, &recovery, 0..old_size)?;
    recovery.sync_all()?;

    // The part that needs new space goes first, so a full disk is met before anything is overwritten.
    let shared = old_size.min(new_size);
    if let Err(error) = copy(content, &file, shared..new_size) {
        file.set_len(old_size)?;
        return Err(error);
    }
    let Err(error) = overwrite(content, &file, shared, new_size) else { return Ok(file) };
    if overwrite(&recovery, &file, old_size, old_size).is_ok() {
        return Err(error);
    }
    let kept = recovery_name.keep()?;
    Err(io::Error::new(
        error.kind(),
        format!("{error}; the file is damaged, and its old content is in {}", kept.display()),
    ))
}

fn overwrite(from: &File, to: &File, length: u64, final_size: u64) -> io::Result<()> {
    copy(from, to, 0..length)?;
    to.set_len(final_size)?;
    to.sync_all()
}

fn copy(mut from: &File, mut to: &File, range: Range<u64>) -> io::Result<()> {
    from.seek(SeekFrom::Start(range.start))?;
    to.seek(SeekFrom::Start(range.start))?;
    let length = range.end - range.start;
    if io::copy(&mut from.take(length), &mut to)? < length {
        return Err(io::Error::other("the file shrank while it was being rewritten"));
    }
    Ok(())
}
