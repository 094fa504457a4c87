//! Which failures pass by themselves, and how long to wait for that.

use std::{io::ErrorKind, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};

use crate::{StoreError, error::cause};

/// Longer than a restart or a failover of PostgreSQL takes.
const OUTAGE: Duration = Duration::from_secs(60);
/// Silence for this long is taken for a dead connection. It doubles, since the statement may only be slow.
const FIRST_SILENCE: Duration = Duration::from_secs(6);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) enum Retry {
    Never,
    Until { deadline: Instant, silence: Duration, pause: Duration },
}

impl Retry {
    pub fn through_outage() -> Self {
        Self::within(OUTAGE)
    }

    pub fn within(patience: Duration) -> Self {
        Self::Until { deadline: Instant::now() + patience, silence: FIRST_SILENCE, pause: FIRST_PAUSE }
    }

    /// Gives nothing if it is time for another attempt.
    pub async fn attempt<T>(
        &mut self,
        attempt: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<Option<T>, StoreError> {
        let Self::Until { deadline, silence, pause } = self else { return attempt.await.map(Some) };
        let cause = match timeout_at(Instant::now() + *silence, attempt).await {
            Ok(Err(StoreError::Sql(error))) if is_transient(&error) => cause(&error),
            Ok(result) => return result.map(Some),
            Err(_) => {
                *silence *= 2;
                "it does not answer".to_owned()
            }
        };
        if Instant::now() >= *deadline {
            return Err(StoreError::Unreachable(cause));
        }
        sleep(*pause).await;
        *pause = LONGEST_PAUSE.min(*pause * 2);
        Ok(None)
    }
}

fn is_transient(error: &sqlx::Error) -> bool {
    // A lost connection; a deadlock; a server that stops, starts or is full; a lock or an idle transaction that
    // timed out; a primary that has become a standby.
    const CODES: [&str; 8] = ["08", "40", "57P01", "57P02", "57P03", "53300", "55P03", "25"];
    match error {
        // A certificate that is refused comes as invalid data.
        sqlx::Error::Io(error) => error.kind() != ErrorKind::InvalidData,
        sqlx::Error::PoolTimedOut => true,
        sqlx::Error::Database(error) => error.code().is_some_and(|code| CODES.iter().any(|c| code.starts_with(c))),
        _ => false,
    }
}
