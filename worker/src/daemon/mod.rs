//! The long-lived process on a target: it serves controllers, and exits when it has nothing left to do.

mod address;
mod follower;
mod gate;
mod links;
mod service;
mod starter;
mod table;

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use posel_proto::worker_server::WorkerServer;
use posel_proto::{MAX_MESSAGE_BYTES, WINDOW_BYTES, WorkerInfo};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::UnixListener;
use tokio::time::sleep;
use tonic::transport::Server;

use self::address::{Addresses, Claim};
pub use self::gate::{admit, expose};
use self::links::{ACCEPT_PAUSE, Links};
use self::service::Service;
pub use self::starter::{bridge, start};
use self::table::Table;
use crate::calls_back;
use crate::execution::Runner;
use crate::system::host::{self, Account};
use crate::system::socket::{self, Peer};
use crate::system::{failed, own_binary, processes, random_name, raw};

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);
const REST_AFTER: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(30);
/// Generous, since on a slow link a ping queues behind a window of output.
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(120);
/// Larger than a stream's, so that one stalled stream does not hold up the others.
const CONNECTION_WINDOW_BYTES: u32 = 4 * WINDOW_BYTES;
const FRAME_BYTES: u32 = 1 << 20;

pub struct Options {
    pub identity: String,
    pub build: String,
    /// How long after its last request or work the daemon exits.
    pub idle: Duration,
    /// Unacknowledged results do not keep the daemon, and so its container, alive.
    pub lease: bool,
    pub may_start: bool,
}

impl Default for Options {
    fn default() -> Self {
        let idle = Duration::from_secs(60);
        Self { identity: String::new(), build: String::new(), idle, lease: false, may_start: true }
    }
}

/// Runs the daemon in the foreground, as a container's main process.
pub fn serve(options: Options) -> io::Result<()> {
    match claim(&options)? {
        Claim::Won { listener, .. } => run(options, listener),
        // A bridge was quicker. The container is to last as long as the daemon that it started.
        Claim::Lost { daemon, .. } => {
            let peer = Peer::of(daemon);
            while peer.as_ref().is_some_and(|peer| processes::exists(peer.pid)) {
                std::thread::sleep(HOUSEKEEPING_INTERVAL);
            }
            Ok(())
        }
    }
}

/// Runs the daemon for a starter, which reads the address from stdout.
pub fn serve_detached(options: Options) -> io::Result<()> {
    let claim = claim(&options)?;
    let null = File::options().write(true).open("/dev/null").map_err(failed("open /dev/null"))?;
    let (Claim::Won { address, .. } | Claim::Lost { address, .. }) = &claim;
    writeln!(io::stdout(), "{address}")?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    drop(null);
    match claim {
        Claim::Won { listener, .. } => run(options, listener),
        Claim::Lost { .. } => Ok(()),
    }
}

fn claim(options: &Options) -> io::Result<Claim> {
    Addresses::of(&options.identity).claim().map_err(failed("listen on the worker's socket"))
}

fn run(options: Options, listener: std::os::unix::net::UnixListener) -> io::Result<()> {
    own_binary::set_process_name(c"posel-worker");
    // Passing a limit on file size is to be an error like a full disk.
    raw::ignore_signals(&[libc::SIGXFSZ]);
    raw::limit_free_memory();
    let descriptors = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let (account, incarnation) = (Account::current(), random_name()?);
        let callbacks = format!("@posel-callbacks/{}", random_name()?);
        let askers = UnixListener::from_std(socket::listen(&callbacks)?)?;
        let daemon = Arc::new(Daemon {
            table: Mutex::new(Table::new(incarnation.clone())),
            info: WorkerInfo { incarnation, build: options.build.clone(), ..host::describe(&account) },
            runner: Runner::new(account, callbacks, descriptors.current),
            links: Links::new(UnixListener::from_std(listener)?, options.lease),
            last_activity: Mutex::new(Instant::now()),
        });
        tokio::select! {
            served = daemon.serve_links() => served.map_err(io::Error::other),
            never = daemon.serve_callbacks(askers) => match never {},
            () = daemon.keep_house(&options) => Ok(()),
        }
    });
    runtime.shutdown_background();
    served
}

struct Daemon {
    info: WorkerInfo,
    table: Mutex<Table>,
    runner: Runner,
    links: Links,
    last_activity: Mutex<Instant>,
}

impl Daemon {
    async fn serve_links(self: &Arc<Self>) -> Result<(), tonic::transport::Error> {
        let links = futures::stream::unfold(self, |daemon| async move {
            let link = daemon.links.accept().await;
            daemon.note_activity();
            Some((Ok::<_, Infallible>(link), daemon))
        });
        let service = WorkerServer::new(Service(self.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
            // The peer is trusted, and cancelling many calls at once must not cost it the link.
            .http2_max_pending_accept_reset_streams(Some(usize::MAX))
            .http2_max_local_error_reset_streams(Some(usize::MAX))
            .serve_with_incoming(service, links)
            .await
    }

    async fn serve_callbacks(self: &Arc<Self>, askers: UnixListener) -> Infallible {
        loop {
            let Ok((connection, _)) = askers.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let daemon = self.clone();
            tokio::spawn(calls_back::answer(connection, move |pid| {
                let lineage = processes::lineage(pid);
                daemon.table.lock().executions().find(|execution| execution.is_above(&lineage)).cloned()
            }));
        }
    }

    /// Returns when it is time to exit.
    async fn keep_house(&self, options: &Options) {
        let mut last_work = Instant::now();
        loop {
            sleep(HOUSEKEEPING_INTERVAL).await;
            let quiet_for = self.last_activity.lock().elapsed();
            if !self.links.is_listening() && quiet_for >= HOUSEKEEPING_INTERVAL {
                return;
            }
            if quiet_for >= HOUSEKEEPING_INTERVAL {
                raw::return_free_memory();
            }
            if quiet_for >= REST_AFTER {
                self.runner.rest();
            }
            let mut table = self.table.lock();
            table.expire();
            let is_needed = table.executions().any(|execution| !options.lease || !execution.progress().is_drained());
            // A machine that ends with its worker waits after a job, too: somebody may come for what that made.
            if is_needed && options.lease {
                last_work = Instant::now();
            }
            if !is_needed && self.links.count() == 0 && quiet_for.min(last_work.elapsed()) >= options.idle {
                return;
            }
        }
    }

    fn note_activity(&self) {
        *self.last_activity.lock() = Instant::now();
    }

    /// Gives up the address at once, and exits when the answer has had time to leave.
    fn retire(&self) -> bool {
        let retiring = self.links.count() <= 1 && self.table.lock().executions().next().is_none();
        if retiring {
            self.links.stop_listening();
            self.note_activity();
        }
        retiring
    }
}
