//! The `browser` toolset. The browser runs beside the controller, whatever the session's targets.
//!
//! [`look`] has the tools that change nothing, and [`act`] those that may.

pub mod act;
pub mod look;
mod seats;

use posel_browser::Observation;
use serde_json::json;

use self::seats::Turn;
pub use self::seats::{Browsers, source};
use super::{ToolError, ToolOutput};
use crate::{door::Call, session::Session, snapshot::Snapshot};

const TOOLSET: &str = "browser";

/// These tools differ only in name and description.
macro_rules! builtin {
    ($tool:ty, $name:literal, $description:expr) => {
        impl $crate::tools::Builtin for $tool {
            const NAME: &str = $name;
            const TOOLSET: &str = super::TOOLSET;
            const DESCRIPTION: &str = $description;

            fn needs(snapshot: &$crate::snapshot::Snapshot) -> Option<String> {
                super::needs(snapshot)
            }
        }
    };
}
use builtin;

fn needs(snapshot: &Snapshot) -> Option<String> {
    seats::source(snapshot).is_none().then(|| seats::NEEDED.to_owned())
}

impl From<posel_browser::Error> for ToolError {
    fn from(error: posel_browser::Error) -> Self {
        Self::failed(error)
    }
}

async fn page(session: &Session) -> Result<Turn, ToolError> {
    session.controller.browsers.current(session).await
}

/// Does a call's work at most once: nobody can tell what a page did with it before a crash.
async fn once(call: &Call, work: impl Future<Output = Result<ToolOutput, ToolError>>) -> Result<ToolOutput, ToolError> {
    let unknown = |why| ToolOutput::new(json!({ "outcome": "unknown", "error": why }), true);
    if call.resumed {
        return Ok(unknown(
            "the controller stopped while this call was under way, so it may or may not have taken effect. \
             It was not repeated, and the browser has closed",
        ));
    }
    let outcome = call.cancel.run_until_cancelled(work).await;
    outcome.unwrap_or_else(|| Ok(unknown("this call was cancelled, and may or may not have taken effect")))
}

fn show(observation: Observation) -> Result<ToolOutput, ToolError> {
    Ok(ToolOutput::new(json!(observation), false))
}
