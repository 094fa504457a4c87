//! Starting and ending this process's traces, metrics and log.

use posel_telemetry::{LogFormat, Process};
use tracing::Level;

use crate::commands::Command;
use crate::error::{Error, Result};
use crate::render::screen;

/// For the commands that run as services.
#[derive(clap::Args)]
pub struct LogOptions {
    /// How the log on stderr is written
    #[arg(long, env = "POSEL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// The least that is logged: error, warn, info or debug
    #[arg(long, env = "POSEL_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn start(command: &Command, name: &str) -> Result<()> {
    let process = match command {
        Command::Serve(serve) => {
            serve.log.apply()?;
            Process::Controller { metrics: serve.metrics.as_deref() }
        }
        Command::Worker(worker) => match worker.log() {
            Some(log) => return log.apply(),
            None => Process::Command(name),
        },
        _ => Process::Command(name),
    };
    posel_telemetry::start(process, screen::warning).map_err(Error::usage)
}

pub fn finish(exit_status: u8) {
    posel_telemetry::finish(exit_status, screen::warning);
}

impl LogOptions {
    fn apply(&self) -> Result<()> {
        let format = match self.log_format {
            Format::Text => LogFormat::Text,
            Format::Json => LogFormat::Json,
        };
        posel_telemetry::log_to_stderr(format, self.log_level).map_err(Error::io("start the log"))
    }
}
