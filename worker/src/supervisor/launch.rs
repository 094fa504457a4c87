//! Starts a supervisor's one child.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::process::{Resource, Rlimit, WaitStatus, getrlimit, setrlimit};

use super::messages::{Ended, Launch, Program};
use crate::execution::failure;
use crate::shell::environment::{Environment, split_entry, to_entries};
use crate::shell::plain::Plain;
use crate::shell::script::Script;
use crate::system::raw::{self, Session};

/// Searched before PATH, which an agent may have broken.
const SYSTEM_DIRECTORIES: [&str; 3] = ["/bin", "/usr/bin", "/usr/local/bin"];

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "the command did not run: its directory {} cannot be entered ({cause}). The directory is now {}",
        lost.display(),
        refuge.display()
    )]
    DirectoryLost { lost: PathBuf, refuge: PathBuf, cause: io::Error },
    #[error("the command did not run: cannot enter {}: {cause}", directory.display())]
    Workdir { directory: PathBuf, cause: io::Error },
    #[error("the command did not run: it holds a NUL byte, which a shell cannot read")]
    Nul,
    #[error("{0} is not installed on this target")]
    NotInstalled(String),
    #[error("the command could not be started: {0}")]
    Spawn(#[from] io::Error),
}

impl From<LaunchError> for Ended {
    fn from(error: LaunchError) -> Self {
        let exit = failure(&error);
        let refuge = match error {
            LaunchError::DirectoryLost { refuge, .. } => Some(refuge.into_os_string().into_vec()),
            _ => None,
        };
        Self { exit, refuge, ..Self::default() }
    }
}

pub struct Child {
    pub pid: u32,
    kind: Kind,
}

enum Kind {
    Shell(Script),
    /// A command that needed no shell.
    Plain,
    Executable,
}

impl Child {
    /// For a plain command that a signal ended, the code is the one that a shell would have given.
    pub fn exit_code(&self, status: WaitStatus) -> Option<i32> {
        let signal = status.terminating_signal().filter(|_| matches!(self.kind, Kind::Plain));
        status.exit_status().or(signal.map(|signal| 128 + signal))
    }

    /// What the shell has written about its state.
    pub fn report(self) -> Vec<u8> {
        if let Kind::Shell(script) = self.kind { script.report() } else { Vec::new() }
    }
}

pub fn start(launch: &Launch, under_sudo: bool) -> Result<Child, LaunchError> {
    let directory = directory(launch)?;
    let mut variables: Environment = std::env::vars_os().collect();
    variables.extend(environment(launch).map(|(name, value)| (name.to_owned(), value.to_owned())));
    // With PWD the shell keeps the name that the directory was reached by, through symbolic links.
    variables.insert("PWD".into(), directory.clone().into());
    if let Some(limit) = launch.descriptor_limit {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) });
    }
    let spawn = |program: &Path, arguments: &[OsString], variables: &Environment| {
        let session = match (launch.pty, under_sudo) {
            (false, _) => Session::New,
            (true, false) => Session::NewOnTerminal,
            // A terminal serves one session, and under sudo that is sudo's.
            (true, true) => Session::Inherited,
        };
        raw::spawn(program, arguments, to_entries(variables), &directory, session)
    };
    match &launch.program {
        Some(Program::Command(text)) if text.contains('\0') => Err(LaunchError::Nul),
        Some(Program::Command(text)) => {
            let bash = find(launch, "bash".as_ref());
            // A program that cannot be started is bash's to explain or, if it is a script with no `#!`, to run.
            if bash.is_ok()
                && !launch.pty
                && let Some(plain) = Plain::recognise(text, &variables)
                && let Ok(pid) = spawn(&plain.program, &plain.arguments, &plain.environment)
            {
                return Ok(Child { pid, kind: Kind::Plain });
            }
            let shell = bash.or_else(|_| find(launch, "sh".as_ref()))?;
            let script = Script::new(text, launch.collect_state, launch.pty)?;
            Ok(Child { pid: spawn(&shell, &script.arguments(&shell), &variables)?, kind: Kind::Shell(script) })
        }
        Some(Program::Executable(executable)) => {
            let program = find(launch, path(&executable.path))?;
            let arguments = executable.arguments.iter().map(|argument| OsStr::from_bytes(argument));
            let arguments: Vec<_> = [program.as_os_str()].into_iter().chain(arguments).map(Into::into).collect();
            Ok(Child { pid: spawn(&program, &arguments, &variables)?, kind: Kind::Executable })
        }
        Some(Program::File(_)) | None => Err(io::Error::other("there is nothing to run").into()),
    }
}

pub fn environment(launch: &Launch) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    launch.environment.iter().filter_map(|entry| split_entry(entry))
}

pub fn find(launch: &Launch, program: &Path) -> Result<PathBuf, LaunchError> {
    let search_path = environment(launch).find(|(name, _)| *name == "PATH").map(|(_, value)| value);
    let searched = std::env::split_paths(search_path.unwrap_or_default()).filter(|directory| directory.is_absolute());
    let mut candidates = SYSTEM_DIRECTORIES.into_iter().map(PathBuf::from).chain(searched).map(|dir| dir.join(program));
    candidates
        .find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok())
        .ok_or_else(|| LaunchError::NotInstalled(program.display().to_string()))
}

fn directory(launch: &Launch) -> Result<PathBuf, LaunchError> {
    let (own, workdir) = (path(&launch.directory), path(&launch.workdir));
    let start = if launch.directory.is_empty() {
        // As sshd does for an account without a home.
        Some(path(&launch.home)).filter(|home| home.is_absolute() && enter(home).is_ok()).unwrap_or(Path::new("/"))
    } else {
        own
    };
    if launch.collect_state
        && !workdir.is_absolute()
        && let Err(cause) = enter(start)
    {
        let refuge = start.ancestors().find(|above| enter(above).is_ok()).unwrap_or(Path::new("/"));
        return Err(LaunchError::DirectoryLost { lost: start.to_owned(), refuge: refuge.to_owned(), cause });
    }
    let directory: PathBuf = start.join(workdir).components().collect();
    match enter(&directory) {
        Ok(()) => Ok(directory),
        Err(cause) => Err(LaunchError::Workdir { directory, cause }),
    }
}

fn enter(directory: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(directory.join("."), Access::EXEC_OK)?)
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
