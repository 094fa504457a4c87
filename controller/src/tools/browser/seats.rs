//! Which agent has which browser context, and for how long.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use posel_browser::{Context, Error, Launcher, Source, find_chromium};
use posel_config::{BrowserConfig, PrivateUrls, SecurityConfig};
use tokio::sync::{OwnedMappedMutexGuard, OwnedMutexGuard};

use crate::{
    session::Session,
    snapshot::Snapshot,
    tools::{ToolError, web},
};

pub const NEEDED: &str = "Chromium on PATH, browser.executable_path or browser.cdp_url";

type Place = Arc<tokio::sync::Mutex<Option<Seat>>>;
/// An agent's calls take turns at its context.
pub type Turn = OwnedMappedMutexGuard<Option<Seat>, Context>;

pub struct Seat {
    context: Context,
    /// A chat's next run may have other settings, and its pages must not keep the old ones.
    settings: (BrowserConfig, SecurityConfig),
}

#[derive(Default)]
pub struct Browsers {
    launcher: Launcher,
    /// By session.
    places: Mutex<HashMap<String, Place>>,
}

impl Browsers {
    /// The session's context, if it has one.
    pub async fn current(&self, session: &Session) -> Result<Turn, ToolError> {
        Ok(turn(self.seat(session).await)?)
    }

    /// The session's context, which is made if need be.
    pub async fn open(&self, session: &Session) -> Result<Turn, ToolError> {
        let mut seat = self.seat(session).await;
        if seat.is_none() {
            let source = source(&session.snapshot).ok_or_else(|| ToolError::failed(format!("it needs {NEEDED}")))?;
            let (browser, security) = settings(session);
            // A browser on another machine cannot use our proxy, and need not when there is nothing to refuse.
            let list = &security.website_blocklist;
            let refuses_nothing = security.allow_private_urls == PrivateUrls::All(true)
                && !(list.enabled && list.domains.len() + list.shared_files.len() > 0);
            let is_checked = !(refuses_nothing && matches!(source, Source::CdpUrl(_)));
            let policy = is_checked.then(|| web::policy(session)).transpose()?;
            let patience = Duration::from_secs(browser.command_timeout.clamp(1, u32::MAX.into()));
            let context = self.launcher.open(source, policy, patience).await?;
            *seat = Some(Seat { context, settings: (browser, security) });
        }
        Ok(turn(seat)?)
    }

    pub async fn close(&self, session: &Session) {
        let Some(place) = self.places.lock().remove(&session.id) else { return };
        if let Some(seat) = place.lock().await.take() {
            seat.context.close().await;
        }
    }

    async fn seat(&self, session: &Session) -> OwnedMutexGuard<Option<Seat>> {
        let place = self.places.lock().entry(session.id.clone()).or_default().clone();
        let mut seat = place.lock_owned().await;
        if let Some(unfit) = seat.take_if(|seat| !seat.context.is_open() || seat.settings != settings(session)) {
            unfit.context.close().await;
        }
        seat
    }
}

fn turn(seat: OwnedMutexGuard<Option<Seat>>) -> Result<Turn, Error> {
    OwnedMutexGuard::try_map(seat, |seat| seat.as_mut().map(|seat| &mut seat.context)).map_err(|_| Error::NoPage)
}

fn settings(session: &Session) -> (BrowserConfig, SecurityConfig) {
    (session.config().browser.clone(), session.config().security.clone())
}

pub fn source(snapshot: &Snapshot) -> Option<Source> {
    let (config, variables) = (&snapshot.config().browser, &snapshot.loaded.variables);
    let mut addresses = variables.get("BROWSER_CDP_URL").into_iter().chain(config.cdp_url.clone());
    let program = || config.executable_path.clone().or_else(|| find_chromium(&variables.get("PATH")?));
    addresses.find(|address| !address.is_empty()).map(Source::CdpUrl).or_else(|| program().map(Source::Program))
}
