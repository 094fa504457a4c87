use posel_proto::IdentifyRequest;

use super::{secrets, token};
use crate::client::Context;
use crate::client::remote::{self, Remote, TOKEN_VARIABLE};
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;

const EXAMPLES: &str = "\
Examples:
  posel login https://ctl:7443                 asks for the token; from then on, this profile uses that controller
  posel login https://ctl:7443 < token.txt
  posel login                                  who you are there
  posel login --forget

In CI, set POSEL_CONTROLLER and POSEL_TOKEN instead.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address of `posel serve --listen`, as https://HOST:PORT, or those of a cluster with commas
    url: Option<String>,
    /// From `posel token create`. Left out, it is read from POSEL_TOKEN, the terminal or stdin, where no other user sees it
    #[arg(long, requires = "url")]
    token: Option<String>,
    /// Drop the saved login
    #[arg(long, conflicts_with = "url")]
    forget: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let profile = context.profile()?;
        if self.forget {
            return Remote::forget(&profile).map(|()| SUCCESS);
        }
        let remote = match &self.url {
            Some(url) => {
                let address = url.parse().map_err(Error::usage)?;
                let token = self
                    .token
                    .or_else(|| remote::variable(TOKEN_VARIABLE))
                    .map_or_else(|| secrets::read_value("the token"), Ok)?;
                Remote { address, token: token.parse().map_err(Error::usage)? }
            }
            None => {
                Remote::saved(&profile)?.ok_or_else(|| Error::usage("not logged in: posel login https://HOST:PORT"))?
            }
        };
        let me = remote.connect().await?.identify(IdentifyRequest {}).await?.into_inner();
        if self.url.is_some() {
            remote.save(&profile)?;
        }
        let (role, expiry) = (token::role(&me), token::expiry(&me));
        screen::note(&format!("posel: logged in to {} as {} ({role}), until {expiry}", remote.address, me.name));
        Ok(SUCCESS)
    }
}
