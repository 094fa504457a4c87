//! Reading a page of lines. Memory does not depend on the size of the file, or of its lines.

use std::borrow::Cow;
use std::fs;
use std::ops::Range;
use std::path::Path;

use memchr::{memchr_iter, memrchr_iter};
use posel_proto::{FileContent, ReadFile};

use super::quote::{Line, Quoter};
use super::text::{self, Text};
use super::{FileError, Task};

const BLOCK_BYTES: u64 = 128 << 10;
/// Counting the lines of a larger file would take much longer than reading the page.
const MAX_COUNTED_BYTES: u64 = 64 << 20;

pub(super) fn read(request: &ReadFile, task: &Task) -> Result<FileContent, FileError> {
    let path = task.place.locate(&request.path)?;
    let opened = text::open(&path)?;
    let mut content = FileContent {
        path: path.display().to_string(),
        real_path: fs::canonicalize(&path).as_ref().unwrap_or(&path).display().to_string(),
        size: opened.size,
        binary: opened.binary,
        ..FileContent::default()
    };
    if opened.binary {
        return Ok(content);
    }

    let scan = Scan { text: &opened.text, path: &path, task };
    let length = opened.text.length();
    if length <= MAX_COUNTED_BYTES {
        content.total_lines = Some(scan.forward(u64::MAX)?.lines);
    }
    let (mut position, mut number) = if request.offset >= 0 {
        let skipped = scan.forward(request.offset.unsigned_abs().saturating_sub(1))?;
        if skipped.offset == length {
            content.total_lines = Some(skipped.lines);
        }
        (skipped.offset, skipped.lines.cast_signed() + 1)
    } else {
        let tail = scan.backward(request.offset.unsigned_abs())?;
        let after_last = content.total_lines.map_or(0, |total| total.cast_signed() + 1);
        (tail.offset, after_last - tail.lines.cast_signed())
    };

    let mut quoter = Quoter::new(task.limits);
    let mut ends = scan.line_ends(position, request.limit as usize)?.into_iter();
    while let Some(end) = ends.next()
        && quoter.add(Line { range: position..end, number, ..Line::default() })
    {
        position = end;
        number += 1;
    }
    content.next_offset = (position < length).then_some(number);
    content.quote = Some(quoter.finish(&[&opened.text]).map_err(FileError::reading(&path))?);
    Ok(content)
}

/// Where a scan stopped, and how many lines it passed.
struct Reached {
    offset: u64,
    lines: u64,
}

struct Scan<'a> {
    text: &'a Text<'a>,
    path: &'a Path,
    task: &'a Task<'a>,
}

impl Scan<'_> {
    /// Passes `count` lines, or as many as there are.
    fn forward(&self, count: u64) -> Result<Reached, FileError> {
        let (length, mut offset, mut lines) = (self.text.length(), 0, 0);
        while lines < count && offset < length {
            let block = self.block(offset..offset + BLOCK_BYTES)?;
            let breaks = memchr_iter(b'\n', &block).count() as u64;
            if breaks >= count - lines {
                let last = memchr_iter(b'\n', &block).nth((count - lines - 1) as usize).unwrap_or(0);
                return Ok(Reached { offset: offset + last as u64 + 1, lines: count });
            }
            offset += block.len() as u64;
            lines += breaks + u64::from(offset == length && !block.ends_with(b"\n"));
        }
        Ok(Reached { offset, lines })
    }

    /// Finds the start of the last `count` lines, or of as many as there are.
    fn backward(&self, count: u64) -> Result<Reached, FileError> {
        // A break in the last byte starts no line.
        let Some(mut end) = self.text.length().checked_sub(1) else { return Ok(Reached { offset: 0, lines: 0 }) };
        let mut lines = 0;
        while end > 0 {
            let start = end.saturating_sub(BLOCK_BYTES);
            for index in memrchr_iter(b'\n', &self.block(start..end)?) {
                lines += 1;
                if lines == count {
                    return Ok(Reached { offset: start + index as u64 + 1, lines });
                }
            }
            end = start;
        }
        Ok(Reached { offset: 0, lines: lines + 1 })
    }

    fn line_ends(&self, mut offset: u64, count: usize) -> Result<Vec<u64>, FileError> {
        let (length, mut ends) = (self.text.length(), Vec::new());
        while ends.len() < count && offset < length {
            let block = self.block(offset..offset + BLOCK_BYTES)?;
            ends.extend(memchr_iter(b'\n', &block).take(count - ends.len()).map(|index| offset + index as u64 + 1));
            offset += block.len() as u64;
            if offset == length && !block.ends_with(b"\n") && ends.len() < count {
                ends.push(length);
            }
        }
        Ok(ends)
    }

    fn block(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>, FileError> {
        self.task.proceed()?;
        self.text.bytes(range).map_err(FileError::reading(self.path))
    }
}
