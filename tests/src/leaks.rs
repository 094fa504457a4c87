//! Looks for secrets where they must never be. Every rig does so when it is dropped.

use std::fs;
use std::path::{Path, PathBuf};

use posel_config::{Profile, Variables};

use crate::{Rig, ScriptedModel};

/// Shorter entries of `.env` are settings, which turn up anywhere.
const SHORTEST: usize = 8;

impl Rig {
    /// The files under the rig's root that hold `text`, apart from executables.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        files_holding(self.root(), text)
    }

    /// Panics if an entry of `.env` or a planted secret is in a model's request, a log or the database.
    pub(crate) fn assert_no_leak(&self, mut secrets: Vec<(String, String)>, model: Option<&ScriptedModel>) {
        let profile = Profile::at(self.profile());
        let variables = Variables::load(&profile).unwrap_or_default();
        let entries = variables.secrets().filter(|(_, value)| value.len() >= SHORTEST);
        secrets.extend(entries.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let requests = model.map(ScriptedModel::requests).unwrap_or_default();
        for (name, value) in secrets {
            let quoted = serde_json::to_string(&value).unwrap();
            for spelling in [&value, &quoted[1..quoted.len() - 1]] {
                assert!(
                    !requests.iter().any(|request| memchr::memmem::find(&request.bytes, spelling.as_bytes()).is_some()),
                    "the secret {name} is in a model's request"
                );
                let mut files =
                    [self.profile(), self.root().join("tmp")].map(|root| files_holding(&root, spelling)).concat();
                files.retain(|file| !file.ends_with(".env") && !file.ends_with("config.yaml"));
                assert!(files.is_empty(), "the secret {name} is in {files:?}");
            }
        }
    }
}

fn files_holding(directory: &Path, text: &str) -> Vec<PathBuf> {
    let holds =
        |bytes: Vec<u8>| !bytes.starts_with(b"\x7fELF") && memchr::memmem::find(&bytes, text.as_bytes()).is_some();
    let search = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_holding(&entry.path(), text),
        Ok(kind) if kind.is_file() && fs::read(entry.path()).is_ok_and(holds) => vec![entry.path()],
        _ => Vec::new(),
    };
    fs::read_dir(directory).into_iter().flatten().flatten().flat_map(search).collect()
}
