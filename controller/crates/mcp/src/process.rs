//! A stdio server's processes. A watchdog ends them all, also after the controller was killed.

use std::{io, os::fd::OwnedFd, process::Stdio, sync::Arc, time::Duration};

use posel_config::McpServerConfig;
use posel_guard::Masker;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// All that a server inherits: what programs need to be found and to run.
const INHERITED: [&str; 8] = ["HOME", "LANG", "LC_ALL", "PATH", "SHELL", "TERM", "TMPDIR", "USER"];
/// How long a server has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(1);
const SHOWN_BYTES: usize = 1000;

/// What can be learnt of a server's processes.
pub struct Process(watch::Receiver<Trace>);

#[derive(Default)]
struct Trace {
    /// The end of stderr, with enough before it to recognise a secret that the cut goes through.
    stderr: Vec<u8>,
    /// Every process that had stderr has ended.
    closed: bool,
    exit: Option<std::process::ExitStatus>,
}

impl Process {
    /// The processes end with the server's own, or when `end` is cancelled.
    pub fn spawn(
        program: &str,
        settings: &McpServerConfig,
        end: CancellationToken,
        tasks: &TaskTracker,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let (stderr, stderr_writer) = io::pipe()?;
        let mut watchdog = bare("/bin/sh");
        watchdog.args(["-c", include_str!("watchdog.sh"), "posel-mcp-watchdog"]).process_group(0);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(stderr.try_clone()?).stderr(Stdio::null()).spawn()?;
        let group = watchdog.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let stderr = pipe::Receiver::from_owned_fd(OwnedFd::from(stderr))?;

        let mut command = bare(program);
        command.args(&settings.args).envs(&settings.env).process_group(group.as_raw_pid());
        if let Some(directory) = &settings.cwd {
            command.current_dir(directory);
        }
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr_writer).spawn();
        let mut server = spawned.inspect_err(|_| _ = kill_process_group(group, Signal::KILL))?;
        let (output, input) = server.stdout.take().zip(server.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;

        let (trace, process) = watch::channel(Trace::default());
        tasks.spawn(async move {
            let collect = async {
                collect(stderr, &trace).await;
                std::future::pending().await
            };
            tokio::select! {
                () = supervise(server, watchdog, group, &end, &trace) => {}
                () = collect => {}
            }
        });
        Ok((Self(process), output, input))
    }

    /// How the server ended, if it is ending, and what it last wrote to stderr: to follow the report of a failure.
    pub async fn last_words(&self, masker: &Arc<Masker>) -> String {
        let mut trace = self.0.clone();
        drop(timeout(GRACE / 2, trace.wait_for(|trace| trace.closed && trace.exit.is_some())).await);
        let trace = trace.borrow();
        let exit = trace.exit.map(|status| format!("; it ended ({status})")).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&masker.mask_bytes(&trace.stderr)).into_owned();
        let (_, tail) = stderr.split_at(stderr.ceil_char_boundary(stderr.len().saturating_sub(SHOWN_BYTES)));
        if tail.trim().is_empty() { exit } else { format!("{exit}; its stderr ends with: {}", tail.trim()) }
    }
}

fn bare(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

async fn collect(mut stderr: pipe::Receiver, trace: &watch::Sender<Trace>) {
    let mut buffer = vec![0; Masker::OVERLAP];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        trace.send_modify(|trace| {
            trace.stderr.extend(&buffer[..count]);
            trace.stderr.drain(..trace.stderr.len().saturating_sub(SHOWN_BYTES + Masker::OVERLAP));
        });
    }
    trace.send_modify(|trace| trace.closed = true);
}

async fn supervise(
    mut server: Child,
    mut watchdog: Child,
    group: Pid,
    end: &CancellationToken,
    trace: &watch::Sender<Trace>,
) {
    let exit = match end.run_until_cancelled(server.wait()).await {
        Some(exit) => exit.ok(),
        None => timeout(GRACE, server.wait()).await.ok().and_then(Result::ok),
    };
    trace.send_modify(|trace| trace.exit = exit);

    // This sets the watchdog off. Its pause is cut short once nobody is left to wait for.
    drop(watchdog.stdin.take());
    let all_ended = async {
        drop(server.wait().await);
        drop(trace.subscribe().wait_for(|trace| trace.closed).await);
    };
    drop(timeout(2 * GRACE, all_ended).await);
    // The group's id cannot have been given out again, since its leader has not been reaped.
    let _ = kill_process_group(group, Signal::KILL);
    drop(watchdog.wait().await);
}
