//! A change to files: its checks, its preview for an approval, and its result.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use indexmap::IndexMap;
use posel_guard::Masker;
use posel_inventory::{Target, fold_names};
use posel_proto::{
    ChangeFiles, ChangeKind, FileChange, FileChanges, change_files::Change, file_operation::Operation, file_result,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Request, present, shown, without_blanks};
use crate::{
    door::Call,
    fleet,
    session::Session,
    tools::{Action, Plan, ToolError, ToolOutput},
};

/// An operator is shown more of a diff than a model is.
const PREVIEW_BYTES: usize = 256 << 10;
/// Stands for a target that gave no preview. It matches no files, so that target is not changed unseen.
const NO_FINGERPRINT: &str = "none";

pub struct Edit {
    pub(super) change: Change,
    pub sudo: bool,
}

/// What an edit would do.
#[derive(Default)]
pub struct Preview {
    /// On any of the targets, with symbolic links followed.
    pub real_paths: BTreeSet<String>,
    /// Masked. Each distinct diff or failure is given once, under its targets' names.
    pub diff: String,
    /// Put in the call's start, they make the edit refuse any file that is no longer as it was previewed.
    pub fingerprints: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct TargetPreview {
    real_paths: Vec<String>,
    diff: String,
    fingerprint: String,
}

impl Edit {
    /// As the caller wrote them.
    pub fn paths(&self) -> Vec<&str> {
        match &self.change {
            Change::Write(write) => vec![&write.path],
            Change::Replace(replace) => vec![&replace.path],
            Change::Patch(patch) => {
                let headers = patch.lines().filter_map(|line| line.strip_prefix("***")?.split_once(':'));
                headers.flat_map(|(_, paths)| paths.split(" -> ")).map(str::trim).collect()
            }
        }
    }

    pub(super) fn plan(self, session: &Arc<Session>, on: Option<&str>) -> Result<Plan, ToolError> {
        if let Some(mask) = self.added_mask(session.masker()) {
            return Err(ToolError::failed(format!(
                "nothing was written: {mask} is a mask that hides a secret, and writing it would lose the secret. \
                 Use patch on only the text around it; to put a secret in a file, name its variable in a command"
            )));
        }
        Ok(Plan { targets: session.select(on)?, action: Action::Edit(self) })
    }

    /// A mask that the old text has too is harmless: the edit applies only if the file holds those very characters.
    fn added_mask(&self, masker: &Masker) -> Option<String> {
        let weighted: Vec<(&str, i64)> = match &self.change {
            Change::Write(write) => vec![(&write.content, 1)],
            Change::Replace(replace) => vec![(&replace.new_text, 1), (&replace.old_text, -1)],
            Change::Patch(patch) => patch
                .lines()
                .map(|line| (line, i64::from(line.starts_with('+')) - i64::from(line.starts_with('-'))))
                .collect(),
        };
        let mut balance = BTreeMap::<_, i64>::new();
        for (text, weight) in weighted {
            masker.masks_in(text).for_each(|mask| *balance.entry(mask).or_default() += weight);
        }
        balance.into_iter().find(|(_, added)| *added > 0).map(|(mask, _)| mask.to_owned())
    }

    /// Asks each target what the edit would do there. Nothing is written or journalled.
    pub async fn preview(&self, session: &Arc<Session>, targets: &[Arc<Target>]) -> Result<Preview, ToolError> {
        let describe = |result, masker: &Masker| {
            let file_result::Result::Changes(changes) = result else { return None };
            let paths = changes.files.iter().flat_map(|file| [&file.real_path, &file.moved_from]);
            let real_paths = paths.filter(|path| !path.is_empty()).cloned().collect();
            let diff = diff(&changes.files, masker);
            Some(json!(TargetPreview { real_paths, diff, fingerprint: changes.fingerprint }))
        };
        let present = |result| present(result, session.masker(), describe);
        let request = self.request(session, ChangeFiles { preview: true, ..ChangeFiles::default() }, PREVIEW_BYTES);

        let (mut preview, mut alike) = (Preview::default(), IndexMap::<String, Vec<String>>::new());
        for (report, fields) in fleet::look(session, targets, &request.order(&present)).await? {
            let seen = serde_json::from_slice(&fields).unwrap_or_else(|_| TargetPreview {
                diff: format!("no change: {}\n", session.masker().mask(&report.error)),
                fingerprint: NO_FINGERPRINT.to_owned(),
                real_paths: Vec::new(),
            });
            preview.real_paths.extend(seen.real_paths);
            preview.fingerprints.push(seen.fingerprint);
            alike.entry(seen.diff).or_default().push(report.target);
        }
        preview.fingerprints.sort_unstable();
        preview.fingerprints.dedup();
        for (diff, names) in &alike {
            if alike.len() > 1 {
                preview.diff.extend([&fold_names(&names.iter().map(String::as_str).collect::<Vec<_>>()), ":\n"]);
            }
            preview.diff.push_str(diff);
        }
        Ok(preview)
    }

    pub(super) async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let approved =
            call.session.journal.view().calls.get(&call.position).map(|call| call.start.fingerprints.clone());
        let options = ChangeFiles { expected_fingerprints: approved.unwrap_or_default(), ..ChangeFiles::default() };
        let describe = |result, masker: &Masker| match result {
            file_result::Result::Changes(changes) => Some(self.outcome(&changes, masker)),
            _ => None,
        };
        self.request(&call.session, options, call.limit / 2).run(call, describe).await
    }

    fn request(&self, session: &Session, options: ChangeFiles, page_bytes: usize) -> Request {
        let protected_paths = session.controller.own_paths();
        let change = ChangeFiles { change: Some(self.change.clone()), protected_paths, ..options };
        let description = format!("edit {}", self.paths().join(", "));
        Request { operation: Operation::Change(change), description, sudo: self.sudo, page_bytes }
    }

    fn outcome(&self, changes: &FileChanges, masker: &Masker) -> Value {
        let paths =
            |kind| changes.files.iter().filter(|file| file.kind() == kind).map(|file| &file.path).collect::<Vec<_>>();
        let moves = changes.files.iter().filter(|file| !file.moved_from.is_empty());
        let only = changes.files.first().filter(|_| changes.files.len() == 1);
        let written = only.filter(|_| matches!(self.change, Change::Write(_)));
        // Whoever has just written a whole new file need not read it again.
        let is_new = written.is_some_and(|file| file.kind() == ChangeKind::Created);
        let fields = json!({
            "success": true,
            "resolved_path": written.map(|file| &file.path),
            "real_path": only.filter(|file| file.real_path != file.path).map(|file| &file.real_path),
            "bytes_written": written.map(|file| file.size),
            "sha256": written.map(|file| &file.sha256),
            "dirs_created": changes.files.iter().any(|file| file.directories_created),
            "files_modified": paths(ChangeKind::Modified),
            "files_created": paths(ChangeKind::Created),
            "files_deleted": paths(ChangeKind::Deleted),
            "files_moved": moves.map(|file| json!({ "from": file.moved_from, "to": file.path })).collect::<Vec<_>>(),
            "unchanged": changes.files.iter().all(is_untouched),
            "replacements": (matches!(&self.change, Change::Replace(replace) if replace.all)).then_some(changes.replacements),
            "diff": (!is_new).then(|| diff(&changes.files, masker)),
            "notes": changes.notes,
        });
        without_blanks(fields, &[])
    }
}

fn is_untouched(file: &FileChange) -> bool {
    file.kind() == ChangeKind::Unchanged && file.moved_from.is_empty()
}

fn diff(files: &[FileChange], masker: &Masker) -> String {
    let of_file = |file: &FileChange| {
        let (old, new) = match (file.kind(), file.real_path.as_str()) {
            (ChangeKind::Created, path) => ("/dev/null", path),
            (ChangeKind::Deleted, path) => (path, "/dev/null"),
            (_, path) if file.moved_from.is_empty() => (path, path),
            (_, path) => (file.moved_from.as_str(), path),
        };
        let hunks =
            file.diff.as_ref().map_or("Binary content differs\n".to_owned(), |quote| shown::hunks(quote, masker));
        let more = if file.diff_truncated { "[… the diff goes on …]\n" } else { "" };
        format!("--- {old}\n+++ {new}\n{hunks}{more}")
    };
    files.iter().filter(|file| !is_untouched(file)).map(of_file).collect()
}
