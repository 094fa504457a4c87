//! The commands. Each has a file with its arguments, and a `run` that returns the exit status.

mod completions;
mod exec;
mod jobs;
mod run;
mod serve;
mod sessions;
mod targets;
mod tools;

use crate::client::Context;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the agent a task, or resume a session
    Run(run::Args),
    /// Run a command on one target or many, with no model
    Exec(exec::Args),
    /// List the targets, or check that they answer
    Targets(targets::Args),
    /// Look after commands that run in the background
    Jobs(jobs::Args),
    /// Read, follow, cancel or delete sessions
    Sessions(sessions::Args),
    /// List the agent's tools, or call one yourself
    Tools(tools::Args),
    /// Run the profile's controller, which keeps connections warm and sessions going
    Serve(serve::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Run(args) => args.run(context).await,
            Self::Exec(args) => args.run(context).await,
            Self::Targets(args) => args.run(context).await,
            Self::Jobs(args) => args.run(context).await,
            Self::Sessions(args) => args.run(context).await,
            Self::Tools(args) => args.run(context).await,
            Self::Serve(args) => args.run(context).await,
            Self::Completions(args) => args.run(),
        }
    }
}
