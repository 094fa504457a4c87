//! Logs in on a connection whose host key has been checked, trying each method that both sides allow.

use std::sync::Arc;
use std::time::Duration;

use russh::MethodKind;
use russh::client::{AuthResult, Handle};

use super::handshake::Events;
use super::host::Host;
use super::key_files::KeyFiles;
use super::passwords::Passwords;
use super::questions::Expected;
use crate::{ConnectError, Operator};

/// A reply may wait for a person who is approving the login on another device.
const MIN_REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_METHODS: &str = "publickey,keyboard-interactive,password";

pub(super) enum LoginError {
    /// The connection ended, or went silent.
    Dropped,
    Failed(ConnectError),
}

impl From<ConnectError> for LoginError {
    fn from(error: ConnectError) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Login<'a> {
    pub handle: &'a mut Handle<Events>,
    pub host: &'a Arc<Host>,
    pub operator: &'a Arc<dyn Operator>,
    pub key_files: &'a KeyFiles,
    pub passwords: &'a Passwords,
    pub expected: &'a Expected,
    pub may_send_passwords: bool,
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The methods that the server would take next.
    wanted: Vec<MethodKind>,
    succeeded: bool,
    /// Whether a person was waited for, which may have used up the server's `LoginGraceTime`.
    pub prompted: bool,
    pub sent_password: bool,
    /// What was tried or could not be, to explain a refusal.
    pub notes: Vec<String>,
}

impl Progress {
    pub fn wants(&self, method: MethodKind) -> bool {
        !self.succeeded && self.wanted.contains(&method)
    }
}

impl Login<'_> {
    pub async fn run(&mut self) -> Result<(), LoginError> {
        let reply = answer(self.host, self.handle.authenticate_none(&self.host.user)).await?;
        self.accepted(reply)?;
        let (mut untried, mut credentials) = (self.enabled_methods(), None);
        while let Some(position) = untried.iter().position(|&method| self.progress.wants(method)) {
            let passed = match untried.remove(position) {
                MethodKind::PublicKey => self.offer_keys(&mut credentials).await?,
                MethodKind::KeyboardInteractive => self.answer_challenges().await?,
                _ => self.offer_passwords().await?,
            };
            // A server may ask for several things in turn, even for a second key.
            if passed {
                untried = self.enabled_methods();
            }
        }
        if self.progress.succeeded { Ok(()) } else { Err(self.denial("permission denied").into()) }
    }

    /// Takes in the server's reply, and tells whether it accepted this step. More steps may be needed.
    pub fn accepted(&mut self, reply: AuthResult) -> Result<bool, LoginError> {
        let AuthResult::Failure { remaining_methods, partial_success } = reply else {
            self.progress.succeeded = true;
            return Ok(true);
        };
        // This is how russh reports a connection that has ended.
        if remaining_methods.is_empty() && self.handle.is_closed() {
            return Err(LoginError::Dropped);
        }
        self.progress.wanted = remaining_methods.to_vec();
        Ok(partial_success)
    }

    pub fn can_ask(&self) -> bool {
        self.operator.attended() && !self.host.options.is_on("batchmode")
    }

    pub fn denial(&self, reason: &str) -> ConnectError {
        let methods: Vec<&str> = self.progress.wanted.iter().map(Into::into).collect();
        let notes: String = self.progress.notes.iter().map(|note| format!("; {note}")).collect();
        let user = &self.host.user;
        ConnectError::Refused(format!("cannot log in as {user}: {reason} ({}){notes}", methods.join(", ")))
    }

    fn enabled_methods(&self) -> Vec<MethodKind> {
        let options = &self.host.options;
        let enabled = |name| match name {
            "publickey" => (!options.is_off("pubkeyauthentication")).then_some(MethodKind::PublicKey),
            _ if !self.may_send_passwords => None,
            "keyboard-interactive" => {
                (!options.is_off("kbdinteractiveauthentication")).then_some(MethodKind::KeyboardInteractive)
            }
            "password" => (!options.is_off("passwordauthentication")).then_some(MethodKind::Password),
            _ => None,
        };
        options.get("preferredauthentications").unwrap_or(DEFAULT_METHODS).split(',').filter_map(enabled).collect()
    }
}

pub(super) fn reply_timeout(host: &Host) -> Duration {
    host.connect_timeout().max(MIN_REPLY_TIMEOUT)
}

/// Waits for the server's reply to one request.
pub(super) async fn answer<T>(
    host: &Host,
    request: impl Future<Output = Result<T, russh::Error>>,
) -> Result<T, LoginError> {
    match tokio::time::timeout(reply_timeout(host), request).await {
        Ok(Ok(reply)) => Ok(reply),
        _ => Err(LoginError::Dropped),
    }
}
