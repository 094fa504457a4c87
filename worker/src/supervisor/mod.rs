//! The parent of one execution at a time: a small process with no runtime.
//!
//! As a subreaper it stays the ancestor of all that the command starts, `setsid` or not, so the tree can be listed
//! and killed. It takes another execution only when the last of them has gone. For work as root, a second one runs under sudo.

pub mod descriptors;
mod kill;
mod launch;
pub mod messages;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use posel_proto::{Exit, FileOperation};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, PidfdFlags, WaitOptions, WaitStatus};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use self::kill::Killer;
pub use self::kill::kill_group;
use self::messages::{Ended, Kill, Launch, News, Program, Report, Survivors};
use crate::execution::file_operation;
use crate::files::Place;
use crate::system::socket::{self, Peer};
use crate::system::{own_binary, processes, raw};
use crate::wire;

/// How long children may outlast the shell and still count as part of the command, as in `> >(tee log)`.
const SETTLING_TIME: Duration = Duration::from_millis(25);
const SOON: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const CANNOT_EXECUTE: i32 = 126;

/// Supervises for the daemon on stdin.
pub fn run() -> io::Result<()> {
    let lobby = io::stdin().as_fd().try_clone_to_owned()?;
    prepare()?;
    process::setsid()?;
    while let Some(mut received) = descriptors::receive(&lobby)? {
        let outputs = received.split_off(received.len().min(4));
        let [daemon, stdin, stdout, stderr] =
            received.try_into().map_err(|_| io::Error::other("descriptors are missing"))?;
        replace_streams(stdin, stdout, stderr)?;
        if supervise(daemon.into(), outputs, false)? == Tree::Outlived {
            break;
        }
        // A command that could not start has left its streams here.
        replace_streams(&lobby, &lobby, &lobby)?;
    }
    Ok(())
}

/// Supervises from under sudo, which passes on nothing but the arguments and the standard streams.
pub fn run_as_root(address: &OsStr, uid: &OsStr) -> io::Result<()> {
    let daemon = socket::connect(&address.to_string_lossy())?;
    if Peer::of(&daemon).is_none_or(|peer| *uid != *peer.uid.to_string()) {
        return Err(io::Error::other("the worker's socket belongs to another user"));
    }
    prepare()?;
    supervise(daemon, Vec::new(), true).map(drop)
}

#[derive(PartialEq)]
enum Tree {
    EndedWithTheShell,
    Outlived,
}

fn prepare() -> io::Result<()> {
    own_binary::set_process_name(c"posel-job");
    raw::ignore_signals(&[libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGXFSZ]);
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

fn supervise(daemon: UnixStream, outputs: Vec<OwnedFd>, under_sudo: bool) -> io::Result<Tree> {
    let mut launch: Launch = wire::receive(&daemon)?;
    let control = Arc::new(Control { daemon, sending: Mutex::new(()) });
    if let Some(Program::File(operation)) = launch.program.take_if(|program| matches!(program, Program::File(_))) {
        return operate_on_files(*operation, &launch, control).map(|()| Tree::EndedWithTheShell);
    }

    let child = match launch::start(&launch, under_sudo) {
        Ok(child) => child,
        // The controller has heard that sudo started, so it is told as sudo would tell it.
        Err(error) if under_sudo => {
            let _ = writeln!(io::stderr(), "posel: {error}");
            let exit = Exit { code: Some(CANNOT_EXECUTE), ..Exit::default() };
            control.report(News::Ended(Box::new(Ended { exit, ..Ended::default() })));
            return Ok(Tree::EndedWithTheShell);
        }
        Err(error) => {
            control.report(News::Ended(Box::new(error.into())));
            return Ok(Tree::EndedWithTheShell);
        }
    };
    control.report(News::Started(child.pid));
    // Holding on to stdin would hide from the daemon that the command has closed it.
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = replace_streams(&null, &null, &null);
    }

    let running = Arc::new(AtomicBool::new(true));
    let outputs = Arc::new(Mutex::new(outputs));
    let killer = Killer::new(launch);
    let mut orders =
        Some(Orders { control: control.clone(), killer, running: running.clone(), outputs: outputs.clone() });
    let pid = child.pid;
    let mut take_orders = || {
        if orders.take().is_some_and(|orders| thread::Builder::new().spawn(move || orders.obey()).is_err()) {
            // Out of processes. What could be neither timed out nor cancelled must not run on.
            kill_group(pid);
        }
    };
    if !ends_soon(pid, &control) {
        take_orders();
    }

    let status = reap_until(Some(pid));
    running.store(false, Ordering::Relaxed);
    let leftovers = !settle();
    if leftovers {
        take_orders();
    } else {
        outputs.lock().clear();
    }
    let remaining = if leftovers { processes::descendants() } else { Vec::new() };
    let exit = Exit {
        code: status.and_then(|status| child.exit_code(status)),
        signal: status.and_then(WaitStatus::terminating_signal),
        remaining_pids: remaining.iter().map(|process| process.pid).collect(),
        ..Exit::default()
    };
    control.report(News::Ended(Box::new(Ended { exit, leftovers, shell_report: child.report(), refuge: None })));
    reap_until(None);
    Ok(if leftovers { Tree::Outlived } else { Tree::EndedWithTheShell })
}

fn operate_on_files(operation: FileOperation, launch: &Launch, control: Arc<Control>) -> io::Result<()> {
    let path = |bytes| OsStr::from_bytes(bytes).into();
    let place = Place { directory: path(&launch.directory), home: path(&launch.home) };
    let cancelled = Arc::new(AtomicBool::new(false));
    let (orders, cancel) = (control.clone(), cancelled.clone());
    thread::Builder::new().spawn(move || {
        orders.await_kill();
        cancel.store(true, Ordering::Relaxed);
    })?;
    let exit = file_operation(operation, &place, &cancelled);
    control.report(News::Ended(Box::new(Ended { exit, ..Ended::default() })));
    Ok(())
}

struct Control {
    daemon: UnixStream,
    sending: Mutex<()>,
}

impl Control {
    /// A daemon that has died is noticed by `await_kill`.
    fn report(&self, news: News) {
        let _alone = self.sending.lock();
        let _ = wire::send(&self.daemon, &Report { news: Some(news) });
    }

    /// False if the daemon has died instead.
    fn await_kill(&self) -> bool {
        wire::receive::<Kill>(&self.daemon).is_ok()
    }
}

/// The thread that listens to the daemon while the main one reaps. It ends when the daemon hangs up, or with the process.
struct Orders {
    control: Arc<Control>,
    killer: Killer,
    running: Arc<AtomicBool>,
    /// Emptied when nothing is left that could write to them.
    outputs: Arc<Mutex<Vec<OwnedFd>>>,
}

impl Orders {
    fn obey(self) {
        while self.control.await_kill() {
            self.control.report(News::Survived(Survivors { pids: self.killer.kill_tree() }));
        }
        // If the command has not ended, the daemon has died. Nobody could read, time out or cancel a command that still runs, and a second
        // attempt would overlap it. What a finished one left is another matter: it may be a service.
        if self.running.load(Ordering::Relaxed) {
            self.killer.kill_tree();
        }
        let outputs = std::mem::take(&mut *self.outputs.lock());
        discard(outputs);
    }
}

/// Reads and drops output, so that its writers neither block nor get SIGPIPE.
fn discard(mut outputs: Vec<OwnedFd>) {
    let mut buffer = vec![0; 64 << 10];
    while !outputs.is_empty() {
        let _ = poll(&mut outputs.iter().map(|output| PollFd::new(output, PollFlags::IN)).collect::<Vec<_>>(), None);
        outputs.retain(|output| matches!(rustix::io::read(output, &mut buffer[..]), Ok(1..) | Err(Errno::AGAIN)));
    }
}

/// Whether the child ends in a moment, and before the daemon says anything. Most do, and need no second thread.
fn ends_soon(pid: u32, control: &Control) -> bool {
    let Some(Ok(child)) = processes::to_pid(pid).map(|pid| process::pidfd_open(pid, PidfdFlags::empty())) else {
        return false;
    };
    let mut watched = [PollFd::new(&child, PollFlags::IN), PollFd::new(&control.daemon, PollFlags::IN)];
    poll(&mut watched, Some(&SOON)) == Ok(1) && !watched[0].revents().is_empty()
}

/// Reaps children until `wanted` has ended, or none is left.
fn reap_until(wanted: Option<u32>) -> Option<WaitStatus> {
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if Some(pid) == wanted.and_then(processes::to_pid) => return Some(status),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return None,
        }
    }
}

/// Whether the tree is empty, or becomes so in a moment.
fn settle() -> bool {
    let began = Instant::now();
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Err(_) => return true,
            Ok(_) if began.elapsed() > SETTLING_TIME => return false,
            Ok(None) => thread::sleep(Duration::from_millis(1)),
            Ok(Some(_)) => {}
        }
    }
}

fn replace_streams(stdin: impl AsFd, stdout: impl AsFd, stderr: impl AsFd) -> io::Result<()> {
    dup2_stdin(stdin)?;
    dup2_stdout(stdout)?;
    Ok(dup2_stderr(stderr)?)
}
