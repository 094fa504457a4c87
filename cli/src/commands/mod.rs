//! The commands. Each has a file with its arguments, and a `run` that returns the exit status.

mod approvals;
mod audit;
pub mod chat;
mod completions;
mod config;
mod cp;
mod cron;
mod database;
mod doctor;
mod exec;
mod jobs;
mod login;
mod man;
mod mcp;
mod memory;
mod profile;
pub mod run;
mod secrets;
mod serve;
mod session_search;
mod sessions;
mod targets;
mod token;
mod tools;
mod worker;

use crate::client::Context;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Talk with the agent; `posel` alone does the same
    Chat(chat::Args),
    /// Give the agent a task, or resume a session
    Run(run::Args),
    /// Run a command on one target or many, with no model
    Exec(exec::Args),
    /// Copy files and directories to, from or between targets
    Cp(cp::Args),
    /// List the targets, or check that they answer
    Targets(targets::Args),
    /// Look after commands that run in the background
    Jobs(jobs::Args),
    /// Read, search, follow, cancel or delete sessions
    Sessions(sessions::Args),
    /// Run prompts and commands on a schedule
    Cron(cron::Args),
    /// List and edit the notes that the agent is given
    Memory(memory::Args),
    /// List, approve or deny the calls that detached runs are waiting on
    Approvals(approvals::Args),
    /// List the agent's tools, or call one yourself
    Tools(tools::Args),
    /// Add and test MCP servers, or offer the fleet to an MCP host
    Mcp(mcp::Args),
    /// Show the settings and where they came from, or change them
    Config(config::Args),
    /// Store secrets, which commands use by name
    Secrets(secrets::Args),
    /// Keep separate sets of configuration, secrets and sessions
    Profile(profile::Args),
    /// Run the profile's controller, which keeps connections warm and sessions going
    Serve(serve::Args),
    /// Move this profile's history into a cluster's PostgreSQL
    Database(database::Args),
    /// Join this machine to a controller, or look after those that have joined
    Worker(worker::Args),
    /// Make, list and revoke tokens for a controller that listens on the network
    Token(token::Args),
    /// Show who ran what, where and when
    Audit(audit::Args),
    /// Use a team's controller from this profile
    Login(login::Args),
    /// Check the configuration and all that it names, and say how to fix what fails
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write the man pages into a directory
    Man(man::Args),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Chat(args) => args.run(context).await,
            Self::Run(args) => args.run(context).await,
            Self::Exec(args) => args.run(context).await,
            Self::Cp(args) => args.run(context).await,
            Self::Targets(args) => args.run(context).await,
            Self::Jobs(args) => args.run(context).await,
            Self::Approvals(args) => args.run(context).await,
            Self::Cron(args) => args.run(context).await,
            Self::Memory(args) => args.run(context).await,
            Self::Sessions(args) => args.run(context).await,
            Self::Tools(args) => args.run(context).await,
            Self::Mcp(args) => args.run(context).await,
            Self::Config(args) => args.run(context),
            Self::Secrets(args) => args.run(context),
            Self::Profile(args) => args.run(context),
            Self::Serve(args) => args.run(context).await,
            Self::Database(args) => args.run(context).await,
            Self::Worker(args) => args.run(context).await,
            Self::Token(args) => args.run(context).await,
            Self::Audit(args) => args.run(context).await,
            Self::Login(args) => args.run(context).await,
            Self::Doctor(args) => args.run(context).await,
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
    }
}
