use super::run::Settings;
use crate::chat;
use crate::client::Context;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  posel                                the same as `posel chat`
  posel chat --on @web --read-only
  posel chat --continue
  printf '%s\\n' 'which disk is fullest?' 'and why?' | posel chat

From a pipe, each line is a message, and the first that fails ends the chat.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub settings: Settings,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        chat::run(context, self.settings.into_request(context)).await
    }
}
