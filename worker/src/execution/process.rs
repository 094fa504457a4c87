//! Drives an execution that runs under a supervisor, from its start until its tree is empty.

use std::ffi::OsStr;
use std::future::pending;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use futures::future::{join, join_all};
use posel_proto::{Ending, Exit, Process};
use tokio::net::{UnixListener, UnixStream};

use super::streams::{Output, Streams};
use super::supervisors::Supervisors;
use super::{Execution, failure};
use crate::shell::state::{Origin, Snapshot};
use crate::supervisor::kill_group;
use crate::supervisor::messages::{Ended, Kill, Launch, News, Report};
use crate::system::socket::Peer;
use crate::system::{failed, processes};
use crate::wire::Wire;

const SUPERVISOR_LOST: &str = "the process that watched the command was killed, so its outcome is unknown";
const MAX_COMPLAINT_BYTES: usize = 4096;

pub struct Plan {
    /// Its streams and timeout. What to run is in `launch`.
    pub process: Process,
    pub launch: Launch,
    /// Present if the state is to be collected.
    pub origin: Option<Origin>,
    /// Present if `launch` is sudo.
    pub elevation: Option<Elevation>,
}

/// Work for the second supervisor, which sudo starts.
pub struct Elevation {
    pub listener: UnixListener,
    pub launch: Launch,
}

pub async fn run(execution: &Execution, plan: Plan, supervisors: &Supervisors) -> io::Result<()> {
    let Plan { process, launch, origin, elevation } = plan;
    let Streams { theirs, stdin, outputs } = Streams::open(&process).map_err(failed("open the command's streams"))?;
    execution.connect_input(stdin, process.open_stdin).await;
    let readers = outputs.iter().map(|output| output.descriptor.as_fd());
    let descriptors: Vec<_> = theirs.iter().map(AsFd::as_fd).chain(readers).collect();
    let (mut supervisor, mut wire) = supervisors.engage(&descriptors).map_err(failed("start the command"))?;
    drop(theirs);
    execution.progress.send_modify(|progress| progress.supervisor = supervisor.id());
    wire.send(&launch).await.map_err(failed("start the command"))?;
    drop(launch);
    if elevation.is_some() {
        // Only its exit says that sudo has no more output to relay.
        supervisor.make_this_its_last();
    }

    let driver = Driver { execution, outputs: &outputs, origin, outer: wire, inner: None, verdict: None, ended: None };
    let streams = async {
        join(join_all(outputs.iter().map(|output| output.pump(execution))), execution.feed_input()).await;
        pending().await
    };
    let reusable = tokio::select! {
        biased;
        reusable = driver.drive(elevation, process.timeout_ms) => reusable,
        never = streams => never,
    };
    match reusable {
        true => supervisors.keep(supervisor),
        false => supervisor.dismiss().await,
    }
    Ok(())
}

struct Driver<'a> {
    execution: &'a Execution,
    outputs: &'a [Output],
    origin: Option<Origin>,
    outer: Wire,
    /// The supervisor under sudo, while there is one. It alone can kill what runs as root.
    inner: Option<Wire>,
    /// Why the command is being killed.
    verdict: Option<Ending>,
    /// The shell's end, held back while a kill is in progress or sudo may still relay output.
    ended: Option<Ended>,
}

impl Driver<'_> {
    /// Says whether the supervisor is fit for another command.
    async fn drive(mut self, mut elevation: Option<Elevation>, timeout_ms: u64) -> bool {
        let (mut ended_cleanly, mut told_to_kill) = (false, false);
        let through_sudo = elevation.is_some();
        let mut deadline = std::pin::pin!(self.execution.time_is_up(Duration::from_millis(timeout_ms)));
        loop {
            told_to_kill |= self.verdict.is_some() || self.execution.progress().killing;
            let may_time_out = timeout_ms > 0 && self.verdict.is_none() && self.ended.is_none() && !self.is_finished();
            tokio::select! {
                biased;
                report = receive(self.inner.as_mut()) => match report {
                    Some(news) => self.hear(news),
                    None => self.inner = None,
                },
                report = receive(Some(&mut self.outer)) => match report {
                    Some(News::Ended(sudo)) if through_sudo => {
                        let ended = self.ended.take().unwrap_or_else(|| self.without_root(*sudo, elevation.is_some()));
                        self.hear(News::Ended(Box::new(ended)));
                    }
                    Some(News::Ended(ended)) if !ended.leftovers => {
                        (self.ended, ended_cleanly) = (Some(*ended), true);
                        break;
                    }
                    Some(news) => self.hear(news),
                    None => break,
                },
                () = self.execution.kill_requested.notified() => self.kill(Ending::Cancelled).await,
                () = &mut deadline, if may_time_out => self.kill(Ending::TimedOut).await,
                socket = accept_root(elevation.as_ref(), self.execution), if self.verdict.is_none() => {
                    if let Some(Elevation { launch, .. }) = elevation.take() {
                        // If this fails, sudo exits, and that is reported.
                        let _ = self.inner.insert(Wire::new(socket)).send(&launch).await;
                    }
                }
            }
        }
        let exit = self.take_exit().map(|exit| Exit { remaining_pids: Vec::new(), ..exit });
        if exit.is_none()
            && !self.is_finished()
            && let Some(shell) = self.execution.progress().pid
        {
            // Nothing is left to enforce the timeout.
            kill_group(shell);
        }
        if exit.is_none() {
            // It may have died between starting the command and saying so. Without a pid, that would read as "not run".
            self.execution.progress.send_modify(|progress| progress.pid = progress.pid.or(progress.supervisor));
        }
        self.execution.conclude(exit.unwrap_or_else(|| failure(SUPERVISOR_LOST)));
        ended_cleanly && !told_to_kill
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Started(pid) => self.execution.progress.send_modify(|progress| {
                progress.pid.get_or_insert(pid);
            }),
            News::Ended(ended) => {
                let ready = ended.leftovers && self.verdict.is_none();
                self.ended = Some(*ended);
                if ready && let Some(exit) = self.take_exit() {
                    self.execution.progress.send_modify(|progress| progress.finish(exit, self.execution.accepted_at));
                }
            }
            News::Survived(survivors) => {
                let exit = Exit { remaining_pids: survivors.pids.clone(), ..self.take_exit().unwrap_or_default() };
                let exit = Exit { ending: self.verdict.unwrap_or(Ending::Cancelled).into(), ..exit };
                self.execution.progress.send_modify(|progress| {
                    progress.finish(exit, self.execution.accepted_at);
                    progress.survivors = survivors.pids;
                    progress.failed_kills += 1;
                    progress.killing = false;
                });
            }
        }
    }

    async fn kill(&mut self, why: Ending) {
        if self.ended.is_none() {
            self.verdict.get_or_insert(why);
        }
        if !self.execution.progress().killing {
            self.execution.progress.send_modify(|progress| progress.killing = true);
            // A supervisor that has gone is noticed when its socket is read.
            let _ = self.inner.as_mut().unwrap_or(&mut self.outer).send(&Kill {}).await;
        }
    }

    fn is_finished(&self) -> bool {
        self.execution.progress().finished.is_some()
    }

    /// Spools the last of the output, and makes the result out of the shell's end, if that is known.
    fn take_exit(&mut self) -> Option<Exit> {
        self.outputs.iter().for_each(|output| output.flush(self.execution));
        let Ended { mut exit, shell_report, refuge, .. } = self.ended.take()?;
        exit.state = self.origin.take().and_then(|origin| match refuge {
            Some(refuge) => Some(origin.moved_to(OsStr::from_bytes(&refuge))),
            None => Snapshot::parse(&shell_report).map(|shell| origin.state_after(&shell)),
        });
        // A file operation that got through has happened, whatever was asked meanwhile.
        if let (Some(verdict), None) = (self.verdict, &exit.file) {
            exit.set_ending(verdict);
        }
        Some(exit)
    }

    /// The result when sudo has ended with no word from the supervisor that it was to start.
    fn without_root(&self, sudo: Ended, never_started: bool) -> Ended {
        if !never_started {
            return Ended { exit: failure(SUPERVISOR_LOST), ..sudo };
        }
        if self.execution.is_process || sudo.exit.ending() == Ending::Error {
            return sudo;
        }
        // The caller of a file operation sees no output, so sudo's complaint becomes the error.
        self.outputs.iter().for_each(|output| output.flush(self.execution));
        let complaint = self.execution.progress().output[0].read(0, u64::MAX, MAX_COMPLAINT_BYTES);
        let complaint = complaint.ok().flatten().unwrap_or_default().1;
        Ended { exit: failure(format!("cannot act as root: {}", String::from_utf8_lossy(&complaint).trim())), ..sudo }
    }
}

async fn receive(wire: Option<&mut Wire>) -> Option<News> {
    match wire {
        Some(wire) => wire.receive::<Report>().await?.news,
        None => pending().await,
    }
}

/// The connection from the supervisor that this execution's sudo started.
async fn accept_root(elevation: Option<&Elevation>, execution: &Execution) -> UnixStream {
    while let Some(Elevation { listener, .. }) = elevation {
        let Ok((socket, _)) = listener.accept().await else { break };
        // With `hidepid` root's processes cannot be seen, and so have no lineage.
        let in_tree = |lineage: Vec<u32>| lineage.is_empty() || execution.is_above(&lineage);
        if Peer::of(&socket).is_some_and(|peer| peer.uid == 0 && peer.pid != 0 && in_tree(processes::lineage(peer.pid)))
        {
            return socket;
        }
    }
    pending().await
}
