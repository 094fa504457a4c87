//! The `web` toolset. Its requests leave from the controller.

mod extract;
mod search;

use std::time::Duration;

use posel_http::Policy;

pub use self::{extract::WebExtract, search::WebSearch};
use super::{Action, Plan, ToolError};
use crate::session::Session;

const TOOLSET: &str = "web";

/// For text that is about to go to somebody else's server.
pub fn refuse_secrets(session: &Session, text: &str) -> Result<(), ToolError> {
    let masker = session.masker();
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let found = masker.find_known(text).or_else(|| masker.find_known(&decoded));
    match found.as_deref().or_else(|| masker.find_mask(text)) {
        Some(mask) => Err(ToolError::failed(format!("refused: the secret {mask} may not be sent to a web server"))),
        None => Ok(()),
    }
}

/// Rules match each URL as its server will be asked for it, however the call spells it.
pub fn fetching(session: &Session, urls: &[impl AsRef<str>], in_turn: bool) -> Result<Plan, ToolError> {
    let asked = |text: &str| {
        refuse_secrets(session, text)?;
        let Ok(mut url) = posel_web::parse_url(text) else { return Ok(text.to_owned()) };
        // These fail only for a URL that can have no login.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        Ok(url.into())
    };
    let urls = urls.iter().map(|url| asked(url.as_ref())).collect::<Result<_, ToolError>>()?;
    Ok(Plan { targets: Vec::new(), action: Action::Fetch { urls, in_turn } })
}

pub fn policy(session: &Session) -> Result<Policy, ToolError> {
    Policy::new(&session.config().security).map_err(ToolError::failed)
}

pub fn patience(session: &Session) -> Duration {
    Duration::from_secs(session.config().web.timeout.max(1))
}
