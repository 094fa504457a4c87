//! A file's text, reachable by offset. A large file stays on disk.

use std::borrow::Cow;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::encoding::{self, Encoding, SAMPLE_BYTES};
use super::error::Problem;
use super::{FileError, similar_names};

/// Files that claim no more than this are read whole, to their real end: those under /proc misstate their size.
const SMALL_BYTES: u64 = 256 << 10;
/// The most that is held in memory, of such a file or of a UTF-16 one.
const MAX_HELD_MIB: u64 = 64;

pub(super) enum Text<'a> {
    Held(Cow<'a, [u8]>),
    Stored { file: File, start: u64, length: u64 },
}

pub(super) struct Opened {
    /// For a binary file, its bytes.
    pub text: Text<'static>,
    pub size: u64,
    pub binary: bool,
}

impl<'a> Text<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        Self::Held(Cow::Borrowed(text))
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::Held(text) => text.len() as u64,
            Self::Stored { length, .. } => *length,
        }
    }

    /// As much of `range` as there is.
    pub fn bytes(&self, range: Range<u64>) -> io::Result<Cow<'_, [u8]>> {
        let to = range.end.min(self.length());
        let from = range.start.min(to);
        match self {
            Self::Held(text) => Ok(Cow::Borrowed(&text[from as usize..to as usize])),
            Self::Stored { file, start, .. } => {
                let mut bytes = vec![0; (to - from) as usize];
                file.read_exact_at(&mut bytes, start + from)?;
                Ok(Cow::Owned(bytes))
            }
        }
    }

    pub fn reader(&self) -> impl Read {
        Reader { text: self, position: 0 }
    }
}

struct Reader<'a> {
    text: &'a Text<'a>,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.text.bytes(self.position..self.position + buffer.len() as u64)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

pub(super) fn open(path: &Path) -> Result<Opened, FileError> {
    let unreadable = FileError::reading(path);
    let file = open_regular(path)?;
    let size = file.metadata().map_err(&unreadable)?.len();
    if size > SMALL_BYTES {
        let mut sample = [0; SAMPLE_BYTES];
        file.read_exact_at(&mut sample, 0).map_err(&unreadable)?;
        let encoding = Encoding::of(&sample);
        if !encoding.is_utf16() {
            let start = encoding.mark().len() as u64;
            let text = Text::Stored { file, start, length: size - start };
            return Ok(Opened { text, size, binary: encoding::is_binary(&sample) });
        }
    }
    let bytes = read_whole(&file, path, MAX_HELD_MIB)?;
    let size = bytes.len() as u64;
    let decoded = encoding::decode(&bytes).map(Cow::into_owned);
    Ok(Opened { size, binary: decoded.is_none(), text: Text::Held(Cow::Owned(decoded.unwrap_or(bytes))) })
}

/// Looks before it opens, since merely opening a device can block or act.
pub(super) fn open_regular(path: &Path) -> Result<File, FileError> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => open_without_waiting(path).map_err(FileError::reading(path)),
        Ok(found) if found.is_dir() => Err(similar_names::directory(path)),
        Ok(_) => Err(Problem::Special.at(path)),
        Err(error) => Err(similar_names::unreadable(path, error)),
    }
}

/// Some regular files, such as /proc/kmsg, wait for news.
pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub(super) fn read_whole(file: &File, path: &Path, max_mib: u64) -> Result<Vec<u8>, FileError> {
    let limit = max_mib << 20;
    let claimed = file.metadata().map_err(FileError::reading(path))?.len();
    if claimed <= limit {
        let mut bytes = Vec::with_capacity(claimed as usize);
        match file.take(limit + 1).read_to_end(&mut bytes) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(FileError::reading(path)(error)),
            _ if bytes.len() as u64 <= limit => return Ok(bytes),
            _ => {}
        }
    }
    Err(Problem::TooLarge(max_mib).at(path))
}
