use posel_controller::{JOIN_TOKEN_VARIABLE, JoinError, JoinOptions};
use posel_proto::{JoinedWorker, ListWorkersRequest, RevokeWorkerRequest, WorkerPresence};
use serde_json::{Value, json};

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::table::{Format, Table};
use crate::render::{screen, text};
use crate::session::signals::Interrupts;
use crate::telemetry::LogOptions;

const EXAMPLES: &str = "\
Examples:
  posel serve --listen 0.0.0.0:7443                        on the controller
  posel token create --worker 'edge-*'                     on the controller
  posel worker join https://ctl:7443 --token TOKEN         on the machine; it needs no open port";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Make this machine a target of a controller, for as long as this command runs
    Join {
        /// The address of `posel serve --listen`, as https://HOST:PORT, or those of a cluster with commas
        url: String,
        /// From `posel token create --worker`; needed only the first time
        #[arg(long, env = JOIN_TOKEN_VARIABLE, hide_env_values = true)]
        token: Option<String>,
        /// The target's name [default: this machine's host name]
        #[arg(long)]
        name: Option<String>,
        /// A label that the token allows; repeatable
        #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
        labels: Vec<(String, String)>,
        #[command(flatten)]
        log: LogOptions,
    },
    /// List the machines that have joined
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Cut a machine off, and free its name for a new token
    Revoke { name: String },
}

impl Args {
    /// Set for the verb that runs as a service.
    pub fn log(&self) -> Option<&LogOptions> {
        if let Verb::Join { log, .. } = &self.verb { Some(log) } else { None }
    }

    pub async fn run(self, context: &Context) -> Result<u8> {
        match self.verb {
            Verb::Join { url, token, name, labels, log: _ } => {
                join(context, JoinOptions { address: url, token, name, labels: labels.into_iter().collect() }).await?;
            }
            Verb::List { format } => {
                let workers = context.client().await?.list_workers(ListWorkersRequest {}).await?.into_inner().workers;
                format.list(&workers, as_json, table)?;
            }
            Verb::Revoke { name } => {
                context.client().await?.revoke_worker(RevokeWorkerRequest { name: name.clone() }).await?;
                screen::note(&format!("posel: revoked {name}"));
            }
        }
        Ok(SUCCESS)
    }
}

async fn join(context: &Context, options: JoinOptions) -> Result<()> {
    let (profile, mut interrupts) = (context.profile()?, Interrupts::listen()?);
    tokio::select! {
        Err(error) = posel_controller::join(&profile, options) => Err(match error {
            JoinError::Usage(_) => Error::usage(error),
            _ => Error::failed(error),
        }),
        _ = interrupts.next() => Ok(()),
    }
}

pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

fn state(worker: &JoinedWorker) -> &'static str {
    match worker.presence() {
        WorkerPresence::Online => "online",
        WorkerPresence::Offline => "offline",
        WorkerPresence::Revoked => "revoked",
    }
}

fn as_json(worker: &JoinedWorker) -> Value {
    json!({"name": worker.name, "state": state(worker), "labels": worker.labels, "joined_ms": worker.joined_ms})
}

fn table(workers: &[JoinedWorker]) -> Table {
    let mut table = Table::new(&["NAME", "STATE", "JOINED", "LABELS"], "No machine has joined.");
    for worker in workers {
        let labels: Vec<String> = worker.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        table.row(&[&worker.name, state(worker), &text::ago(worker.joined_ms), &labels.join(" ")]);
    }
    table
}
