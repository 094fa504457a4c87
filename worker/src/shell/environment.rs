//! The environment of a command, in layers: the base, the worker's defaults, the agent's exports, then this
//! call's target and secrets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use posel_proto::{Context, OutputMode, Process, ShellState, text};

use crate::system::own_binary;
use crate::{calls_back, modes};

pub type Environment = BTreeMap<OsString, OsString>;

const EDITORS: [&str; 3] = ["EDITOR", "VISUAL", "GIT_EDITOR"];
/// These fall back on `EDITORS`, so they are replaced only when they are there.
const OTHER_EDITORS: [&str; 6] =
    ["GIT_SEQUENCE_EDITOR", "SUDO_EDITOR", "SYSTEMD_EDITOR", "KUBE_EDITOR", "SVN_EDITOR", "HGEDITOR"];
const PAGERS: [&str; 5] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER", "AWS_PAGER"];
const NO_PROMPTS: [(&str, &str); 3] =
    [("GIT_TERMINAL_PROMPT", "0"), ("GCM_INTERACTIVE", "never"), ("DEBIAN_FRONTEND", "noninteractive")];
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn split_entry(entry: &[u8]) -> Option<(&OsStr, &OsStr)> {
    let (name, rest) = entry.split_at(memchr::memchr(b'=', entry)?);
    Some((OsStr::from_bytes(name), OsStr::from_bytes(rest.get(1..)?)))
}

pub fn from_entries<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Environment {
    entries.filter_map(split_entry).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub fn to_entries(environment: &Environment) -> Vec<Vec<u8>> {
    environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()).collect()
}

/// Keeps a command from waiting for a person who is not there. At a PTY that takes input, somebody is.
pub fn add_defaults(environment: &mut Environment, process: &Process) {
    if process.pty {
        set(environment, "TERM", "xterm-256color");
        environment.retain(|name, _| name != "COLUMNS" && name != "LINES");
        if process.open_stdin {
            return;
        }
    }
    let editor = format!("{} {}", own_binary::shared_path(), modes::NO_EDITOR);
    for name in EDITORS {
        set(environment, name, &editor);
    }
    for name in OTHER_EDITORS {
        environment.entry(name.into()).and_modify(|value| *value = (&editor).into());
    }
    for (name, value) in PAGERS.map(|name| (name, "cat")).into_iter().chain(NO_PROMPTS) {
        set(environment, name, value);
    }
    // At the end of its input Vim waits for keys on stderr, for ever. This lets its `-c` commands run first.
    set(environment, "VIMINIT", "autocmd VimEnter * cquit");
    // Otherwise ssh takes DISPLAY as a reason to open a window.
    set_if_absent(environment, "SSH_ASKPASS_REQUIRE", "never");
    if process.output() == OutputMode::Retained {
        set_if_absent(environment, "PYTHONUNBUFFERED", "1");
    }
}

/// Lets the account's commands be found, and leads its sudo and its scripts to the daemon.
pub fn add_essentials(environment: &mut Environment, callbacks: &str) {
    set_if_absent(environment, "PATH", DEFAULT_PATH);
    set(environment, "SUDO_ASKPASS", &own_binary::shared_path());
    set(environment, calls_back::BINARY_VARIABLE, &own_binary::shared_path());
    set(environment, calls_back::ADDRESS_VARIABLE, callbacks);
    // Without -A, sudo turns to its askpass only if this is set, even to nothing.
    set_if_absent(environment, "DISPLAY", "");
}

pub fn add_state(environment: &mut Environment, state: &ShellState) {
    for name in &state.unset {
        environment.remove(OsStr::new(name));
    }
    environment.extend(state.exported.iter().map(|(name, value)| (name.into(), text::decode(value))));
}

pub fn add_call(environment: &mut Environment, context: &Context) {
    environment.extend(context.secrets.iter().map(|(name, value)| (name.into(), value.into())));
    set(environment, "POSEL_TARGET", &context.target);
}

fn set(environment: &mut Environment, name: &str, value: &str) {
    environment.insert(name.into(), value.into());
}

fn set_if_absent(environment: &mut Environment, name: &str, value: &str) {
    environment.entry(name.into()).or_insert_with(|| value.into());
}
