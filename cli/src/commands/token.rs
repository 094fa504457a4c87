use std::time::Duration;

use posel_proto::CreateJoinTokenRequest;

use super::worker::label;
use crate::client::Context;
use crate::error::{Result, SUCCESS};
use crate::render::screen::STDOUT;

const EXAMPLES: &str = "\
Examples:
  posel token create --worker edge-1
  posel token create --worker 'edge-*' --label env=prod --label 'site={brno,praha}' --expires 7d";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print a new token; only its hash is kept
    Create {
        /// For `posel worker join`, under this name or one that matches this glob; repeatable
        #[arg(long = "worker", value_name = "NAME", required = true)]
        names: Vec<String>,
        /// A label that those machines get or, if its value is a glob, may choose; repeatable
        #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
        labels: Vec<(String, String)>,
        /// How long it can be used, such as 90s, 30m, 12h or 7d
        #[arg(long, value_name = "TIME", default_value = "1h", value_parser = lifetime)]
        expires: Duration,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Verb::Create { names, labels, expires } = self.verb;
        let labels = labels.into_iter().collect();
        let request = CreateJoinTokenRequest { names, labels, lifetime_seconds: expires.as_secs() };
        STDOUT.line(&context.client().await?.create_join_token(request).await?.into_inner().token)?;
        Ok(SUCCESS)
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let in_unit = |(unit, seconds): (char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
    let seconds = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(in_unit);
    seconds.map(Duration::from_secs).ok_or("write a time such as 90s, 30m, 12h or 7d")
}
