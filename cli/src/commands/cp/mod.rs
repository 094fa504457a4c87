//! `posel cp`. A copy is an archive on the stdout of a `pack`, the stdin of an `unpack`, or both.

mod download;
mod location;
mod pipe;
mod relay;
mod report;
mod upload;

use std::ffi::OsString;

use posel_proto::exec_request::Program;
use posel_proto::{Caller, Delivery, ExecRequest, Rollout};

use self::location::{Location, Remote};
use self::report::Report;
use crate::client::{Client, Context};
use crate::error::{Error, Result};
use crate::session::Session;

const EXAMPLES: &str = "\
Examples:
  posel cp --sudo nginx.conf @web:/etc/nginx/        to many targets
  posel cp db:backups/shop.sql .                     from one
  posel cp 'web*:/var/log/app' logs                  from many, into logs/web01/app and so on
  posel cp build:dist/. @web:/srv/site               a directory's contents, from target to target

Directories are copied whole. Modes, times and symbolic links are kept, and each file is checked against its
checksum before it takes its place. Write ./a:b for a file here whose name has a colon.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file or directory here, or SELECTOR:PATH
    source: OsString,
    /// A directory to copy into or a new name: here, or SELECTOR:PATH
    destination: OsString,
    /// Read and write as root on the targets
    #[arg(long)]
    sudo: bool,
    /// Copy to or from at most this many targets at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    parallel: Option<u32>,
    /// Print a line of JSON for each target
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let report = Report::new(self.json);
        match (Location::parse(&self.source)?, Location::parse(&self.destination)?) {
            (Location::Here(_), Location::Here(_)) => {
                Err(Error::usage("neither side names a target: write one of them as SELECTOR:PATH"))
            }
            (Location::Here(from), Location::Remote(to)) => {
                upload::from_here(&self.connect(context).await?, from, &to, report).await
            }
            (Location::Remote(from), Location::Here(to)) => {
                download::run(&self.connect(context).await?, &from, to, report).await
            }
            (Location::Remote(from), Location::Remote(to)) => {
                relay::run(&self.connect(context).await?, &from, &to, report).await
            }
        }
    }

    async fn connect(&self, context: &Context) -> Result<Targets> {
        let rollout = Rollout { parallel: self.parallel.unwrap_or_default(), ..Rollout::default() };
        Ok(Targets { client: context.client().await?, caller: context.caller(), sudo: self.sudo, rollout })
    }
}

/// Starts the ends of a copy that are on targets.
struct Targets {
    client: Client,
    caller: Caller,
    sudo: bool,
    rollout: Rollout,
}

impl Targets {
    async fn pack(&self, from: &Remote) -> Result<Session> {
        self.start(from, Program::Pack(from.path.clone()), Delivery::Exact).await
    }

    async fn unpack(&self, to: &Remote) -> Result<Session> {
        self.start(to, Program::Unpack(to.path.clone()), Delivery::Collected).await
    }

    async fn start(&self, remote: &Remote, program: Program, delivery: Delivery) -> Result<Session> {
        let request = ExecRequest {
            caller: Some(self.caller.clone()),
            on: remote.selector.clone(),
            stdin: matches!(program, Program::Unpack(_)),
            program: Some(program),
            rollout: Some(self.rollout.clone()),
            sudo: self.sudo,
            delivery: delivery.into(),
            ..ExecRequest::default()
        };
        Session::start(&self.client, request.into()).await
    }
}
