//! Refusals that help to find the file that was meant.

use std::path::{Path, PathBuf};
use std::{fs, io};

use posel_proto::FileRefusal;

use super::FileError;

const MAX_SIMILAR: usize = 5;
const MAX_LISTED: usize = 100;
/// A huge directory is not worth a wait, for a hint.
const MAX_EXAMINED: usize = 20_000;
const MIN_SIMILARITY: f64 = 0.8;

pub(super) fn unreadable(path: &Path, error: io::Error) -> FileError {
    if error.kind() == io::ErrorKind::NotFound { missing(path) } else { FileError::reading(path)(error) }
}

pub(super) fn missing(path: &Path) -> FileError {
    let reason = match fs::read_link(path) {
        Ok(target) => format!("{} is a link to {}, which does not exist", path.display(), target.display()),
        Err(_) => format!("{} does not exist", path.display()),
    };
    // The mistake is in the first part of the path that is not there.
    let wrong = path.ancestors().take_while(|part| fs::symlink_metadata(part).is_err()).last();
    FileRefusal { reason, similar_files: wrong.map(similar).unwrap_or_default(), candidates: None }.into()
}

pub(super) fn directory(path: &Path) -> FileError {
    let mut similar_files: Vec<_> = entries(path).map(|entry| shown(&entry)).collect();
    similar_files.sort_unstable();
    similar_files.truncate(MAX_LISTED);
    FileRefusal { reason: format!("{} is a directory", path.display()), similar_files, candidates: None }.into()
}

fn similar(wrong: &Path) -> Vec<String> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let wanted = name(wrong);
    let scored =
        entries(wrong.parent().unwrap_or(wrong)).map(|entry| (strsim::jaro_winkler(&wanted, &name(&entry)), entry));
    let mut near: Vec<_> = scored.filter(|(score, _)| *score >= MIN_SIMILARITY).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    near.iter().take(MAX_SIMILAR).map(|(_, entry)| shown(entry)).collect()
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().map_while(Result::ok).take(MAX_EXAMINED).map(|entry| entry.path())
}

fn shown(path: &Path) -> String {
    format!("{}{}", path.display(), if path.is_dir() { "/" } else { "" })
}
