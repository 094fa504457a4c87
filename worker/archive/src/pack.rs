use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use prost::Message;
use rustix::fs::OFlags;
use twox_hash::XxHash3_128;

use crate::format::{BUFFER_BYTES, Entry, Kind, MAX_FRAME_BYTES, write_frame};
use crate::{ArchiveError, Header, Summary};

/// Bytes of content.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// Writes a file or a tree to `output`.
///
/// If `path` itself is a symbolic link it is followed. Those inside a tree are copied as links.
pub fn pack(path: &Path, output: impl Write, progress: impl FnMut(Progress)) -> Result<Summary, ArchiveError> {
    let metadata = fs::metadata(path).map_err(ArchiveError::reading(path))?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(ArchiveError::Special(path.to_owned()));
    }
    let mut total_bytes = 0;
    let root = list(path, OsString::new(), &metadata, &mut total_bytes)?;

    let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
    Header { name: source_name(path).as_bytes().to_vec(), total_bytes }.write(&mut output)?;
    let summary = Summary { path: path.display().to_string(), ..Summary::default() };
    let mut packer = Packer { output, progress, total_bytes, summary, buffer: vec![0; MAX_FRAME_BYTES] };
    packer.item(path, &root)?;
    packer.entry(&Entry::marker(Kind::End))?;
    packer.output.flush().map_err(ArchiveError::stream)?;
    Ok(packer.summary)
}

/// What a copy of `path` is called inside a directory. It is empty for `dir/.` and the like, which mean the contents.
pub fn source_name(path: &Path) -> &OsStr {
    let mut components = path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/');
    match components.find(|component| !component.is_empty()) {
        None | Some(b"." | b"..") => OsStr::new(""),
        Some(name) => OsStr::from_bytes(name),
    }
}

/// Names are listed before anything is sent, so that a copy into its own source does not copy itself.
struct Listed {
    name: OsString,
    kind: Kind,
    children: Vec<Listed>,
}

fn list(path: &Path, name: OsString, metadata: &Metadata, total_bytes: &mut u64) -> Result<Listed, ArchiveError> {
    let mut children = Vec::new();
    let kind = if metadata.is_dir() {
        for child in fs::read_dir(path).map_err(ArchiveError::reading(path))? {
            let child = child.map_err(ArchiveError::reading(path))?;
            let path = child.path();
            let metadata = child.metadata().map_err(ArchiveError::reading(&path))?;
            children.push(list(&path, child.file_name(), &metadata, total_bytes)?);
        }
        children.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Kind::Directory
    } else if metadata.is_file() {
        *total_bytes = total_bytes.saturating_add(metadata.len());
        Kind::File
    } else if metadata.is_symlink() {
        Kind::Symlink
    } else {
        Kind::Skipped
    };
    Ok(Listed { name, kind, children })
}

struct Packer<W: Write, P> {
    output: BufWriter<W>,
    progress: P,
    total_bytes: u64,
    summary: Summary,
    buffer: Vec<u8>,
}

impl<W: Write, P: FnMut(Progress)> Packer<W, P> {
    fn item(&mut self, path: &Path, item: &Listed) -> Result<(), ArchiveError> {
        let unreadable = ArchiveError::reading(path);
        match item.kind {
            Kind::File => self.file(path, item),
            Kind::Directory => {
                self.entry(&describe(item, &fs::metadata(path).map_err(unreadable)?))?;
                self.summary.directories += 1;
                for child in &item.children {
                    self.item(&path.join(&child.name), child)?;
                }
                self.entry(&Entry::marker(Kind::Leave))
            }
            Kind::Symlink => {
                let link_target = fs::read_link(path).map_err(&unreadable)?.into_os_string().into_vec();
                self.summary.symlinks += 1;
                self.entry(&Entry { link_target, ..describe(item, &fs::symlink_metadata(path).map_err(unreadable)?) })
            }
            _ => self.entry(&Entry { name: item.name.as_bytes().to_vec(), ..Entry::marker(Kind::Skipped) }),
        }
    }

    fn file(&mut self, path: &Path, item: &Listed) -> Result<(), ArchiveError> {
        let unreadable = ArchiveError::reading(path);
        // Some files under /proc wait for news, and the name may have become a FIFO since it was listed.
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let file = OpenOptions::new().read(true).custom_flags(flags).open(path).map_err(&unreadable)?;
        let metadata = file.metadata().map_err(&unreadable)?;
        if !metadata.is_file() {
            return Err(ArchiveError::Special(path.to_owned()));
        }
        self.entry(&describe(item, &metadata))?;

        // A growing log is copied as far as it went. Files under /proc claim to be empty, and are read to their end.
        let mut content = file.take(if metadata.len() == 0 { u64::MAX } else { metadata.len() });
        let (mut hasher, mut size) = (XxHash3_128::new(), 0);
        loop {
            let chunk = match content.read(&mut self.buffer) {
                Ok(length) => &self.buffer[..length],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(unreadable(error)),
            };
            write_frame(&mut self.output, chunk)?;
            if chunk.is_empty() {
                break;
            }
            hasher.write(chunk);
            size += chunk.len() as u64;
            (self.progress)(Progress { done: self.summary.bytes + size, total: self.total_bytes });
        }
        let checksum = hasher.finish_128();
        self.summary.add_file(size, checksum);
        self.output.write_all(&checksum.to_be_bytes()).map_err(ArchiveError::stream)
    }

    fn entry(&mut self, entry: &Entry) -> Result<(), ArchiveError> {
        write_frame(&mut self.output, &entry.encode_to_vec())
    }
}

fn describe(item: &Listed, metadata: &Metadata) -> Entry {
    Entry {
        name: item.name.as_bytes().to_vec(),
        mode: metadata.mode(),
        modified_seconds: metadata.mtime(),
        modified_nanoseconds: metadata.mtime_nsec().try_into().unwrap_or(0),
        ..Entry::marker(item.kind)
    }
}
