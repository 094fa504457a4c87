//! Finds the files of an inventory source, and the format of each.

use std::{
    fs,
    path::{Path, PathBuf},
};

use posel_config::{ConfigError, LineError, Watch, file::read_text};

use super::{
    graph::{ALL, Graph},
    ini,
    variables::{VAULT_HEADER, Vars},
    yaml,
};
use crate::selector::split_terms;

const MAX_MIB: u64 = 64;
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 200_000;

/// What Ansible passes over in an inventory's directory.
const SKIPPED_NAMES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];
const SKIPPED_EXTENSIONS: [&str; 11] = ["bak", "cfg", "md", "orig", "pyc", "pyo", "retry", "rpm", "rst", "swp", "txt"];

/// Reads files, and remembers them for reloading.
#[derive(Default)]
pub(super) struct Reader {
    pub watch: Watch,
    pub notices: Vec<String>,
    entries_seen: usize,
}

impl Reader {
    /// Returns the directory whose `group_vars` and `host_vars` go with the source.
    pub fn read_source(&mut self, source: &str, graph: &mut Graph) -> Result<Option<PathBuf>, ConfigError> {
        let path = Path::new(source);
        if source.contains(',') && !path.exists() && !source.contains('/') {
            let invalid = |message| ConfigError::Invalid(format!("in the inventory's list of hosts: {message}"));
            split_terms(source).try_for_each(|host| graph.add_hosts(host, ALL, &Vars::default())).map_err(invalid)?;
            return Ok(None);
        }
        let path = std::path::absolute(path).map_err(ConfigError::io(path))?;
        let is_inventory = |path: &Path| {
            !SKIPPED_NAMES.iter().any(|name| path.ends_with(name)) && !SKIPPED_EXTENSIONS.contains(&extension(path))
        };
        for file in self.files(&path, &is_inventory, 0)? {
            read_file(&file, &self.text(&file)?, graph).map_err(|error| error.in_file(&file))?;
        }
        Ok(if path.is_dir() { Some(path) } else { path.parent().map(Path::to_owned) })
    }

    pub fn text(&mut self, path: &Path) -> Result<String, ConfigError> {
        self.watch.add(path);
        read_text(path, MAX_MIB)
    }

    /// A file itself, or the wanted files under a directory, in Ansible's order.
    pub fn files(
        &mut self,
        path: &Path,
        wanted: &dyn Fn(&Path) -> bool,
        depth: usize,
    ) -> Result<Vec<PathBuf>, ConfigError> {
        if !path.is_dir() {
            return Ok(vec![path.to_owned()]);
        }
        if depth > MAX_DEPTH {
            return Err(ConfigError::Invalid(format!("{} is nested deeper than {MAX_DEPTH} levels", path.display())));
        }
        let mut files = Vec::new();
        for entry in self.entries(path)?.iter().filter(|entry| wanted(entry) && (entry.is_file() || entry.is_dir())) {
            files.extend(self.files(entry, wanted, depth + 1)?);
        }
        Ok(files)
    }

    /// A directory's entries by name, without hidden ones and editors' backups. A missing directory has none.
    pub fn entries(&mut self, dir: &Path) -> Result<Vec<PathBuf>, ConfigError> {
        self.watch.add(dir);
        if !dir.is_dir() {
            return Ok(Vec::new());
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(dir).map_err(ConfigError::io(dir))? {
            let name = entry.map_err(ConfigError::io(dir))?.file_name();
            self.entries_seen += 1;
            if self.entries_seen > MAX_FILES {
                return Err(ConfigError::Invalid(format!("{}: past the limit of {MAX_FILES} files", dir.display())));
            }
            if !matches!(name.as_encoded_bytes(), [b'.', ..] | [.., b'~']) {
                paths.push(dir.join(name));
            }
        }
        paths.sort();
        Ok(paths)
    }
}

pub(super) fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

fn read_file(path: &Path, text: &str, graph: &mut Graph) -> Result<(), LineError> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let first = first.unwrap_or_default();
    let opens_map = first.split_whitespace().next().is_some_and(|word| word.ends_with(':') && !word.ends_with("::"));
    let looks_like_yaml = opens_map || first.starts_with(['{', '-', '%']);
    match extension(path) {
        _ if text.starts_with("#!") => Err(LineError::new(1, yaml::DYNAMIC)),
        _ if text.starts_with(VAULT_HEADER) => Err(LineError::new(1, "a vault-encrypted inventory cannot be read")),
        "toml" => Err(LineError::new(1, "TOML is not read; use the output of `ansible-inventory -i THIS --list`")),
        "yml" | "yaml" | "json" => yaml::read(text, graph),
        other if other != "ini" && looks_like_yaml => yaml::read(text, graph),
        _ => ini::read(text, graph),
    }
}
