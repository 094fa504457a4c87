//! Works out an agent's new state from what its shell reported.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use posel_proto::{Context, ShellState, text};

use super::environment::Environment;
use super::exports;

/// Variables that a shell sets or drops by itself, or that would carry its options into the next one.
const NOISE: [&str; 10] =
    ["_", "SHLVL", "PWD", "PS1", "PS2", "SHELLOPTS", "BASHOPTS", "COLUMNS", "LINES", "POSEL_TARGET"];
/// Linux starts no program with a larger variable, so keeping one would break every later command.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 2;
/// Half of what Linux usually allows for arguments and environment together.
const MAX_EXPORTED_BYTES: usize = 1 << 20;

/// A shell as it was when it ended.
pub struct Snapshot {
    pub directory: OsString,
    pub exports: Environment,
}

impl Snapshot {
    pub fn parse(report: &[u8]) -> Option<Self> {
        let [directory, listing, []] = report.split(|byte| *byte == 0).collect::<Vec<_>>()[..] else { return None };
        let directory = OsStr::from_bytes(directory.strip_suffix(b"\n").unwrap_or(directory)).to_owned();
        Some(Self { directory, exports: exports::parse(listing) })
    }
}

/// What a shell was started with.
pub struct Origin {
    pub context: Context,
    /// The environment of an agent that has no state.
    pub base: Environment,
    pub given: Environment,
}

impl Origin {
    /// The agent's state as it was, in another directory.
    pub fn moved_to(&self, directory: &OsStr) -> ShellState {
        ShellState { directory: text::encode(directory), ..self.context.state.clone().unwrap_or_default() }
    }

    /// The agent's state with the changes that the command made.
    pub fn state_after(&self, shell: &Snapshot) -> ShellState {
        let mut state = if self.context.workdir.is_empty() && shell.directory.as_bytes().starts_with(b"/") {
            self.moved_to(&shell.directory)
        } else {
            self.context.state.clone().unwrap_or_default()
        };
        let mut unset: BTreeSet<String> = state.unset.drain(..).collect();
        let mut size: usize = state.exported.iter().map(|(name, value)| name.len() + value.len()).sum();

        let names: BTreeSet<&OsString> = self.given.keys().chain(shell.exports.keys()).collect();
        for variable in names {
            let value = shell.exports.get(variable);
            let Some(name) = variable.to_str().filter(|name| self.is_state(name)) else { continue };
            // A shell drops an OLDPWD that names no directory.
            if value == self.given.get(variable) || (name == "OLDPWD" && value.is_none()) {
                continue;
            }
            size -= state.exported.remove(name).map_or(0, |old| name.len() + old.len());
            unset.remove(name);
            match value {
                _ if value == self.base.get(variable) => {}
                Some(value) => {
                    let value = text::encode(value);
                    let bytes = name.len() + value.len();
                    if bytes <= MAX_VARIABLE_BYTES && size + bytes <= MAX_EXPORTED_BYTES {
                        size += bytes;
                        state.exported.insert(name.to_owned(), value);
                    }
                }
                None => {
                    unset.insert(name.to_owned());
                }
            }
        }
        ShellState { unset: unset.into_iter().collect(), ..state }
    }

    fn is_state(&self, name: &str) -> bool {
        // Shells do not list inherited names that they could not assign, so those would seem to be unset.
        let assignable = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        assignable && !NOISE.contains(&name) && !self.context.secrets.contains_key(name)
    }
}
