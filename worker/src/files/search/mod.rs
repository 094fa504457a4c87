//! Searching, on ripgrep's libraries.
//!
//! All threads first count each file's matches, keeping only the paths that sort early enough to reach the page.
//! Then the page's few files are searched again for their lines. So the order is fixed, and memory is flat.

mod matches;
mod names;
mod walk;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use matches::Pattern;
use names::NameFilter;
use parking_lot::Mutex;
use posel_proto::{FoundFile, SearchFiles, SearchMode, SearchResults};

use super::error::Problem;
use super::quote::Quoter;
use super::{FileError, Task, similar_names};

pub(super) fn search(request: &SearchFiles, task: &Task) -> Result<SearchResults, FileError> {
    let root = task.place.locate(&request.path)?;
    let metadata = fs::metadata(&root).map_err(|error| similar_names::unreadable(&root, error))?;
    if !metadata.is_dir() && !metadata.is_file() {
        return Err(Problem::Special.at(&root));
    }
    let mode = request.mode();
    let mut names = NameFilter::default();
    names.require(&request.file_glob)?;
    let pattern = if mode == SearchMode::Names {
        names.require_loosely(&request.pattern)?;
        None
    } else {
        Some(Pattern::new(&request.pattern, metadata.is_file())?)
    };

    let page_end = request.offset.saturating_add(request.limit.into());
    let tally = Mutex::new(Tally { capacity: page_end, ..Tally::default() });
    let counts_lines = matches!(mode, SearchMode::Lines | SearchMode::Count);
    walk::files(&root, &names, task, || {
        let mut counter = pattern.as_ref().map(|pattern| pattern.counter(!counts_lines, task));
        let tally = &tally;
        move |found| match (found, &mut counter) {
            (Err(error), _) => tally.lock().unreadable(error.to_string()),
            (Ok(entry), None) => tally.lock().add(entry.path(), 0),
            (Ok(entry), Some(_)) if !entry.file_type().is_some_and(|kind| kind.is_file()) => {}
            (Ok(entry), Some(counter)) => match counter.count(entry.path()) {
                Ok(0) => {}
                Ok(lines) => tally.lock().add(entry.path(), if counts_lines { lines } else { 0 }),
                Err(error) => tally.lock().unreadable_file(entry.path(), &error),
            },
        }
    });
    task.proceed()?;

    let mut tally = tally.into_inner();
    tally.results.path = root.display().to_string();
    match pattern {
        Some(pattern) if mode == SearchMode::Lines => tally.page_of_lines(&pattern, request, task),
        _ => Ok(tally.page_of_files(request.offset, page_end)),
    }
}

#[derive(Default)]
struct Tally {
    /// Every file has a match, so no more than this many can reach the page.
    capacity: u64,
    first_files: BTreeMap<PathBuf, u64>,
    results: SearchResults,
}

impl Tally {
    fn add(&mut self, path: &Path, lines: u64) {
        self.results.total_files += 1;
        self.results.total_lines += lines;
        self.first_files.insert(path.to_owned(), lines);
        if self.first_files.len() as u64 > self.capacity {
            self.first_files.pop_last();
        }
    }

    fn unreadable(&mut self, reason: String) {
        if self.results.unreadable == 0 || reason < self.results.unreadable_example {
            self.results.unreadable_example = reason;
        }
        self.results.unreadable += 1;
    }

    fn unreadable_file(&mut self, path: &Path, error: &io::Error) {
        self.unreadable(format!("{}: {error}", path.display()));
    }

    fn page_of_files(mut self, offset: u64, end: u64) -> SearchResults {
        let page = self.first_files.into_iter().skip(offset as usize);
        let listed = |(path, matching_lines): (PathBuf, u64)| FoundFile {
            path: path.display().to_string(),
            matching_lines,
            quote: None,
        };
        self.results.files = page.map(listed).collect();
        self.results.next_offset = (end < self.results.total_files).then_some(end);
        self.results
    }

    fn page_of_lines(
        mut self,
        pattern: &Pattern,
        request: &SearchFiles,
        task: &Task,
    ) -> Result<SearchResults, FileError> {
        let mut quoter = Quoter::new(task.limits);
        // Both count matching lines, from the first file's first.
        let (mut file_start, mut next) = (0, request.offset);
        for (path, matching_lines) in std::mem::take(&mut self.first_files) {
            let file_end = file_start + matching_lines;
            let end = file_end.min(self.capacity);
            if next < end {
                task.proceed()?;
                match pattern.quote(&path, next - file_start..end - file_start, request.context, &mut quoter) {
                    Ok(quoted) => {
                        next = quoted.first_left_out.map_or(end, |index| file_start + index);
                        if !quoted.quote.lines.is_empty() {
                            let path = path.display().to_string();
                            self.results.files.push(FoundFile { path, matching_lines, quote: Some(quoted.quote) });
                        }
                    }
                    Err(error) => {
                        self.unreadable(error.to_string());
                        next = end;
                    }
                }
            }
            if next < file_end {
                break;
            }
            file_start = file_end;
        }
        self.results.next_offset = (next < self.results.total_lines).then_some(next);
        Ok(self.results)
    }
}
