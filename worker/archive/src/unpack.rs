//! The stream is not trusted. Below the destination no symbolic link is ever followed, whoever made it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};
use twox_hash::XxHash3_128;

use crate::draft::temporary_name;
use crate::format::{BUFFER_BYTES, Entry, Kind, MAX_FRAME_BYTES, plain_name, read_array, read_frame, read_message};
use crate::{ArchiveError, Draft, Header, Summary};

/// Set-user-ID and set-group-ID bits never travel.
const FILE_MODE_BITS: u32 = 0o777;
const DIRECTORY_MODE_BITS: u32 = 0o1777;
const SET_GROUP_ID: u32 = 0o2000;

/// Writes what [`pack`](crate::pack) sent: into `destination` if that is a directory, and otherwise under that name.
///
/// Each file appears whole and checked, or not at all. Those that were complete before a failure stay.
pub fn unpack(input: impl Read, destination: &Path) -> Result<Summary, ArchiveError> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let header = Header::read(&mut input)?;
    let first: Entry = read_message(&mut input)?;
    let root = root(destination, &header, &first)?;
    let summary = Summary { path: root.display().to_string(), ..Summary::default() };
    let mut unpacker = Unpacker { input, summary, open: Vec::new(), buffer: vec![0; MAX_FRAME_BYTES] };

    // The operator named this one, so a link here is followed, as cp does.
    unpacker.item(fs::canonicalize(&root).unwrap_or(root), first)?;
    while let Some(directory) = unpacker.open.last() {
        let entry: Entry = read_message(&mut unpacker.input)?;
        if entry.kind == Kind::Leave as i32 {
            unpacker.leave()?;
        } else {
            unpacker.item(directory.path.join(plain_name(&entry.name)?), entry)?;
        }
    }
    if read_message::<Entry>(&mut unpacker.input)?.kind != Kind::End as i32 {
        return Err(ArchiveError::Malformed("it holds more than was asked for"));
    }
    Ok(unpacker.summary)
}

fn root(destination: &Path, header: &Header, first: &Entry) -> Result<PathBuf, ArchiveError> {
    let is_tree = first.kind == Kind::Directory as i32;
    if !is_tree && first.kind != Kind::File as i32 {
        return Err(ArchiveError::Malformed("it starts with neither a file nor a directory"));
    }
    let wants_directory = destination.as_os_str().as_bytes().ends_with(b"/");
    let destination: PathBuf =
        std::path::absolute(destination).map_err(ArchiveError::writing(destination))?.components().collect();
    match fs::metadata(&destination) {
        Ok(found) if found.is_dir() && is_tree && header.name.is_empty() => Ok(destination),
        Ok(found) if found.is_dir() => Ok(destination.join(plain_name(&header.name)?)),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(ArchiveError::writing(&destination)(error)),
        _ if wants_directory && !is_tree => Err(ArchiveError::NoDirectory(destination)),
        _ => match destination.parent() {
            Some(parent) if !parent.is_dir() => Err(ArchiveError::NoDirectory(parent.to_owned())),
            _ => Ok(destination),
        },
    }
}

struct OpenDirectory {
    path: PathBuf,
    /// Its mode and time, to set once it is filled. A directory that was there already keeps its own.
    created: Option<Entry>,
}

struct Unpacker<R> {
    input: BufReader<R>,
    summary: Summary,
    open: Vec<OpenDirectory>,
    buffer: Vec<u8>,
}

impl<R: Read> Unpacker<R> {
    fn item(&mut self, path: PathBuf, entry: Entry) -> Result<(), ArchiveError> {
        match Kind::try_from(entry.kind) {
            Ok(Kind::File) => self.file(&path, &entry),
            Ok(Kind::Directory) => self.enter(path, entry),
            Ok(Kind::Symlink) => {
                self.summary.symlinks += 1;
                link(&path, &entry).map_err(ArchiveError::writing(&path))
            }
            Ok(Kind::Skipped) => {
                self.summary.note(format!("{} was left out: it is a socket, a FIFO or a device", path.display()));
                Ok(())
            }
            _ => Err(ArchiveError::Malformed("an entry is out of place")),
        }
    }

    fn file(&mut self, path: &Path, entry: &Entry) -> Result<(), ArchiveError> {
        let unwritable = ArchiveError::writing(path);
        let mut draft = Draft::begin(path, Some(entry.mode & FILE_MODE_BITS)).map_err(&unwritable)?;
        loop {
            let chunk = read_frame(&mut self.input, &mut self.buffer)?;
            if chunk.is_empty() {
                break;
            }
            draft.file().write_all(chunk).map_err(&unwritable)?;
        }
        let sent = u128::from_be_bytes(read_array(&mut self.input)?);
        let (size, stored) = read_back(draft.file(), &mut self.buffer).map_err(&unwritable)?;
        if stored != sent {
            return Err(ArchiveError::Checksum(path.to_owned()));
        }
        for note in draft.commit().map_err(&unwritable)? {
            self.summary.note(note);
        }
        self.summary.add_file(size, stored);
        self.set_modified(path, entry);
        Ok(())
    }

    fn enter(&mut self, path: PathBuf, entry: Entry) -> Result<(), ArchiveError> {
        let created = match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() => None,
            Ok(_) => return Err(ArchiveError::NotDirectory(path)),
            Err(_) => {
                let fillable = entry.mode & DIRECTORY_MODE_BITS | 0o700;
                DirBuilder::new().mode(fillable).create(&path).map_err(ArchiveError::writing(&path))?;
                Some(entry)
            }
        };
        self.summary.directories += 1;
        self.open.push(OpenDirectory { path, created });
        Ok(())
    }

    fn leave(&mut self) -> Result<(), ArchiveError> {
        let Some(OpenDirectory { path, created: Some(entry) }) = self.open.pop() else { return Ok(()) };
        // A shared parent hands its set-group-ID bit down, and that is the destination's own rule.
        let inherited = fs::metadata(&path).map_err(ArchiveError::writing(&path))?.mode() & SET_GROUP_ID;
        if let Err(error) =
            fs::set_permissions(&path, Permissions::from_mode(entry.mode & DIRECTORY_MODE_BITS | inherited))
        {
            self.summary.note(format!("the mode of {} could not be set: {error}", path.display()));
        }
        self.set_modified(&path, &entry);
        Ok(())
    }

    /// Only a file's owner may set its times, and the content is right without them.
    fn set_modified(&mut self, path: &Path, entry: &Entry) {
        if let Err(error) = set_modified(path, entry) {
            self.summary.note(format!("the time of {} could not be set: {error}", path.display()));
        }
    }
}

fn link(path: &Path, entry: &Entry) -> io::Result<()> {
    let target = OsStr::from_bytes(&entry.link_target);
    let made = temporary_name().make_in(path.parent().unwrap_or(path), |name| symlink(target, name))?;
    set_modified(made.path(), entry)?;
    Ok(made.persist(path)?)
}

fn set_modified(path: &Path, entry: &Entry) -> io::Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: entry.modified_seconds, tv_nsec: entry.modified_nanoseconds.into() },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// The size and checksum of what the file system says that it has.
fn read_back(file: &File, buffer: &mut [u8]) -> io::Result<(u64, u128)> {
    let (mut hasher, mut size) = (XxHash3_128::new(), 0);
    loop {
        match file.read_at(buffer, size)? {
            0 => return Ok((size, hasher.finish_128())),
            length => {
                hasher.write(&buffer[..length]);
                size += length as u64;
            }
        }
    }
}
