//! The few calls that have no safe wrapper. All of the worker's unsafe code is here.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io, mem, ptr};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Makes the child a daemon: an orphan in a session of its own, with none of this process's descriptors.
pub fn detach(command: &mut Command) -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        let descriptor = entry?.file_name().to_str().and_then(|name| name.parse::<i32>().ok());
        if let Some(descriptor) = descriptor.filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
            // SAFETY: this sets a flag, and fails harmlessly on a descriptor that has been closed.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    // SAFETY: the caller has one thread, so the second fork finds no lock held.
    unsafe {
        command.pre_exec(|| {
            reset_signals();
            if libc::daemon(0, 1) == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        });
    }
    Ok(())
}

/// Where a child stands among sessions and terminals.
pub enum Session {
    Inherited,
    New,
    /// A new one, whose terminal is the one on stdin.
    NewOnTerminal,
}

/// Starts a child with default signal handling, and returns its id. After an error, nothing has run.
///
/// `Command` can do this only by a `fork`, which takes about twice as long. `arguments` start with the child's name.
pub fn spawn(
    program: &Path,
    arguments: &[OsString],
    environment: Vec<Vec<u8>>,
    directory: &Path,
    session: Session,
) -> io::Result<u32> {
    let text = |text: &OsStr| CString::new(text.as_encoded_bytes());
    let list = |texts: &[CString]| -> Vec<_> {
        texts.iter().map(|text| text.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
    };
    let check = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
    let (program, directory) = (text(program.as_ref())?, text(directory.as_ref())?);
    let arguments = arguments.iter().map(|argument| text(argument)).collect::<Result<Vec<_>, _>>()?;
    let environment = environment.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let mut flags = (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as libc::c_short;
    if !matches!(session, Session::Inherited) {
        flags |= libc::POSIX_SPAWN_SETSID as libc::c_short;
    }
    let terminal = match session {
        Session::NewOnTerminal => Some(rustix::termios::ttyname(rustix::stdio::stdin(), Vec::new())?),
        Session::Inherited | Session::New => None,
    };
    // SAFETY: these structures are plain data, initialised before use. Every pointer outlives the calls.
    unsafe {
        let (mut attributes, mut actions, mut pid) = (mem::zeroed(), mem::zeroed(), 0);
        // Not `sigfillset`, which skips the signals that the C library reserves.
        let mut every_signal = mem::zeroed();
        ptr::write_bytes(&raw mut every_signal, u8::MAX, 1);
        check(libc::posix_spawnattr_init(&mut attributes))?;
        check(libc::posix_spawnattr_setsigdefault(&mut attributes, &every_signal))?;
        check(libc::posix_spawnattr_setsigmask(&mut attributes, &mem::zeroed()))?;
        check(libc::posix_spawnattr_setflags(&mut attributes, flags))?;
        check(libc::posix_spawn_file_actions_init(&mut actions))?;
        let spawned = (|| {
            check(libc::posix_spawn_file_actions_addchdir_np(&mut actions, directory.as_ptr()))?;
            if let Some(terminal) = &terminal {
                // The first terminal that a session's leader opens becomes the session's.
                check(libc::posix_spawn_file_actions_addopen(&mut actions, 0, terminal.as_ptr(), libc::O_RDWR, 0))?;
            }
            let (arguments, environment) = (list(&arguments), list(&environment));
            let (arguments, environment) = (arguments.as_ptr(), environment.as_ptr());
            check(libc::posix_spawn(&mut pid, program.as_ptr(), &actions, &attributes, arguments, environment))
        })();
        libc::posix_spawn_file_actions_destroy(&mut actions);
        libc::posix_spawnattr_destroy(&mut attributes);
        spawned.map(|()| pid.cast_unsigned())
    }
}

/// An ignored or blocked signal stays so across `exec`, and a shell cannot even trap it.
fn reset_signals() {
    const SIGNAL_SET_BYTES: usize = 8;
    // All zeros is the default action, and the empty set. The C library would skip the signals that it reserves.
    let zeros = [0u64; 4];
    let unwanted = ptr::null_mut::<u64>();
    // SAFETY: `zeros` is as large as the kernel's `sigaction`, and nothing is written back.
    unsafe {
        for signal in 1..=64 {
            libc::syscall(libc::SYS_rt_sigaction, signal, zeros.as_ptr(), unwanted, SIGNAL_SET_BYTES);
        }
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, zeros.as_ptr(), unwanted, SIGNAL_SET_BYTES);
    }
}

pub fn ignore_signals(signals: &[i32]) {
    for signal in signals {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(*signal, libc::SIG_IGN) };
    }
}

/// Unlike rustix's, this allows for the process id 0 of a peer in a namespace that cannot be seen from here.
pub fn peer_credentials(socket: BorrowedFd<'_>) -> Option<libc::ucred> {
    let mut credentials = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let out = (&raw mut credentials).cast();
    // SAFETY: `out` points to `length` writable bytes.
    let result = unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut length) };
    (result == 0).then_some(credentials)
}

/// Makes a pipe or a terminal non-blocking, and has the runtime watch it.
pub fn register(descriptor: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?)
}

/// Left alone, glibc raises these limits after a large buffer is freed, and each thread then keeps up to 64 MiB.
pub fn limit_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// glibc keeps freed memory for itself, which would leave an idle worker as large as its busiest moment.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that has been freed.
    unsafe {
        libc::malloc_trim(0);
    }
}
