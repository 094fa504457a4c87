//! The `posel` command: arguments, rendering and prompts. It speaks only the Controller API.

mod chat;
mod client;
mod commands;
mod error;
#[cfg(test)]
mod examples;
mod keyboard;
mod prompt;
mod render;
mod session;
mod stdin;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::client::Context;
use crate::error::{Error, Result};

/// Starting a thread for each core of a large machine would be much of a short command's time.
const COMMAND_THREADS: usize = 2;

const EXAMPLES: &str = "\
Examples:
  posel                                               open a conversation
  posel exec -- uname -a                              run a command on this machine
  posel exec --on @web -- uptime                      on a group, with identical answers folded
  posel run --on @web 'find out why disks are filling'
  posel run --continue                                go on with the last session

Results go to stdout and progress to stderr. Bad usage or configuration exits 2.";

/// An AI agent for a fleet of machines
#[derive(Parser)]
#[command(name = "posel", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(flatten, next_help_heading = "Chat options")]
    chat: commands::run::Settings,
    #[command(flatten)]
    options: client::Options,
    #[command(subcommand)]
    command: Option<commands::Command>,
}

fn main() -> ExitCode {
    match std::env::args_os().nth(1).as_ref().and_then(|first| first.to_str()) {
        Some(posel_web::pdf::ARGUMENT) => return posel_web::pdf::serve(),
        Some(posel_controller::keeper::ARGUMENT) => return posel_controller::keeper::serve(),
        _ => {}
    }
    let matches = Cli::command().try_get_matches().unwrap_or_else(|error| refuse(&error));
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let status = run(cli, matches.subcommand_name().unwrap_or("chat")).unwrap_or_else(|error| {
        if !matches!(error, Error::OutputClosed) {
            render::screen::error(&error.to_string());
        }
        error.exit_status()
    });
    telemetry::finish(status);
    ExitCode::from(status)
}

/// clap quotes a bad argument as it is, and a script may have taken that from a target.
fn refuse(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|word| word.to_string_lossy().contains(char::is_control)) {
        render::screen::error(error.to_string().trim().trim_start_matches("error: "));
        std::process::exit(error.exit_code());
    }
    error.exit()
}

fn run(cli: Cli, name: &str) -> Result<u8> {
    let command = match cli.command {
        None => commands::Command::Chat(commands::chat::Args { settings: cli.chat }),
        Some(command) if cli.chat == Default::default() => command,
        // Ignoring `--on` or `--read-only` would be dangerous.
        Some(_) => return Err(Error::usage("a command's options go after its name, as in `posel run --on web TASK`")),
    };
    telemetry::start(&command, name)?;
    // Commands render on this thread, and block while a reader is slow. An embedded controller and the
    // signal handlers go on meanwhile, on the runtime's own threads.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if !matches!(command, commands::Command::Serve(_)) {
        runtime.worker_threads(COMMAND_THREADS);
    }
    let runtime = runtime.enable_all().build().map_err(Error::io("start"))?;
    let status = runtime.block_on(async {
        let context = Context::new(cli.options);
        let status = command.run(&context).await;
        context.close().await;
        status
    });
    runtime.shutdown_background();
    status
}
