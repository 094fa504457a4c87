use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ignore::{DirEntry, WalkBuilder, WalkState};

use super::names::NameFilter;
use crate::files::Task;

/// Endless, or slow to answer. They are searched only if the search starts inside them.
const KERNEL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];

/// Shows all that is not a directory to one of several threads, each of which makes its own `visitor`.
///
/// Ignore files are honoured, and links are not followed. Hidden files are visited, since on a server they are
/// configuration; hidden directories, which are mostly caches and history, only if they were named.
pub(super) fn files<V>(root: &Path, names: &NameFilter, task: &Task, visitor: impl Fn() -> V)
where
    V: FnMut(Result<&DirEntry, ignore::Error>) + Send,
{
    let named_hidden = names.hidden_directories();
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).current_dir(&task.place.directory).filter_entry(move |entry| {
        let name = entry.file_name();
        let hidden = || name.as_bytes().starts_with(b".") && !named_hidden.iter().any(|glob| glob.is_match(name));
        let kernel = || KERNEL_DIRECTORIES.iter().any(|directory| entry.path().as_os_str() == *directory);
        !is_directory(entry) || !(hidden() || kernel())
    });
    walk.build_parallel().run(|| {
        let mut visit = visitor();
        Box::new(move |found| {
            match found {
                Ok(entry) if is_directory(&entry) => {}
                Ok(entry) if names.admits(relative(&entry, root)) => visit(Ok(&entry)),
                Err(error) if error.is_io() => visit(Err(error)),
                // A line that cannot be parsed in somebody's ignore file hides no result.
                _ => {}
            }
            if task.proceed().is_ok() { WalkState::Continue } else { WalkState::Quit }
        })
    });
}

fn is_directory(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn relative<'a>(entry: &'a DirEntry, root: &Path) -> &'a Path {
    let below = entry.path().strip_prefix(root).ok().filter(|_| entry.depth() > 0);
    below.unwrap_or(Path::new(entry.file_name()))
}
