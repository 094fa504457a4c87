use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::files::FileError;

/// Globs that a file must all pass. One that starts with `!` excludes.
#[derive(Default)]
pub(super) struct NameFilter {
    globs: Vec<(GlobMatcher, bool)>,
    /// Parts of the globs that start with a dot: the hidden directories that were asked for.
    hidden: Vec<GlobMatcher>,
}

impl NameFilter {
    /// The glob may match at any depth, unless it starts with `/` or `./`.
    pub fn require(&mut self, glob: &str) -> Result<(), FileError> {
        if glob.is_empty() {
            return Ok(());
        }
        let (glob, wanted) = glob.strip_prefix('!').map_or((glob, true), |rest| (rest, false));
        let anchored = glob.strip_prefix("./").or(glob.strip_prefix('/'));
        let glob = anchored.map_or_else(|| format!("**/{glob}"), str::to_owned);
        if wanted && let Some((directories, _)) = glob.rsplit_once('/') {
            let named = directories.split('/').filter(|part| part.starts_with('.'));
            self.hidden.extend(named.filter_map(|part| compile(part).ok()));
        }
        self.globs.push((compile(&glob)?, wanted));
        Ok(())
    }

    /// As [`Self::require`], but a plain word may be any part of the name.
    pub fn require_loosely(&mut self, glob: &str) -> Result<(), FileError> {
        let plain = !glob.is_empty() && !glob.contains(['*', '?', '[', '{', '/', '!']);
        if plain { self.require(&format!("*{glob}*")) } else { self.require(glob) }
    }

    pub fn admits(&self, relative: &Path) -> bool {
        self.globs.iter().all(|(glob, wanted)| glob.is_match(relative) == *wanted)
    }

    pub fn hidden_directories(&self) -> Vec<GlobMatcher> {
        self.hidden.clone()
    }
}

fn compile(glob: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(glob).literal_separator(true).build()?.compile_matcher())
}
