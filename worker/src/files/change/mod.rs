//! Changing files: lock them, work out their new contents in memory, then put all in place or none.

mod commit;
mod diff;
mod original;
mod plan;
mod protection;

#[cfg(test)]
pub(super) use commit::Store;
use plan::{Plan, Planned};
use posel_proto::change_files::Change;
use posel_proto::{ChangeFiles, ChangeKind, FileChange, FileChanges};
use sha2::{Digest, Sha256};

use super::edit::parse_patch;
use super::error::Problem;
use super::quote::Quoter;
use super::{FileError, Task};

/// How often to start again when a process that takes no lock changes a file under us.
const MAX_ATTEMPTS: u32 = 5;

pub(super) fn change(request: &ChangeFiles, task: &Task) -> Result<FileChanges, FileError> {
    change_through(commit::store_durably, request, task)
}

pub(super) fn change_through(
    store: commit::Store,
    request: &ChangeFiles,
    task: &Task,
) -> Result<FileChanges, FileError> {
    let mut attempts = 1;
    loop {
        match attempt(store, request, task) {
            Err(FileError::Unsuitable { problem: Problem::Contended, .. }) if attempts < MAX_ATTEMPTS => attempts += 1,
            outcome => return outcome,
        }
    }
}

fn attempt(store: commit::Store, request: &ChangeFiles, task: &Task) -> Result<FileChanges, FileError> {
    let protected = &request.protected_paths;
    let mut plan = match request.change.as_ref().ok_or(FileError::UnknownOperation)? {
        Change::Write(write) => Plan::write(write, protected, task)?,
        Change::Replace(replace) => Plan::replace(replace, protected, task)?,
        Change::Patch(patch) => Plan::patch(&parse_patch(patch)?, protected, task)?,
    };
    let fingerprint = fingerprint(&plan);
    if !request.expected_fingerprints.is_empty() && !request.expected_fingerprints.contains(&fingerprint) {
        return Err(FileError::Outdated);
    }
    for file in plan.files.values().filter(|file| file.kind() == ChangeKind::Modified) {
        plan.notes.extend(protection::check_writable(file)?);
    }

    let mut quoter = Quoter::new(task.limits);
    let files = plan.files.values().map(|file| describe(file, &mut quoter)).collect::<Result<_, _>>()?;
    if !request.preview {
        let notes = commit::commit(&plan, store, task)?;
        plan.notes.extend(notes);
    }
    Ok(FileChanges { files, fingerprint, replacements: plan.replacements, notes: plan.notes })
}

fn fingerprint(plan: &Plan) -> String {
    let mut hasher = Sha256::new();
    for file in plan.files.values() {
        let destination = file.destination.as_ref().map(|destination| destination.real.as_os_str().as_encoded_bytes());
        for part in [Some(file.name.real.as_os_str().as_encoded_bytes()), destination, file.before()] {
            hasher.update(part.map_or(u64::MAX, |part| part.len() as u64).to_be_bytes());
            hasher.update(part.unwrap_or_default());
        }
    }
    hex::encode(hasher.finalize())
}

fn describe(file: &Planned, quoter: &mut Quoter) -> Result<FileChange, FileError> {
    let name = file.destination.as_ref().unwrap_or(&file.name);
    let diff = diff::quote(file.before().unwrap_or_default(), file.after().unwrap_or_default(), quoter);
    let diff = diff.transpose().map_err(FileError::reading(&name.shown))?;
    Ok(FileChange {
        path: name.shown.display().to_string(),
        real_path: name.real.display().to_string(),
        kind: file.kind().into(),
        size: file.after().map_or(0, |content| content.len() as u64),
        sha256: file.after().map(|content| hex::encode(Sha256::digest(content))).unwrap_or_default(),
        directories_created: name.real.parent().is_some_and(|directory| !directory.exists()),
        diff_truncated: diff.as_ref().is_some_and(|diff| diff.truncated),
        diff: diff.map(|diff| diff.quote),
        moved_from: file.destination.as_ref().map(|_| file.name.real.display().to_string()).unwrap_or_default(),
    })
}
