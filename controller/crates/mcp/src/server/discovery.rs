//! Finding out a server's tools, without letting a dead one hold anybody up.

use std::{sync::Arc, time::Duration};

use tokio_util::task::AbortOnDropHandle;

use super::{Server, pause};
use crate::{ConnectError, catalogue::Setback};

const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How much a caller is willing to wait for a server whose tools are not known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Never,
    /// For one that has not been tried, or that failed at once the last time.
    AtStart,
    /// Also for one that failed within seconds.
    ForListing,
    /// For any, and even a known list is fetched afresh: the caller is about to use the server.
    Fully,
}

impl Server {
    /// Sees to it that the tools are known or being asked for. It goes on asking after this has returned.
    pub async fn discover(self: &Arc<Self>, wait: Wait) {
        if wait == Wait::Fully {
            return drop(self.connection().await);
        }
        if self.catalogue().is_some() {
            return;
        }
        let wasted = self.knowledge().lock().setback.as_ref().map(|setback| setback.took).unwrap_or_default();
        let waits = match wait {
            Wait::AtStart => wasted < Duration::from_millis(200),
            Wait::ForListing => wasted < LONGEST_WAIT / 2,
            Wait::Never | Wait::Fully => false,
        };
        // The attempt is a task, so that it outlasts the wait.
        let attempt = waits.then(|| {
            let server = self.clone();
            tokio::spawn(async move { drop(server.connection().await) })
        });
        self.seeker.get_or_init(|| self.seek(waits));
        if let Some(attempt) = attempt
            && tokio::time::timeout(LONGEST_WAIT, attempt).await.is_err()
        {
            let problem = format!("is slow to start: `posel mcp test {}` waits for it", self.name());
            self.note(Some(Setback { problem, took: LONGEST_WAIT }));
        }
    }

    /// `tried` says that somebody else makes the first attempt.
    fn seek(self: &Arc<Self>, tried: bool) -> AbortOnDropHandle<()> {
        let server = Arc::downgrade(self);
        AbortOnDropHandle::new(tokio::spawn(async move {
            for failures in u32::from(tried)..u32::MAX {
                if failures > 0 {
                    tokio::time::sleep(pause(failures)).await;
                }
                let Some(server) = server.upgrade().filter(|server| server.catalogue().is_none()) else { return };
                // Wrong credentials do not get better by being sent again, and may lock an account.
                if let Err(ConnectError::Unauthorised(_)) = server.connection().await {
                    return;
                }
            }
        }))
    }
}
