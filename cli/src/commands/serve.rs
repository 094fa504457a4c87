use posel_controller::ServeOptions;

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::render::screen;
use crate::session::signals::Interrupts;

const EXAMPLES: &str = "\
Examples:
  posel serve                          other posel commands of this profile now go through it
  posel serve --listen 0.0.0.0:7443    also take workers and clients from the network";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Also listen on this address, with TLS
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Leave the terminal's session, as `run --detach` needs
    #[arg(long, hide = true)]
    detached: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        if self.detached {
            rustix::process::setsid().map_err(std::io::Error::from).map_err(Error::io("leave the terminal"))?;
        }
        let mut interrupts = Interrupts::listen()?;
        let shutdown = async move {
            interrupts.next().await;
        };
        let report = |news: &str| screen::note(&format!("posel: {news}"));
        let options = ServeOptions { listen: self.listen };
        context.own_controller().await?.serve(options, report, shutdown).await.map_err(Error::failed)?;
        Ok(SUCCESS)
    }
}
