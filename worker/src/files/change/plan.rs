//! What a change would leave in each file. Nothing is written here.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use posel_proto::{ChangeKind, FileRefusal, ReplaceText, WriteFile};

use super::original::{Original, identity};
use super::protection;
use crate::files::edit::{self, Edited, FilePatch, Mismatch};
use crate::files::encoding::{self, Encoding};
use crate::files::error::Problem;
use crate::files::place::{real_entry, real_path};
use crate::files::{FileError, Task, similar_names};

#[derive(Clone)]
pub(super) struct Name {
    pub shown: PathBuf,
    pub real: PathBuf,
}

#[derive(Clone, Copy)]
enum Links {
    Followed,
    /// Deleting or moving a link affects the link.
    Kept,
}

impl Name {
    fn new(path: &str, links: Links, protected: &[String], task: &Task) -> Result<Self, FileError> {
        let shown = task.place.locate(path)?;
        if path.ends_with('/') {
            return Err(Problem::Directory.at(&shown));
        }
        let real = match links {
            Links::Followed => real_path(&shown),
            Links::Kept => real_entry(&shown),
        };
        let name = Self { real: real.map_err(FileError::writing(&shown))?, shown };
        protection::check_allowed(&name, protected)?;
        Ok(name)
    }
}

enum Content {
    Untouched,
    New(Vec<u8>),
    Removed,
}

pub(super) struct Planned {
    pub name: Name,
    pub original: Option<Original>,
    pub destination: Option<Name>,
    content: Content,
}

impl Planned {
    pub fn before(&self) -> Option<&[u8]> {
        self.original.as_ref().map(|original| &original.content[..])
    }

    pub fn after(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Untouched => self.before(),
            Content::New(content) => Some(content),
            Content::Removed => None,
        }
    }

    pub fn kind(&self) -> ChangeKind {
        match (self.before(), self.after()) {
            (before, after) if before == after => ChangeKind::Unchanged,
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}

#[derive(Default)]
pub(super) struct Plan {
    /// By real path.
    pub files: BTreeMap<PathBuf, Planned>,
    pub replacements: u64,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn write(write: &WriteFile, protected: &[String], task: &Task) -> Result<Self, FileError> {
        let name = Name::new(&write.path, Links::Followed, protected, task)?;
        let mut plan = Self::lock([&name], task)?;
        let (before, after) = (plan.file(&name)?.before().unwrap_or_default(), write.content.as_bytes());
        let foreign = encoding::decode(before).is_some_and(|text| str::from_utf8(&text).is_err());
        // This is what a read showed in place of each letter that it could not decode.
        if foreign && write.content.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Problem::ForeignEncoding.at(&name.shown));
        }
        let has_crlf = |content| memmem::find(content, b"\r\n").is_some();
        let lost = [
            (has_crlf(before) && !has_crlf(after) && after.contains(&b'\n'), "had CRLF line endings, and now has LF"),
            (foreign || Encoding::of(before) != Encoding::of(after), "had another encoding or byte order mark"),
        ];
        let lost = lost
            .iter()
            .filter(|(is_lost, _)| *is_lost && !before.is_empty())
            .map(|(_, what)| *what)
            .collect::<Vec<_>>();
        plan.notes
            .extend(lost.iter().map(|what| format!("{} {what}; a patch would have kept that", name.shown.display())));
        plan.file(&name)?.content = Content::New(after.to_vec());
        Ok(plan)
    }

    pub fn replace(replace: &ReplaceText, protected: &[String], task: &Task) -> Result<Self, FileError> {
        let ReplaceText { path, old_text, new_text, all } = replace;
        if old_text.is_empty() {
            return Err(FileError::Argument("the old text is empty"));
        }
        if old_text == new_text {
            return Err(FileError::Argument("the old and the new text are the same"));
        }
        let name = Name::new(path, Links::Followed, protected, task)?;
        let mut plan = Self::lock([&name], task)?;
        plan.edit(&name, new_text.is_ascii(), task, |text| edit::replace(text, old_text, new_text, *all))?;
        Ok(plan)
    }

    pub fn patch(patches: &[FilePatch], protected: &[String], task: &Task) -> Result<Self, FileError> {
        let name_of = |patch: &FilePatch| match *patch {
            FilePatch::Add { path, .. } | FilePatch::Update { path, move_to: None, .. } => {
                Name::new(path, Links::Followed, protected, task)
            }
            FilePatch::Delete { path } | FilePatch::Update { path, .. } => {
                Name::new(path, Links::Kept, protected, task)
            }
        };
        let names = patches.iter().map(name_of).collect::<Result<Vec<_>, _>>()?;
        let mut plan = Self::lock(&names, task)?;
        for (patch, name) in patches.iter().zip(&names) {
            task.proceed()?;
            let file = plan.file(name)?;
            match (patch, file.after()) {
                _ if file.destination.is_some() => return Err(Problem::NamedTwice.at(&name.shown)),
                (FilePatch::Add { .. }, Some(_)) => return Err(Problem::Exists.at(&name.shown)),
                (FilePatch::Add { content, .. }, None) => file.content = Content::New(content.clone().into_bytes()),
                (_, None) => return Err(similar_names::missing(&name.shown)),
                (FilePatch::Delete { .. }, _) => file.content = Content::Removed,
                (FilePatch::Update { move_to, hunks, .. }, _) => {
                    if !hunks.is_empty() {
                        let ascii = hunks.iter().all(|hunk| hunk.adds_only_ascii());
                        plan.edit(name, ascii, task, |text| edit::apply_hunks(text, hunks))?;
                    }
                    if let Some(destination) = move_to {
                        plan.relocate(name, Name::new(destination, Links::Kept, protected, task)?)?;
                    }
                }
            }
        }
        Ok(plan)
    }

    /// Locks in the order of the paths, so that two changes never wait for each other.
    fn lock<'a>(names: impl IntoIterator<Item = &'a Name>, task: &Task) -> Result<Self, FileError> {
        let ordered: BTreeMap<&Path, &Name> = names.into_iter().map(|name| (&*name.real, name)).collect();
        let (mut plan, mut locked) = (Self::default(), HashSet::new());
        for (real, name) in ordered {
            if fs::symlink_metadata(real).is_ok_and(|metadata| locked.contains(&identity(&metadata))) {
                return Err(Problem::NamedTwice.at(&name.shown));
            }
            let original = Original::load(real, task)?;
            locked.extend(original.as_ref().map(|original| identity(&original.metadata)));
            let planned = Planned { name: name.clone(), original, destination: None, content: Content::Untouched };
            plan.files.insert(real.to_owned(), planned);
        }
        Ok(plan)
    }

    fn file(&mut self, name: &Name) -> Result<&mut Planned, FileError> {
        self.files.get_mut(&name.real).ok_or_else(|| similar_names::missing(&name.shown))
    }

    fn edit(
        &mut self,
        name: &Name,
        adds_only_ascii: bool,
        task: &Task,
        edit: impl Fn(&[u8]) -> Result<Edited, Mismatch>,
    ) -> Result<(), FileError> {
        let (file, path) = (self.file(name)?, &name.shown);
        if file.original.as_ref().is_some_and(|original| original.metadata.is_symlink()) {
            return Err(FileError::Argument("a symbolic link cannot be edited and moved in one patch"));
        }
        let stored = file.after().ok_or_else(|| similar_names::missing(path))?;
        let text = encoding::decode(stored).ok_or_else(|| Problem::Binary.at(path))?;
        if !adds_only_ascii && str::from_utf8(&text).is_err() {
            return Err(Problem::ForeignEncoding.at(path));
        }
        let edited = match edit(&text) {
            Ok(edited) => edited,
            Err(mismatch) => {
                let candidates = Some(mismatch.quote(&text, task.limits).map_err(FileError::reading(path))?);
                let reason = format!("nothing was changed: in {}, {mismatch}", path.display());
                return Err(FileRefusal { reason, candidates, similar_files: Vec::new() }.into());
            }
        };
        file.content = Content::New(Encoding::of(stored).encode(edited.text).ok_or_else(|| Problem::Binary.at(path))?);
        self.replacements += edited.replacements;
        if edited.forgave_whitespace {
            self.notes.push(format!("in {} the old text matched with different whitespace", path.display()));
        }
        Ok(())
    }

    fn relocate(&mut self, name: &Name, destination: Name) -> Result<(), FileError> {
        if destination.real == name.real {
            return Ok(());
        }
        if fs::symlink_metadata(&destination.real).is_ok() {
            return Err(Problem::Exists.at(&destination.shown));
        }
        let mut destinations = self.files.values().filter_map(|file| file.destination.as_ref());
        if self.files.contains_key(&destination.real) || destinations.any(|other| other.real == destination.real) {
            return Err(Problem::NamedTwice.at(&destination.shown));
        }
        self.file(name)?.destination = Some(destination);
        Ok(())
    }
}
