//! The `Host` aliases of an SSH configuration. Only their names are read here: `ssh -G` says what they mean.

use std::{
    fs,
    path::{Path, PathBuf},
};

use posel_config::{
    ConfigError, LineError, Watch,
    file::{read_lossy, resolve_path},
};

use crate::{check_name, pattern::Pattern};

const MAX_MIB: u64 = 16;
/// As in OpenSSH.
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 10_000;
/// On one `Host` line, each of whose names is tried against them all.
const MAX_EXCLUSIONS: usize = 256;

#[derive(Default)]
pub(crate) struct Aliases {
    pub names: Vec<String>,
    pub watch: Watch,
    files: usize,
}

impl Aliases {
    /// Reads the given file as `ssh -F` would, or else the user's and the system's.
    pub fn read(ssh_config: Option<&Path>) -> Result<Self, ConfigError> {
        let mut aliases = Self::default();
        let user = resolve_path("~/.ssh", Path::new("/"));
        if let Some(path) = ssh_config {
            aliases.read_file(path, &user, &[])?;
            return Ok(aliases);
        }
        for (dir, name) in [(user.as_path(), "config"), (Path::new("/etc/ssh"), "ssh_config")] {
            aliases.read_if_there(&dir.join(name), dir, &[])?;
        }
        Ok(aliases)
    }

    fn read_if_there(&mut self, path: &Path, base: &Path, within: &[Vec<String>]) -> Result<(), ConfigError> {
        if path.is_file() {
            return self.read_file(path, base, within);
        }
        self.watch.add(path);
        Ok(())
    }

    /// `within` holds the patterns of the `Host` blocks around the `Include` lines that led here.
    fn read_file(&mut self, path: &Path, base: &Path, within: &[Vec<String>]) -> Result<(), ConfigError> {
        self.files += 1;
        self.watch.add(path);
        let text = read_lossy(path, MAX_MIB)?;
        let mut block = vec!["*".to_owned()];
        for (index, line) in text.lines().enumerate() {
            let fail = |message: &str| LineError::new(index + 1, message).in_file(path);
            if line.trim_end().contains('\r') {
                return Err(fail("lines end with a bare carriage return, which ssh does not read"));
            }
            let Some((keyword, rest)) = line.trim().split_once([' ', '\t', '=']) else { continue };
            let words = || {
                shlex::split(rest.trim_start_matches([' ', '\t', '='])).ok_or_else(|| fail("a quote is never closed"))
            };
            match keyword.to_ascii_lowercase().as_str() {
                "host" => {
                    block = words()?;
                    let excluded: Vec<_> = block.iter().filter_map(|word| word.strip_prefix('!')).collect();
                    if excluded.len() > MAX_EXCLUSIONS {
                        return Err(fail(&format!("past the limit of {MAX_EXCLUSIONS} patterns with `!`")));
                    }
                    let applies = |name: &str| {
                        !excluded.iter().any(|pattern| Pattern::wildcards(pattern).matches(name))
                            && within.iter().all(|block| covers(block, name))
                    };
                    self.names.extend(block.iter().filter(|name| check_name(name).is_ok() && applies(name)).cloned());
                }
                "match" => block = vec!["*".to_owned()],
                "include" => {
                    let within = [within, std::slice::from_ref(&block)].concat();
                    for pattern in words()? {
                        for included in self.glob(&resolve_path(pattern, base)) {
                            if within.len() > MAX_DEPTH || self.files > MAX_FILES {
                                return Err(fail(&format!(
                                    "Include goes past the limit of {MAX_DEPTH} levels or {MAX_FILES} files"
                                )));
                            }
                            self.read_if_there(&included, base, &within)?;
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn glob(&mut self, pattern: &Path) -> Vec<PathBuf> {
        let mut paths = vec![PathBuf::new()];
        for part in pattern {
            let text = part.to_string_lossy();
            let Some(glob) = text.contains(['*', '?', '[']).then(|| globset::Glob::new(&text).ok()).flatten() else {
                paths.iter_mut().for_each(|path| path.push(part));
                continue;
            };
            let glob = glob.compile_matcher();
            paths.iter().for_each(|dir| self.watch.add(dir));
            let entries = paths.iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
            let is_visible =
                |name: &std::ffi::OsStr| text.starts_with('.') || !name.as_encoded_bytes().starts_with(b".");
            let found = entries.filter(|entry| is_visible(&entry.file_name()) && glob.is_match(entry.file_name()));
            paths = found.map(|entry| entry.path()).take(MAX_FILES + 1).collect();
        }
        paths
    }
}

fn covers(block: &[String], name: &str) -> bool {
    let matches = |pattern: &str| Pattern::wildcards(pattern).matches(name);
    block.iter().any(|pattern| matches(pattern)) && !block.iter().filter_map(|word| word.strip_prefix('!')).any(matches)
}
