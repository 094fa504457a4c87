use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use posel_proto::cron_spec::Work;
use posel_proto::{CreateCronJobRequest, CronOverlap, CronSpec, CronWebhook};

use super::report;
use crate::client::{Client, Context};
use crate::commands::token::lifetime;
use crate::error::Result;
use crate::render::json;
use crate::render::screen::{self, STDOUT};
use crate::render::table::Format;
use crate::stdin;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// `0 9 * * 1-5` or `every 2h`; or, to run once, `30m` or `2031-05-01 09:00`
    schedule: String,
    /// The agent's task; `-` reads it from stdin
    #[arg(required_unless_present = "command")]
    prompt: Option<String>,
    /// Run this command, with no model
    #[arg(long, conflicts_with_all = ["prompt", "toolsets", "model", "allow", "yes", "read_only"])]
    command: Option<String>,
    /// The schedule's time zone [default: `timezone`, else the controller's]
    #[arg(long, visible_alias = "tz", value_name = "ZONE")]
    timezone: Option<String>,
    /// The targets, chosen anew for each run
    #[arg(long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    on: Option<String>,
    /// A check without which a run has failed; repeatable
    #[arg(long, value_name = "COMMAND")]
    verify: Vec<String>,
    /// The agent's only toolsets, with commas
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    /// The agent's model
    #[arg(short, long)]
    model: Option<String>,
    /// Let the agent run the commands that match; whatever else needs approval is refused; repeatable
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// Let the agent do all that no rule denies, in every run
    #[arg(short, long)]
    yes: bool,
    /// Let the agent change nothing
    #[arg(long)]
    read_only: bool,
    /// Stop after this many runs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// After missed slots, run once, late
    #[arg(long)]
    catch_up: bool,
    /// What becomes of a slot while an earlier run is going on
    #[arg(long, value_enum, default_value_t = Overlap::Skip)]
    overlap: Overlap,
    /// How late a slot may start before it is missed [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    grace: Option<Duration>,
    /// Cancel a run after this long, such as 30m [default: never]
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    timeout: Option<Duration>,
    /// Post each result here; '${NAME}' names a secret that holds the URL
    #[arg(long, visible_alias = "deliver", value_name = "URL")]
    webhook: Option<String>,
    /// Post only failures and missed slots
    #[arg(long, requires = "webhook")]
    failures_only: bool,
    /// The body to post, with {{job}}, {{status}}, {{reason}}, {{output}} and others [default: Slack's shape]
    #[arg(long, value_name = "BODY", requires = "webhook")]
    template: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Overlap {
    Skip,
    /// One slot waits for its turn
    Queue,
    Allow,
}

impl Args {
    pub async fn run(self, context: &Context, client: &mut Client) -> Result<()> {
        let prompt = self.prompt.map(stdin::or_argument).transpose()?;
        let (failures_only, template) = (self.failures_only, self.template.unwrap_or_default());
        let overlap = match self.overlap {
            Overlap::Skip => CronOverlap::Skip,
            Overlap::Queue => CronOverlap::Queue,
            Overlap::Allow => CronOverlap::Allow,
        };
        let spec = CronSpec {
            name: self.name,
            schedule: self.schedule,
            timezone: self.timezone.unwrap_or_default(),
            work: self.command.map(Work::Command).or(prompt.map(Work::Prompt)),
            on: self.on.unwrap_or_default(),
            verify: self.verify,
            toolsets: self.toolsets,
            model: self.model.unwrap_or_default(),
            allow: self.allow,
            yes: self.yes,
            read_only: self.read_only,
            repeat: self.repeat.unwrap_or_default(),
            catch_up: self.catch_up,
            overlap: overlap.into(),
            grace_seconds: self.grace.map_or(0, |grace| grace.as_secs().max(1)),
            timeout_seconds: self.timeout.unwrap_or_default().as_secs(),
            webhook: self.webhook.map(|url| CronWebhook { url, failures_only, template }),
        };
        let caller = context.caller();
        let request =
            CreateCronJobRequest { spec: Some(spec), directory: caller.directory, inventory: caller.inventory };
        for job in super::heeding(client.create_cron_job(request).await?.into_inner()) {
            if self.format.json {
                json::print(&report::job_json(&job))?
            } else {
                STDOUT.line(&job.id)?
            }
            screen::note(&report::outlook(&job));
        }
        Ok(())
    }
}
