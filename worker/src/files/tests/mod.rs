//! The file operations on real files. Whatever needs another user, a mount or a full disk is tested end to end.

mod changing;
mod editing;
mod patches;
mod reading;
mod searching;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use posel_proto::change_files::Change;
use posel_proto::{ChangeFiles, FileChanges, LineRole, Quote, QuoteLimits, ReplaceText, WriteFile};
use tempfile::TempDir;

use super::{FileError, Place, Task, change};

struct Scene {
    _root: TempDir,
    place: Place,
    limits: QuoteLimits,
    cancelled: AtomicBool,
}

impl Scene {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().canonicalize().unwrap();
        let limits = QuoteLimits { line_bytes: 100, page_bytes: 10_000, overlap_bytes: 50 };
        let place = Place { home: directory.join("home"), directory };
        Self { _root: root, place, limits, cancelled: AtomicBool::new(false) }
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn task(&self) -> Task<'_> {
        Task { place: &self.place, limits: self.limits, cancelled: &self.cancelled }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.place.directory.join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.place.directory).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn change(&self, request: &ChangeFiles) -> Result<FileChanges, FileError> {
        change::change(request, &self.task())
    }
}

fn request(change: Change) -> ChangeFiles {
    ChangeFiles { change: Some(change), ..ChangeFiles::default() }
}

fn write(path: &str, content: &str) -> ChangeFiles {
    request(Change::Write(WriteFile { path: path.into(), content: content.into() }))
}

fn replace(path: &str, old: &str, new: &str) -> ChangeFiles {
    request(Change::Replace(ReplaceText { path: path.into(), old_text: old.into(), new_text: new.into(), all: false }))
}

fn patch(body: &str) -> ChangeFiles {
    request(Change::Patch(format!("*** Begin Patch\n{body}\n*** End Patch\n")))
}

/// Each line as its number, a sign for its role, and its text.
fn shown(quote: &Quote) -> Vec<String> {
    let lines = quote.lines.iter().map(|line| {
        let text = &quote.passages[line.passage as usize][line.start as usize..line.end as usize];
        let sign = match line.role() {
            LineRole::Plain => '|',
            LineRole::Match => ':',
            LineRole::Removed => '-',
            LineRole::Added => '+',
        };
        format!("{}{sign}{}", line.number, String::from_utf8_lossy(text))
    });
    lines.collect()
}

fn refusal(error: FileError) -> posel_proto::FileRefusal {
    match error {
        FileError::Refused(refusal) => *refusal,
        other => panic!("expected a refusal: {other}"),
    }
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
