mod add;
mod report;

use clap::builder::NonEmptyStringValueParser;
use posel_proto::{
    CancelRequest, ChangeCronJobRequest, CronChange, CronJob, CronJobs, ListCronJobsRequest, ListCronRunsRequest,
    RunCronJobRequest,
};

use crate::client::{Client, Context};
use crate::error::{Error, Result, SUCCESS, success_if};
use crate::render::screen::{self, STDOUT};
use crate::render::table::Format;
use crate::render::{json, text};
use crate::session::signals::Interrupts;

const EXAMPLES: &str = "\
Examples:
  posel cron add disks '0 7 * * 1-5' --on @web --read-only 'is any disk about to fill up?'
  posel cron add backup 'every 6h' --on db --command /opt/backup.sh --webhook URL --failures-only
  posel cron run disks        try it now
  posel cron history disks

Jobs run while `posel serve` does.";

/// The most runs that the controller gives at once.
const PAGE: u32 = 1000;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Schedule a prompt or a command, and print the job's id
    #[command(visible_alias = "create")]
    Add(Box<add::Args>),
    /// List the jobs
    #[command(visible_alias = "ls")]
    List(Format),
    /// Print a job's settings and its last result
    Show(Shown),
    /// List what became of a job's slots, newest first
    History {
        #[command(flatten)]
        shown: Shown,
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Run a job now, just as its schedule would, and print the result
    Run(Shown),
    /// Start no more runs
    Pause(Name),
    /// Go on with a paused job, from its next slot
    Resume(Name),
    /// Delete a job and its history
    #[command(visible_alias = "remove")]
    Rm(Name),
}

#[derive(clap::Args)]
struct Name {
    /// The job's name or id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    job: String,
}

#[derive(clap::Args)]
struct Shown {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let mut client = context.client().await?;
        match self.verb.unwrap_or(Verb::List(Format::default())) {
            Verb::Add(args) => args.run(context, &mut client).await?,
            Verb::List(format) => format.list(&list(&mut client, "").await?, report::job_json, report::jobs)?,
            Verb::Show(Shown { name, format }) => {
                for job in list(&mut client, &name.job).await? {
                    if format.json { json::print(&report::job_json(&job))? } else { STDOUT.line(&report::job(&job))? }
                }
            }
            Verb::History { shown, limit } => history(&mut client, shown, limit).await?,
            Verb::Run(shown) => return try_now(&mut client, shown).await,
            Verb::Pause(name) => change(&mut client, name, CronChange::Pause).await?,
            Verb::Resume(name) => change(&mut client, name, CronChange::Resume).await?,
            Verb::Rm(name) => change(&mut client, name, CronChange::Remove).await?,
        }
        Ok(SUCCESS)
    }
}

fn heeding(CronJobs { jobs, warning }: CronJobs) -> Vec<CronJob> {
    if !warning.is_empty() {
        screen::warning(&warning);
    }
    jobs
}

async fn list(client: &mut Client, job: &str) -> Result<Vec<CronJob>> {
    Ok(heeding(client.list_cron_jobs(ListCronJobsRequest { job: job.to_owned() }).await?.into_inner()))
}

async fn change(client: &mut Client, Name { job }: Name, change: CronChange) -> Result<()> {
    let changed = client.change_cron_job(ChangeCronJobRequest { job, change: change.into() }).await?;
    heeding(changed.into_inner()).iter().for_each(|job| screen::note(&report::outlook(job)));
    Ok(())
}

async fn history(client: &mut Client, Shown { name, format }: Shown, limit: u32) -> Result<()> {
    let job = list(client, &name.job).await?.pop().unwrap_or_default();
    let (mut runs, mut left, mut before) = (Vec::new(), limit, 0);
    while left > 0 {
        let request = ListCronRunsRequest { job: job.id.clone(), limit: left.min(PAGE), before };
        let page = client.list_cron_runs(request).await?.into_inner().runs;
        let Some(last) = page.last() else { break };
        (before, left) = (last.number, left.saturating_sub(PAGE));
        runs.extend(page);
    }
    format.list(&runs, report::run_json, |runs| report::runs(&job, runs))
}

async fn try_now(client: &mut Client, Shown { name, format }: Shown) -> Result<u8> {
    let (mut interrupts, ended_early) =
        (Interrupts::listen()?, || Error::failed("the controller stopped during the run"));
    let mut states = client.run_cron_job(RunCronJobRequest { job: name.job }).await?.into_inner();
    let session = states.message().await?.ok_or_else(ended_early)?.session;
    screen::progress(&format!("Running. To follow it: posel sessions attach {session}"));
    let run = loop {
        tokio::select! {
            run = states.message() => break run?.ok_or_else(ended_early)?,
            _ = interrupts.next() => drop(client.cancel(CancelRequest { session: session.clone(), gently: false }).await?),
        }
    };
    if format.json {
        json::print(&report::run_json(&run))?;
    } else {
        if !run.output.is_empty() {
            STDOUT.line(text::clean(&run.output).trim_end())?;
        }
        screen::note(&format!("posel: {}", report::result(&run)));
    }
    Ok(success_if(run.status == "ran"))
}
