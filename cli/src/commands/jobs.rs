use std::io::{self, IsTerminal};

use bytes::Bytes;
use clap::builder::NonEmptyStringValueParser;
use posel_proto::{Job, KillJobRequest, ListJobsRequest, ReadJobRequest, WriteJobRequest, job_event};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::client::{Client, Context, FAILOVER, PAUSE, persist};
use crate::error::{Error, FAILURE, Result, SUCCESS, is_passing, signal_status, success_if};
use crate::keyboard::{self, Keyboard};
use crate::render::json::optional;
use crate::render::pipe::Pipe;
use crate::render::table::{Format, Table};
use crate::render::{screen, text};
use crate::session::login::log_in;
use crate::session::signals::Interrupts;
use crate::stdin;

const EXAMPLES: &str = "\
Examples:
  posel exec --on db --background -- ./reindex.sh
  posel jobs list
  posel jobs logs -f proc_7c1e         any unique start of an id will do
  posel jobs logs proc_7c1e@web01      one target of a job that has several";

/// Ctrl-], as in telnet.
const DETACH_KEY: u8 = 0x1d;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the jobs that run, or ended in the last day
    #[command(visible_alias = "ls")]
    List {
        /// Only on these targets
        #[arg(long, value_name = "SELECTOR")]
        on: Option<String>,
        /// Older ones too
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Print a job's output
    Logs {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        job: String,
        /// Go on until the job ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Follow a job's output and send it stdin; exits as the job does
    Attach {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        job: String,
    },
    /// Kill jobs, with all that they started
    Kill {
        #[arg(required = true, value_name = "JOB", value_parser = NonEmptyStringValueParser::new())]
        jobs: Vec<String>,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let mut client = context.client().await?;
        match self.verb {
            Verb::List { on, all, format } => {
                let request = ListJobsRequest { on: on.unwrap_or_default(), all, ..Default::default() };
                format.list(&list(context, &mut client, request).await?, as_json, table)?;
                Ok(SUCCESS)
            }
            Verb::Logs { job, follow } => {
                reach(context, &mut client, &job).await?;
                read(context, client, job, follow).await.map(|_| SUCCESS)
            }
            Verb::Attach { job } => {
                let has_pty = reach(context, &mut client, &job).await?.iter().any(|job| job.pty);
                attach(context, client, job, has_pty).await
            }
            Verb::Kill { jobs } => {
                let mut all_dead = true;
                for job in jobs {
                    reach(context, &mut client, &job).await?;
                    for job in client.kill_job(KillJobRequest { job }).await?.into_inner().jobs {
                        all_dead &= job.error.is_empty() && job.status != "running";
                        let tell = if job.error.is_empty() { screen::progress } else { screen::error };
                        tell(&describe(&job));
                    }
                }
                Ok(success_if(all_dead))
            }
        }
    }
}

/// Logs in where that takes a password or a passphrase.
async fn list(context: &Context, client: &mut Client, request: ListJobsRequest) -> Result<Vec<Job>> {
    let jobs = client.list_jobs(request.clone()).await?.into_inner().jobs;
    let refused = jobs.iter().filter(|job| job.refused).map(|job| job.target.as_str());
    if log_in(client, context.caller(), refused.collect()).await? {
        return Ok(client.list_jobs(request).await?.into_inner().jobs);
    }
    Ok(jobs)
}

/// The job on each of its targets, which have been logged in to.
async fn reach(context: &Context, client: &mut Client, job: &str) -> Result<Vec<Job>> {
    list(context, client, ListJobsRequest { job: job.to_owned(), ..Default::default() }).await
}

/// Prints a job's output, and returns its state.
async fn read(context: &Context, client: Client, job: String, follow: bool) -> Result<Job> {
    let open = |request| async { client.clone().read_job(request).await.map(tonic::Response::into_inner) };
    let mut request = ReadJobRequest { job, follow, after: 0 };
    let mut events = open(tonic::Request::new(request.clone())).await?;
    let mut pipe = Pipe::default();
    loop {
        let event = match events.message().await {
            // Any controller of a cluster can go on with it, as can one that has restarted.
            Err(status) if is_passing(&status) && context.is_remote() => {
                tokio::time::sleep(PAUSE).await;
                events = persist(FAILOVER, request.clone(), open).await?;
                continue;
            }
            event => event?.ok_or_else(|| Error::failed("the controller ended the stream early"))?,
        };
        request.after = event.cursor;
        match event.event {
            Some(job_event::Event::Output(chunk)) => pipe.write(chunk.channel(), &chunk.data)?,
            Some(job_event::Event::State(job)) if matches!(job.status.as_str(), "lost" | "unreachable") => {
                return Err(Error::Failed(describe(&job)));
            }
            Some(job_event::Event::State(job)) => {
                if screen::STDERR.is_terminal {
                    screen::progress(&describe(&job));
                }
                return Ok(job);
            }
            None => {}
        }
    }
}

async fn attach(context: &Context, client: Client, id: String, has_pty: bool) -> Result<u8> {
    let is_typed = io::stdin().is_terminal();
    // A program on a PTY does its own echo and line editing, and wants Ctrl-C for itself.
    let key_by_key = is_typed && has_pty;
    if is_typed {
        screen::progress(&format!(
            "Attached. {} leaves the job running.",
            if key_by_key { "Ctrl-]" } else { "Ctrl-C" }
        ));
    }
    let mut interrupts = Interrupts::listen()?;
    let input = stdin::may_have_input().then(|| if key_by_key { keys() } else { stdin::chunks() });
    let typing = AbortOnDropHandle::new(tokio::spawn(write(client.clone(), id.clone(), input, !key_by_key)));
    let status = tokio::select! {
        job = read(context, client, id, true) => job.map(|job| exit_status(&job)),
        detached = typing => detached.unwrap_or_else(|error| Err(Error::failed(error))).map(|()| SUCCESS),
        signal = interrupts.next() => Ok(signal_status(signal.as_raw_value())),
    };
    keyboard::restore();
    screen::settle();
    status
}

/// Sends input to a job. Its end either closes the job's stdin, or returns to detach.
async fn write(mut client: Client, job: String, input: Option<stdin::Chunks>, close_at_end: bool) -> Result<()> {
    let Some(mut input) = input else { return std::future::pending().await };
    loop {
        let data = input.recv().await.transpose().map_err(Error::io("read stdin"))?;
        let close = data.is_none();
        if close && !close_at_end {
            return Ok(());
        }
        let written =
            client.write_job(WriteJobRequest { job: job.clone(), data: data.unwrap_or_default(), close }).await;
        if let (Err(status), false) = (&written, close) {
            screen::warning(&format!("the job takes no input: {}", status.message()));
        }
        if close || (written.is_err() && close_at_end) {
            return std::future::pending().await;
        }
    }
}

/// Each key as it is pressed, up to the one that detaches.
fn keys() -> stdin::Chunks {
    let (sender, receiver) = mpsc::channel(16);
    let (taken, is_taken) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        let relay = || {
            let mut keyboard = Keyboard::take()?;
            drop(taken);
            while !sender.is_closed() {
                let keys = keyboard.read()?;
                let typed: Bytes = keys.iter().copied().take_while(|&key| key != DETACH_KEY).collect();
                let detaches = typed.len() < keys.len();
                if (!typed.is_empty() && sender.blocking_send(Ok(typed)).is_err()) || detaches {
                    break;
                }
            }
            Ok(())
        };
        if let Err(error) = relay() {
            let _ = sender.blocking_send(Err(error));
        }
    });
    // Keys typed before that are dropped, so the job's output must not invite any yet.
    let _ = is_taken.recv();
    receiver
}

fn exit_status(job: &Job) -> u8 {
    job.exit_code.and_then(|code| u8::try_from(code).ok()).or(job.signal.map(signal_status)).unwrap_or(FAILURE)
}

fn status(job: &Job) -> String {
    match (job.status.as_str(), job.exit_code, job.signal) {
        ("exited", Some(code), _) => format!("exited {code}"),
        ("exited", _, Some(signal)) => format!("signal {signal}"),
        (status, ..) => status.replace('_', " "),
    }
}

fn describe(job: &Job) -> String {
    let colon = if job.error.is_empty() { "" } else { ": " };
    format!("job {} on {}: {}{colon}{}", job.id, job.target, status(job), job.error)
}

fn as_json(job: &Job) -> Value {
    json!({
        "id": job.id,
        "session": job.session,
        "target": job.target,
        "command": job.command,
        "pid": job.pid,
        "status": job.status,
        "exit_code": job.exit_code,
        "signal": job.signal,
        "started_ms": job.started_ms,
        "pty": job.pty,
        "error": optional(&job.error),
    })
}

fn table(jobs: &[Job]) -> Table {
    let mut table = Table::new(&["ID", "TARGET", "PID", "STATUS", "STARTED", "COMMAND"], "No jobs.");
    for job in jobs {
        table.row(&[
            &job.id,
            &job.target,
            &job.pid.to_string(),
            &status(job),
            &text::ago(job.started_ms),
            &job.command,
        ]);
    }
    table
}
