//! The stream: a signature, then frames of a 32-bit length and that many bytes.
//!
//! ```text
//! stream = signature header item end
//! item   = file chunk* empty-frame checksum | directory item* leave | symlink | skipped
//! ```
//!
//! Unlike tar it checksums content, and an entry has a single name, never a path: the stream has no way to
//! speak of anything outside the directory that it is in.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use prost::Message;

use crate::ArchiveError;

const SIGNATURE: &[u8; 8] = b"POSELAR1";
pub(crate) const MAX_FRAME_BYTES: usize = 256 << 10;
/// Gathers small frames, and lets whole chunks pass without another copy.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;

/// Opens every stream. Whoever receives one from another machine replaces `name` with the one that it asked for.
#[derive(Clone, PartialEq, Message)]
pub struct Header {
    /// What the copy is called inside a destination directory. Empty for a directory's contents alone.
    #[prost(bytes, tag = 1)]
    pub name: Vec<u8>,
    /// The size of all the files, for showing progress.
    #[prost(uint64, tag = 2)]
    pub total_bytes: u64,
}

impl Header {
    pub fn read(input: &mut impl Read) -> Result<Self, ArchiveError> {
        if read_array(input)? != *SIGNATURE {
            return Err(ArchiveError::Malformed("the stream is not a Posel archive"));
        }
        read_message(input)
    }

    pub fn write(&self, output: &mut impl Write) -> Result<(), ArchiveError> {
        output.write_all(SIGNATURE).map_err(ArchiveError::stream)?;
        write_frame(output, &self.encode_to_vec())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Kind {
    File = 1,
    Directory = 2,
    Symlink = 3,
    /// A socket, a FIFO or a device.
    Skipped = 4,
    /// Closes the innermost directory.
    Leave = 5,
    End = 6,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(enumeration = "Kind", tag = 1)]
    pub kind: i32,
    /// The first entry's is in the header instead.
    #[prost(bytes, tag = 2)]
    pub name: Vec<u8>,
    #[prost(uint32, tag = 3)]
    pub mode: u32,
    #[prost(sint64, tag = 4)]
    pub modified_seconds: i64,
    #[prost(uint32, tag = 5)]
    pub modified_nanoseconds: u32,
    #[prost(bytes, tag = 6)]
    pub link_target: Vec<u8>,
}

impl Entry {
    pub fn marker(kind: Kind) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }
}

/// Accepts only a name that stays in its directory.
pub(crate) fn plain_name(name: &[u8]) -> Result<&OsStr, ArchiveError> {
    if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
        return Err(ArchiveError::Malformed("it holds a name that leads out of its directory"));
    }
    Ok(OsStr::from_bytes(name))
}

pub(crate) fn write_frame(output: &mut impl Write, data: &[u8]) -> Result<(), ArchiveError> {
    let length = u32::try_from(data.len()).map_err(|_| ArchiveError::Malformed("a frame is too long"))?;
    output.write_all(&length.to_be_bytes()).and_then(|()| output.write_all(data)).map_err(ArchiveError::stream)
}

pub(crate) fn read_frame<'a>(input: &mut impl Read, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], ArchiveError> {
    let length = u32::from_be_bytes(read_array(input)?) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(ArchiveError::Malformed("a frame is too long"));
    }
    if buffer.len() < length {
        buffer.resize(length, 0);
    }
    input.read_exact(&mut buffer[..length]).map_err(ArchiveError::stream)?;
    Ok(&buffer[..length])
}

pub(crate) fn read_message<M: Message + Default>(input: &mut impl Read) -> Result<M, ArchiveError> {
    M::decode(read_frame(input, &mut Vec::new())?).map_err(|_| ArchiveError::Malformed("an entry is garbled"))
}

pub(crate) fn read_array<const N: usize>(input: &mut impl Read) -> Result<[u8; N], ArchiveError> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map_err(ArchiveError::stream)?;
    Ok(bytes)
}
