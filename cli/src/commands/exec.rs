use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use posel_proto::exec_request::Program;
use posel_proto::{Delivery, ExecRequest, Rollout};

use crate::client::Context;
use crate::error::Result;
use crate::render::fleet::{Fleet, Layout};
use crate::render::screen::{STDERR, STDOUT};
use crate::session::Session;
use crate::stdin;

const EXAMPLES: &str = "\
Examples:
  posel exec --on 'role=web,!web03' -- uptime
  posel exec --on db -- pg_dump shop > shop.sql
  posel exec --on @web --batch 25% --verify 'curl -fs localhost' -- ./deploy.sh
  posel exec --retry SESSION

One target is a pipe, as with ssh, and the exit status is the command's own: 124 if it timed out, 255 if the \
target was unreachable or the outcome is unknown. Several targets exit 0 if all are ok, and 1 if not.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The command. Its words are joined with spaces, and the target's shell reads them
    #[arg(required_unless_present = "retry", trailing_var_arg = true)]
    command: Vec<String>,
    /// Where to run it: names, globs, ranges, @groups, label=value or all, with commas
    #[arg(long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    on: Option<String>,
    /// Run it as root
    #[arg(long)]
    sudo: bool,
    /// Kill it on a target after this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    timeout: Option<u64>,
    /// Leave it running as a job
    #[arg(long, conflicts_with = "stream")]
    background: bool,
    /// Do not read stdin, which otherwise goes to every target
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// Print lines as they come, each after its target's name
    #[arg(long, conflicts_with = "json")]
    stream: bool,
    /// Print a line of JSON for each target
    #[arg(long)]
    json: bool,
    /// Run where this session failed, was unreachable or was skipped; its command is the default
    #[arg(long, value_name = "SESSION", conflicts_with = "on", value_parser = NonEmptyStringValueParser::new())]
    retry: Option<String>,
    /// Also retry where the command may already have run
    #[arg(long, requires = "retry")]
    retry_unknown: bool,
    #[command(flatten)]
    rollout: RolloutArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rollout")]
struct RolloutArgs {
    /// Go through the targets this many at a time
    #[arg(long, value_name = "N|N%", value_parser = NonEmptyStringValueParser::new())]
    batch: Option<String>,
    /// Begin with a batch of this size, which must pass whole
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    canary: Option<u32>,
    /// Start no further batch once more than this many have failed [default: 0]
    #[arg(long, value_name = "N|N%")]
    max_fail: Option<String>,
    /// A check that must pass before a target counts as ok; tried until the deadline; repeatable
    #[arg(long, value_name = "COMMAND")]
    verify: Vec<String>,
    /// The deadline of the checks [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    verify_timeout: Option<u64>,
    /// The command takes the host down: wait until it is back
    #[arg(long)]
    reboot: bool,
    /// For how long to wait for it [default: --verify-timeout if given, or 600]
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    reboot_timeout: Option<u64>,
    /// Run on at most this many targets at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    parallel: Option<u32>,
    /// Print the batches, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let (layout, delivery) = match (self.json, self.stream) {
            (true, _) => (Layout::Json, Delivery::Collected),
            (_, true) => (Layout::Prefixed, Delivery::Streamed),
            _ if STDOUT.is_terminal => (Layout::Folded, Delivery::StreamedIfOne),
            _ if STDERR.is_terminal => (Layout::Folded, Delivery::ExactStdoutIfOne),
            _ => (Layout::Folded, Delivery::ExactIfOne),
        };
        // Typing is no stand-in for the input that the first try was piped.
        let retries_at_a_terminal = self.retry.is_some() && io::stdin().is_terminal();
        let stdin = !(self.no_stdin || self.background || self.rollout.dry_run || retries_at_a_terminal)
            && stdin::may_have_input();
        let caller = context.caller();
        let interactive = caller.interactive;
        let request = ExecRequest {
            caller: Some(caller),
            on: self.on.unwrap_or_default(),
            program: (!self.command.is_empty()).then(|| Program::Command(self.command.join(" "))),
            rollout: Some(self.rollout.into()),
            sudo: self.sudo,
            timeout_ms: self.timeout.unwrap_or_default(),
            background: self.background,
            delivery: delivery.into(),
            stdin,
            retry: self.retry.unwrap_or_default(),
            retry_unknown: self.retry_unknown,
        };
        let client = context.client().await?;
        let mut view = Fleet::new(layout);
        let mut session = Session::start(&client, request.into()).await?;
        if stdin {
            session.forward_stdin();
        }
        let ending = session.follow(&mut view, interactive).await?;
        Ok(view.exit_status(ending.signal))
    }
}

impl From<RolloutArgs> for Rollout {
    fn from(args: RolloutArgs) -> Self {
        Self {
            batch: args.batch.unwrap_or_default(),
            canary: args.canary.unwrap_or_default(),
            max_fail: args.max_fail.unwrap_or_default(),
            verify: args.verify,
            verify_timeout_ms: args.verify_timeout.unwrap_or_default(),
            reboot: args.reboot,
            reboot_timeout_ms: args.reboot_timeout.unwrap_or_default(),
            dry_run: args.dry_run,
            parallel: args.parallel.unwrap_or_default(),
        }
    }
}

/// Rounds up, since zero would mean no limit.
fn milliseconds(seconds: &str) -> Result<u64, &'static str> {
    let duration = seconds.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .and_then(|duration| duration.as_nanos().div_ceil(1_000_000).try_into().ok())
        .ok_or("expected a number of seconds, such as 30 or 0.5")
}
