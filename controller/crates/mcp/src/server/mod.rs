//! One server, shared by all sessions. It is started when its tools are not known, or one is called.

mod call;
mod discovery;
mod profiled;

use std::{
    sync::{Arc, OnceLock, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use posel_config::McpServerConfig;
use tokio::{sync::Mutex as Turn, time::Instant};
use tokio_util::task::AbortOnDropHandle;

pub use self::discovery::Wait;
pub(crate) use self::profiled::Profiled;
use crate::{
    Catalogue, ConnectError, Identity,
    catalogue::{Knowledge, Setback},
    connection::Connection,
    verify,
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After an attempt that failed faster than this, a caller need not sit out the pause.
const CHEAP_ATTEMPT: Duration = Duration::from_secs(2);
/// What answers at a URL can change unseen, so an answer to `verify` holds only this long.
const REMOTE_TRUST: Duration = Duration::from_secs(30);

pub struct Server {
    profiled: Arc<Profiled>,
    /// Read from the cache on first use.
    knowledge: OnceLock<Mutex<Knowledge>>,
    /// Held through an attempt to connect, so that callers share it.
    link: Turn<Link>,
    /// The task that keeps trying for as long as the tools are not known.
    seeker: OnceLock<AbortOnDropHandle<()>>,
}

enum Link {
    Idle,
    Up { connection: Arc<Connection>, verified: Instant },
    Down { error: ConnectError, at: Instant, took: Duration, failures: u32 },
}

impl Server {
    pub(crate) fn new(profiled: Profiled) -> Self {
        let (knowledge, seeker) = Default::default();
        Self { profiled: Arc::new(profiled), knowledge, link: Turn::new(Link::Idle), seeker }
    }

    pub(crate) fn is(&self, label: &str, settings: &McpServerConfig) -> bool {
        self.profiled.label == label && self.settings() == settings
    }

    pub fn name(&self) -> &str {
        &self.profiled.name
    }

    pub fn settings(&self) -> &McpServerConfig {
        &self.profiled.settings
    }

    /// Its tools as they were last seen, if they ever were.
    pub fn catalogue(&self) -> Option<Arc<Catalogue>> {
        self.knowledge().lock().catalogue.clone()
    }

    /// Why the last attempt to connect failed. It completes "the MCP server `NAME` …".
    pub fn problem(&self) -> Option<String> {
        self.knowledge().lock().setback.as_ref().map(|setback| setback.problem.clone())
    }

    /// The same, unless it is only remembered of a server that has worked and is not needed yet.
    pub fn present_problem(&self) -> Option<String> {
        let has_failed = self.link.try_lock().is_ok_and(|link| matches!(*link, Link::Down { .. }));
        self.problem().filter(|_| has_failed || self.catalogue().is_none())
    }

    pub fn is_connected(&self) -> bool {
        self.link.try_lock().is_ok_and(|link| matches!(&*link, Link::Up { connection, .. } if connection.is_open()))
    }

    /// Connects, unless it is connected, and asks for its tools and its answer to `verify` afresh.
    pub async fn test(self: &Arc<Self>) -> Result<(Identity, Option<String>), ConnectError> {
        let mut link = self.link.lock().await;
        if let Link::Up { connection, .. } = std::mem::replace(&mut *link, Link::Idle)
            && connection.is_usable().await
            && let Ok(answer) = self.examine(&connection).await
        {
            let identity = connection.identity();
            *link = Link::Up { connection, verified: Instant::now() };
            return Ok((identity, answer));
        }
        self.attempt(&mut link).await.map(|(connection, answer)| (connection.identity(), answer))
    }

    /// A connection that has passed `verify`.
    async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, ConnectError> {
        let asked = Instant::now();
        let mut link = self.link.lock().await;
        match &mut *link {
            Link::Up { connection, verified } if connection.is_usable().await => {
                if self.settings().url.is_none() || verified.elapsed() < REMOTE_TRUST {
                    return Ok(connection.clone());
                }
                if self.verify(connection).await.is_ok() {
                    *verified = Instant::now();
                    return Ok(connection.clone());
                }
            }
            Link::Down { error, at, took, failures }
                if *at > asked || (*took > CHEAP_ATTEMPT && at.elapsed() < pause(*failures)) =>
            {
                return Err(error.clone());
            }
            _ => {}
        }
        Ok(self.attempt(&mut link).await?.0)
    }

    async fn attempt(self: &Arc<Self>, link: &mut Link) -> Result<(Arc<Connection>, Option<String>), ConnectError> {
        let failures = match std::mem::replace(link, Link::Idle) {
            Link::Down { failures, .. } => failures.saturating_add(1),
            _ => 1,
        };
        let started = Instant::now();
        let attempt = async {
            let connection = Arc::new(Connection::open(&self.profiled).await?);
            let answer = self.examine(&connection).await?;
            Ok((connection, answer))
        };
        let Some(outcome) = self.profiled.pool.closing.run_until_cancelled(attempt).await else {
            return Err(ConnectError::Unavailable("the controller is stopping".to_owned()));
        };
        match outcome {
            Ok((connection, answer)) => {
                *link = Link::Up { connection: connection.clone(), verified: Instant::now() };
                self.note(None);
                self.follow_changes(&connection);
                Ok((connection, answer))
            }
            Err(mut error) => {
                if let ConnectError::Unavailable(why) = &mut error {
                    *why = self.profiled.mask(why);
                }
                let took = started.elapsed();
                *link = Link::Down { error: error.clone(), at: Instant::now(), took, failures };
                self.note(Some(Setback { problem: error.to_string(), took }));
                Err(error)
            }
        }
    }

    /// The tools are noted first, so that those of a server that fails `verify` are refused, and not unknown.
    async fn examine(&self, connection: &Connection) -> Result<Option<String>, ConnectError> {
        self.list(connection).await?;
        self.verify(connection).await
    }

    async fn verify(&self, connection: &Connection) -> Result<Option<String>, ConnectError> {
        let Some(check) = &self.settings().verify else { return Ok(None) };
        verify::ask(connection, &self.profiled, check).await.map(Some)
    }

    async fn list(&self, connection: &Connection) -> Result<(), ConnectError> {
        let listing = connection.listing().await.map_err(|error| error.during("listing its tools"))?;
        let Profiled { label, settings, masker, pool, .. } = &*self.profiled;
        let fresh = Some(Arc::new(Catalogue::new(label, &listing, &settings.tools, masker)));
        if self.catalogue() != fresh {
            self.learn(|known| known.catalogue = fresh);
            pool.generation.fetch_add(1, Ordering::Release);
        }
        Ok(())
    }

    fn follow_changes(self: &Arc<Self>, connection: &Arc<Connection>) {
        let (mut changes, ended) = (connection.changes.clone(), connection.ended.clone());
        let (server, connection) = (Arc::downgrade(self), Arc::downgrade(connection));
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            while changes.changed().await.is_ok() {
                let Some((server, connection)) = server.upgrade().zip(connection.upgrade()) else { return };
                server.catch_up(&connection).await;
                drop((server, connection));
                // A server that announces changes without end must not keep the controller busy.
                tokio::time::sleep(FIRST_PAUSE).await;
            }
        }));
    }

    /// Lists the tools again if the server has announced a change. When it returns, the change is known.
    async fn catch_up(&self, connection: &Connection) {
        let mut listed = connection.changes_listed.lock().await;
        let announced = *connection.changes.borrow();
        // After a failure the old list stays, until the next change or connection.
        if *listed != announced && self.list(connection).await.is_ok() {
            *listed = announced;
        }
    }

    fn note(&self, setback: Option<Setback>) {
        if self.knowledge().lock().setback != setback {
            self.learn(|known| known.setback = setback);
        }
    }

    fn learn(&self, change: impl FnOnce(&mut Knowledge)) {
        let mut known = self.knowledge().lock();
        change(&mut known);
        self.profiled.remember(&known);
    }

    fn knowledge(&self) -> &Mutex<Knowledge> {
        self.knowledge.get_or_init(|| Mutex::new(self.profiled.recall()))
    }
}

/// How long to wait after this many failures in a row.
fn pause(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pause_doubles_up_to_its_cap() {
        let pauses = [1, 2, 3, 8, u32::MAX].map(|failures| super::pause(failures).as_millis());
        assert_eq!(pauses, [250, 500, 1000, 30_000, 30_000]);
    }
}
