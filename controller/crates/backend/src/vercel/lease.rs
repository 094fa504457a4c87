//! The vendor's deadline. It is kept a little ahead, so that a sandbox which nobody looks after soon ends.

use std::time::{Duration, SystemTime};

use posel_config::TargetConfig;
use serde::{Deserialize, Serialize};

use super::api::{Address, Api, Session, Status};
use super::failure::Failure;

/// Enough to ride out a short loss of the network.
const LEAST_AHEAD: Duration = Duration::from_secs(30);
pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(15);
/// How exact the `Date` header is. Less than this is not worth a request either.
const GRAIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Lease {
    /// How much time is left just after a renewal.
    pub ahead: Duration,
    /// The most in all.
    most: Duration,
}

impl Lease {
    pub fn new(target: &TargetConfig) -> Self {
        let most = Duration::from_secs(target.max_lifetime());
        let ahead = Duration::from_secs(target.lifetime_seconds).max(LEAST_AHEAD).saturating_add(RENEWAL_INTERVAL);
        Self { ahead: ahead.min(most), most }
    }

    /// Tops the lifetime up, and says when to do so again; `None` once the sandbox has ended.
    ///
    /// Extensions add up, so each is worked out from what Vercel has now: neither a lost answer nor another
    /// controller makes the lifetime run away.
    pub async fn renew(&self, api: &Api, at: &Address) -> Result<Option<Duration>, Failure> {
        let found = api.get(&at.name).await?;
        let Some((found, now)) = found.filter(|(found, _)| found.session.id == at.session) else { return Ok(None) };
        if found.session.status == Status::Stopped {
            return Ok(None);
        }
        let left = time_left(&found.session, now);
        let allowed = self.most.saturating_sub(Duration::from_millis(found.session.timeout));
        let extension = self.ahead.saturating_sub(left).min(allowed);
        if extension >= GRAIN {
            // A refusal is the plan's own limit, and the sandbox runs until then.
            let extended = api.extend(at, milliseconds(extension)).await;
            extended.or_else(|failure| if failure.may_pass() { Err(failure) } else { Ok(()) })?;
        }
        Ok(Some((left / 3).clamp(GRAIN, RENEWAL_INTERVAL)))
    }
}

pub(super) fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

fn time_left(session: &Session, now: SystemTime) -> Duration {
    let deadline = session.started_at.unwrap_or(session.requested_at).saturating_add(session.timeout);
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Duration::from_millis(deadline).saturating_sub(now + GRAIN)
}
