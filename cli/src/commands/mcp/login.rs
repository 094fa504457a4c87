use std::process::{Command, Stdio};
use std::time::Duration;

use posel_config::{Config, McpAuth, Profile};

use crate::error::{Error, Result, SUCCESS};
use crate::render::screen::{self, STDOUT};
use crate::render::text;
use crate::stdin;

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Login {
    name: String,
    /// Only print the address of the consent page
    #[arg(long)]
    no_browser: bool,
}

impl Login {
    pub async fn run(self, profile: &Profile) -> Result<u8> {
        let (name, servers) = (&self.name, Config::load(profile).map_err(Error::usage)?.config.mcp_servers);
        let settings = servers.get(name).ok_or_else(|| Error::Usage(super::no_such_server(name, servers.keys())))?;
        if settings.auth == Some(McpAuth::Header) {
            return Err(Error::Usage(format!("`{name}` would not use a login: set its `auth` to `oauth`")));
        }
        let failed = |error| Error::Failed(format!("cannot log in to `{name}`: {error}"));
        let login = posel_mcp::Login::begin(profile, name, settings).await.map_err(failed)?;

        screen::progress("Give your consent on this page:");
        STDOUT.line(&text::visible(login.page()))?;
        screen::progress("If the browser is on another machine, paste the address that it ends up at.");
        if !self.no_browser {
            open_browser(login.page());
        }
        let address = tokio::select! {
            address = login.redirected() => address.map_err(failed)?,
            Some(address) = pasted() => address,
            () = tokio::time::sleep(PATIENCE) => return Err(Error::failed("no consent came within ten minutes")),
        };
        login.finish(&address).await.map_err(failed)?;
        screen::progress(&format!("logged in to {name}"));
        Ok(SUCCESS)
    }
}

/// The address has been printed, so a failure here costs nothing.
fn open_browser(page: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or_else(|| opener.into()));
    if page.starts_with("https://") || page.starts_with("http://") {
        drop(browser.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn());
    }
}

/// The first line of stdin that is not blank.
async fn pasted() -> Option<String> {
    let (mut chunks, mut text) = (stdin::may_have_input().then(stdin::chunks)?, String::new());
    while !text.trim_start().contains('\n') {
        text += &String::from_utf8_lossy(&chunks.recv().await?.ok()?);
    }
    text.trim().lines().next().map(str::to_owned)
}
