//! Makes logged-in connections: shares jump hosts, takes turns at busy servers, and tries again where that is safe.
//!
//! Nothing has been sent to a worker at this point, so trying again never repeats a command.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use russh::keys::ssh_key::public::KeyData;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::handshake::{Handshake, Setback, shake_hands};
use super::host::{Host, Route};
use super::host_keys::{HostKeys, Verdict};
use super::key_files::KeyFiles;
use super::login::{Login, LoginError, Progress};
use super::passwords::Passwords;
use super::questions::Expected;
use super::session::Connection;
use super::slots::Slots;
use crate::{ConnectError, Operator};

/// Fewer than the ten that sshd's default `MaxStartups` lets in.
const LOGINS_PER_SERVER: usize = 8;
/// A server that turns connections away is tried until no login anywhere has succeeded for this long.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
const MAX_BUSY_TIME: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const MAX_PAUSE: Duration = Duration::from_millis(640);

#[derive(Default)]
pub(super) struct Client {
    host_keys: HostKeys,
    key_files: KeyFiles,
    passwords: Passwords,
    expected: Expected,
    jumps: Slots<Arc<Host>, tokio::sync::Mutex<Jump>>,
    servers: Slots<Server, Turns>,
    last_login: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Jump {
    /// It lasts as long as some connection runs through it.
    connection: Weak<Connection>,
    /// Shared with those who were waiting, so that they do not each sit out the same timeout.
    failure: Option<(Instant, ConnectError)>,
}

/// A host name and a port.
type Server = (String, u16);

struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(LOGINS_PER_SERVER))
    }
}

impl Client {
    /// Holds back shared questions a little, until the result is dropped.
    pub fn expect_questions(&self) -> Expected {
        self.expected.one_more()
    }

    pub async fn connect(
        &self,
        host: &Arc<Host>,
        operator: &Arc<dyn Operator>,
    ) -> Result<Arc<Connection>, ConnectError> {
        let (mut approved, mut was_outwaited) = (None, false);
        let (mut busy_since, mut pause) = (None, FIRST_PAUSE);
        let mut jump = None;
        loop {
            if let Route::Jump(jump_host) = &host.route {
                jump = Some(self.jump(jump_host, operator).await?);
            }
            match self.attempt(host, jump.clone(), approved.as_deref(), operator).await {
                Ok(connection) => return Ok(Arc::new(connection)),
                Err(Setback::UnknownKey(key)) => {
                    self.host_keys.confirm(host, &key, operator, &self.expected).await?;
                    self.host_keys.record(host, &key, &**operator);
                    approved = Some(key);
                }
                Err(Setback::Busy(why)) => {
                    let since = *busy_since.get_or_insert_with(Instant::now);
                    let last_progress = self.last_login.lock().map_or(since, |login| login.max(since));
                    if last_progress.elapsed() > BUSY_PATIENCE || since.elapsed() > MAX_BUSY_TIME {
                        return Err(ConnectError::Unavailable(why));
                    }
                    let _expected = self.expect_questions();
                    sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                    pause = MAX_PAUSE.min(pause * 2);
                }
                Err(Setback::Outwaited) if !was_outwaited => was_outwaited = true,
                Err(Setback::Outwaited) => return Err(dropped_during_login()),
                Err(Setback::Failed(error)) => return Err(error),
            }
        }
    }

    fn jump<'a>(
        &'a self,
        host: &'a Arc<Host>,
        operator: &'a Arc<dyn Operator>,
    ) -> BoxFuture<'a, Result<Arc<Connection>, ConnectError>> {
        Box::pin(async move {
            let (asked, slot) = (Instant::now(), self.jumps.get(host.clone()));
            let mut jump = slot.lock().await;
            if let Some(connection) = jump.connection.upgrade().filter(|connection| !connection.handle.is_closed()) {
                return Ok(connection);
            }
            if let Some((_, error)) = jump.failure.as_ref().filter(|(at, _)| *at > asked) {
                return Err(error.clone());
            }
            let connected = self.connect(host, operator).await.map_err(|error| match error {
                ConnectError::Unavailable(why) => ConnectError::Unavailable(format!("jump host {}: {why}", host.alias)),
                error => ConnectError::Refused(format!("jump host {}: {error}", host.alias)),
            });
            match &connected {
                Ok(connection) => jump.connection = Arc::downgrade(connection),
                Err(error) => jump.failure = Some((Instant::now(), error.clone())),
            }
            connected
        })
    }

    async fn attempt(
        &self,
        host: &Arc<Host>,
        jump: Option<Arc<Connection>>,
        approved: Option<&KeyData>,
        operator: &Arc<dyn Operator>,
    ) -> Result<Connection, Setback> {
        let expected = self.expect_questions();
        let turns = self.servers.get((host.hostname.clone(), host.port));
        // Names of a dead server must not wait for each other's timeouts, nor live ones for an open prompt.
        let _turn = timeout(BUSY_PATIENCE, turns.0.acquire()).await;

        let trust = self.host_keys.trust(host).await?;
        let Handshake { mut handle, proxy, report } = shake_hands(host, jump.as_deref(), trust, approved).await?;
        let verdict = report.lock().verdict.take();
        match &verdict {
            Some(Verdict::Unknown(key)) => self.host_keys.record(host, key, &**operator),
            Some(Verdict::Tolerated) => operator.progress(&format!("the host key of {host} has changed")),
            _ => {}
        }
        drop(expected);

        let mut login = Login {
            handle: &mut handle,
            host,
            operator,
            key_files: &self.key_files,
            passwords: &self.passwords,
            expected: &self.expected,
            may_send_passwords: !matches!(verdict, Some(Verdict::Tolerated)),
            progress: Progress::default(),
        };
        let outcome = login.run().await;
        match (outcome, report.lock().farewell.take()) {
            (Ok(()), _) => *self.last_login.lock() = Some(Instant::now()),
            (Err(LoginError::Failed(error)), _) => return Err(error.into()),
            (Err(LoginError::Dropped), Some(farewell)) => {
                // At its `MaxAuthTries`, this is how a server refuses one.
                if login.progress.sent_password {
                    self.passwords.forget(host);
                }
                return Err(login.denial(&farewell).into());
            }
            (Err(LoginError::Dropped), None) if login.progress.prompted => return Err(Setback::Outwaited),
            (Err(LoginError::Dropped), None) => return Err(dropped_during_login().into()),
        }
        Ok(Connection { handle, host: host.clone(), _jump: jump, _proxy: proxy })
    }
}

fn dropped_during_login() -> ConnectError {
    ConnectError::Unavailable("the server closed the connection, or stopped answering, during the login".to_owned())
}
