//! The environment that the account's login shell sets up. The shell is asked to run this binary, which prints
//! the variables between markers: that works in any shell's syntax, whatever its start-up files print.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;

use memchr::memmem;

use super::environment::{self, Environment};
use crate::modes;
use crate::supervisor::messages::Program;
use crate::system::host::Account;
use crate::system::own_binary;

const BEGIN: &[u8] = b"\0posel-environment\0";
const END: &[u8] = b"\0\0posel-end";
/// These describe the shell that was asked, not the account.
const INCIDENTAL: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];

pub fn print_environment() -> io::Result<()> {
    let entries = environment::to_entries(&env::vars_os().collect()).join(&0);
    io::stdout().write_all(&[BEGIN, &entries, END].concat())?;
    io::stdout().flush()
}

/// What the daemon was started with, completed as a login would.
pub fn inherited(account: &Account) -> Environment {
    let mut environment: Environment = env::vars_os().collect();
    let name = OsStr::new(&account.name);
    for (variable, value) in [("HOME", account.home.as_os_str()), ("USER", name), ("LOGNAME", name)] {
        environment.entry(variable.into()).or_insert_with(|| value.to_owned());
    }
    environment
}

pub fn program(account: &Account) -> Program {
    let command = format!("exec {} {}", own_binary::shared_path(), modes::PRINT_ENVIRONMENT);
    // csh and tcsh refuse -l beside any other flag.
    let is_csh = account.shell.as_os_str().as_encoded_bytes().ends_with(b"csh");
    let arguments = ["-l", "-c", &command].map(OsStr::new);
    Program::executable(&account.shell, &arguments[usize::from(is_csh)..])
}

/// The environment in a login shell's output, or the inherited one if the shell never got that far.
pub fn read(output: &[u8], inherited: Environment) -> Environment {
    let entries = memmem::find(output, BEGIN).and_then(|begin| {
        let rest = output.get(begin + BEGIN.len()..)?;
        rest.get(..memmem::find(rest, END)?)
    });
    let mut environment = match entries {
        Some(entries) => environment::from_entries(entries.split(|byte| *byte == 0)),
        None => inherited.clone(),
    };
    if let (Some(before), Some(after)) = (inherited.get(OsStr::new("PATH")), environment.get_mut(OsStr::new("PATH"))) {
        *after = merge_paths(before, after);
    }
    environment.retain(|name, _| !INCIDENTAL.iter().any(|incidental| name == incidental));
    environment
}

/// Debian's `/etc/profile` starts PATH afresh, which loses what a container's image put there. What led the old
/// PATH leads the new one, and the rest that was dropped goes last.
fn merge_paths(inherited: &OsStr, login: &OsStr) -> OsString {
    let kept: Vec<PathBuf> = env::split_paths(login).collect();
    let inherited: Vec<PathBuf> = env::split_paths(inherited).filter(|entry| entry.is_absolute()).collect();
    let (leading, rest) = inherited.split_at(inherited.iter().position(|entry| kept.contains(entry)).unwrap_or(0));
    let merged = leading.iter().chain(&kept).chain(rest.iter().filter(|entry| !kept.contains(entry)));
    env::join_paths(merged).unwrap_or_else(|_| login.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_path_survives_the_profile() {
        let merged = merge_paths("/venv/bin:/usr/bin:/sbin".as_ref(), "/home/a/bin:/usr/bin".as_ref());
        assert_eq!(merged, "/venv/bin:/home/a/bin:/usr/bin:/sbin");
    }
}
