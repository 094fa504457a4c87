//! Gets a command into a shell, and the shell's state out, through two files that exist only in the supervisor's
//! memory.
//!
//! The shell opens them by their `/proc` paths, so it inherits no descriptor that a command could close or reuse.
//! The command is in no argument list: it has no size limit, and `pkill -f` does not match its own shell.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

/// Keeps the exit status, is silent under `set -x`, and trips neither `set -e` nor an ERR trap.
const REPORT: &str = "{ __posel_report && :; } 2>/dev/null";

/// On a terminal sudo prompts there unless it is given -A, which it refuses beside -S.
const SUDO_ON_A_TERMINAL: &str = r#"sudo() { case " $* " in
*" -S"* | *" --stdin "*) command sudo "$@" ;; *) command sudo -A "$@" ;; esac; }
"#;

const MAX_REPORT_BYTES: u64 = 32 << 20;

pub struct Script {
    source: File,
    report: Option<File>,
}

impl Script {
    pub fn new(command: &str, collect_state: bool, pty: bool) -> io::Result<Self> {
        let report = collect_state.then(memory_file).transpose()?;
        let mut text = format!("__posel_command='{}'\n", command.replace('\'', r"'\''"));
        if let Some(report) = &report {
            text += &reporter(&path(report));
        }
        if pty {
            text += SUDO_ON_A_TERMINAL;
        }
        let mut source = memory_file()?;
        source.write_all(text.as_bytes())?;
        Ok(Self { source, report })
    }

    /// The shell's name, and its arguments.
    pub fn arguments(&self, shell: &Path) -> Vec<OsString> {
        let name = shell.file_name().unwrap_or_default();
        // bash reads ~/.bashrc when it sees SSH_CLIENT, and the login environment has covered that.
        let options = if name == "bash" { &["--norc", "-c"][..] } else { &["-c"] };
        // One line, so that line numbers in error messages are the command's own.
        let mut line = format!(r#". {} || exit 126; eval "$__posel_command""#, path(&self.source));
        if self.report.is_some() {
            line = format!("{line}; {REPORT}");
        }
        [name.to_owned()].into_iter().chain(options.iter().map(Into::into)).chain([line.into()]).collect()
    }

    /// The directory and the output of `export -p`, each followed by a NUL. Empty if the shell made no report.
    pub fn report(self) -> Vec<u8> {
        let mut report = Vec::new();
        if let Some(file) = self.report {
            let _ = file.take(MAX_REPORT_BYTES).read_to_end(&mut report);
        }
        report
    }
}

/// The report is made after the command's last line or, if the shell exits before that, by a trap. A command may
/// replace the trap with its own. Only built-ins are used, so nothing is forked.
fn reporter(path: &str) -> String {
    format!(
        r#"__posel_report() {{
set -- "$?"
__posel_report() {{ :; }}
trap '' XFSZ
{{ command pwd; command printf '\0'; command export -p; command printf '\0'; }} >|{path}
return "$1"
}}
trap '{REPORT}' EXIT
"#
    )
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"posel", MemfdFlags::CLOEXEC)?.into())
}

fn path(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::shell::state::Snapshot;

    #[test]
    fn every_shell_reports_odd_values_however_it_ends() {
        let directory = tempfile::tempdir().unwrap();
        let busybox = directory.path().join("sh");
        std::os::unix::fs::symlink("/bin/busybox", &busybox).unwrap();
        let setup = r#"cd /usr; export A="$(printf 'it\047s "$x" `y` \\ \t\033\nnext \351 ž')" EMPTY= BARE"#;
        let value = OsStr::from_bytes(b"it's \"$x\" `y` \\ \t\x1b\nnext \xe9 \xc5\xbe");
        let endings = [
            ("true", 0),
            ("exit 7", 7),
            ("set -euC; false; true", 1),
            ("set -x; (exit 3)", 3),
            ("trap 'true' EXIT; (exit 4)", 4),
            ("exec 3>&- 4>&- 9>/dev/null >/dev/null; PATH=; IFS=x", 0),
        ];
        for shell in [Path::new("/bin/bash"), Path::new("/bin/dash"), &busybox] {
            for (ending, code) in endings {
                let script = Script::new(&format!("{setup}\n{ending}"), true, false).unwrap();
                let output = std::process::Command::new(shell).args(&script.arguments(shell)[1..]).output().unwrap();
                let case = format!("{} with {ending}: {output:?}", shell.display());
                assert_eq!(output.status.code(), Some(code), "{case}");
                assert!(!String::from_utf8_lossy(&output.stderr).contains("posel"), "{case}");
                let snapshot = Snapshot::parse(&script.report()).expect(&case);
                assert_eq!(snapshot.directory, "/usr", "{case}");
                assert_eq!(snapshot.exports[OsStr::new("A")], value, "{case}");
                assert_eq!(snapshot.exports[OsStr::new("EMPTY")], "", "{case}");
                assert!(!snapshot.exports.contains_key(OsStr::new("BARE")), "{case}");
            }
        }
    }
}
