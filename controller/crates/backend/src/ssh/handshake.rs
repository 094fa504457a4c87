//! Opens a stream to a server by its route, exchanges keys, and has the host key judged.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::client::{self, DisconnectReason, Handle};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::ssh_key::public::KeyData;
use russh::{ChannelOpenFailure, Error};
use tokio::time::timeout;

use super::algorithms;
use super::host::{Host, Route};
use super::host_keys::{Trust, Verdict, accepts_new_keys};
use super::session::Connection;
use super::transport::{self, Proxy};
use crate::bootstrap::printable;
use crate::{ByteStream, ConnectError};

/// Fills a gigabit link with 130 ms of delay. HTTP/2's own windows bound what is really buffered.
const WINDOW_BYTES: u32 = 16 << 20;
const DEFAULT_KEEPALIVE_SECONDS: u32 = 15;
/// As long as OpenSSH waits for a login, during which no keepalive is sent.
const MIN_SILENCE_LIMIT: Duration = Duration::from_secs(120);

pub(super) struct Handshake {
    pub handle: Handle<Events>,
    pub proxy: Option<Proxy>,
    pub report: Arc<Mutex<Report>>,
}

/// Why one attempt did not end in a connection.
#[derive(Debug)]
pub(super) enum Setback {
    /// No connection is held while the operator is asked, so that `LoginGraceTime` cannot run out.
    UnknownKey(Box<KeyData>),
    /// Turned away before the key exchange, as a server at its `MaxStartups` does.
    Busy(String),
    /// The server gave up while the operator was typing. What was typed is kept.
    Outwaited,
    Failed(ConnectError),
}

impl From<ConnectError> for Setback {
    fn from(error: ConnectError) -> Self {
        Self::Failed(error)
    }
}

#[derive(Debug)]
pub(super) enum HandshakeError {
    Setback(Setback),
    Ssh(Error),
}

impl From<Error> for HandshakeError {
    fn from(error: Error) -> Self {
        Self::Ssh(error)
    }
}

impl From<ConnectError> for HandshakeError {
    fn from(error: ConnectError) -> Self {
        Self::Setback(error.into())
    }
}

fn config(host: &Host, trust: &Trust) -> Result<client::Config, ConnectError> {
    let seconds = host.options.number("serveraliveinterval").filter(|&seconds| seconds > 0);
    let interval = Duration::from_secs(seconds.unwrap_or(DEFAULT_KEEPALIVE_SECONDS).into());
    let missed = host.options.number("serveralivecountmax").unwrap_or(3);
    let mut config = client::Config::default();
    config.preferred = algorithms::preferred(&host.options, trust)?;
    config.window_size = WINDOW_BYTES;
    config.keepalive_interval = Some(interval);
    config.keepalive_max = missed as usize;
    // Ends what keepalives do not notice: an abandoned handshake, and a write that never completes.
    config.inactivity_timeout = Some(MIN_SILENCE_LIMIT.max(interval * 4));
    Ok(config)
}

/// `approved` is an unknown key that the operator has accepted. It may not have been possible to record it.
pub(super) async fn shake_hands(
    host: &Arc<Host>,
    jump: Option<&Connection>,
    trust: Trust,
    approved: Option<&KeyData>,
) -> Result<Handshake, Setback> {
    let config = Arc::new(config(host, &trust)?);
    let report = Arc::<Mutex<Report>>::default();
    let events = Events { host: host.clone(), trust, approved: approved.cloned(), report: report.clone() };
    let mut proxy = None;
    let exchange = async {
        let stream = match (&host.route, jump) {
            (Route::Command(command), _) => {
                let (started, stream) = Proxy::start(command)?;
                proxy = Some(started);
                stream
            }
            (_, Some(jump)) => tunnel(jump, host).await?,
            _ => transport::tcp(host).await?,
        };
        client::connect_stream(config, stream, events).await
    };
    let patience = host.connect_timeout();
    let (why, was_turned_away) = match timeout(patience, exchange).await {
        Ok(Ok(handle)) => return Ok(Handshake { handle, proxy, report }),
        Ok(Err(HandshakeError::Setback(setback))) => return Err(setback),
        Ok(Err(HandshakeError::Ssh(Error::Disconnect | Error::HUP | Error::IO(_)))) => {
            ("the server closed the connection before the key exchange".to_owned(), true)
        }
        Ok(Err(HandshakeError::Ssh(error))) => {
            return Err(
                ConnectError::Refused(format!("SSH with {host} failed: {}", printable(&error.to_string()))).into()
            );
        }
        Err(_) => (format!("connecting to port {} timed out after {} s", host.port, patience.as_secs()), false),
    };
    let (why, is_busy) = match proxy {
        // A proxy that failed for another reason, such as a refused login, must not be run again and again.
        Some(proxy) => {
            let why = proxy.explain(&why).await;
            let is_busy = ["exchange_identification", "Connection closed by", "Connection reset by"];
            let is_busy = is_busy.iter().any(|words| why.contains(words));
            (why, was_turned_away && is_busy)
        }
        None => (why, was_turned_away),
    };
    Err(if is_busy { Setback::Busy(why) } else { ConnectError::Unavailable(why).into() })
}

async fn tunnel(jump: &Connection, host: &Host) -> Result<Box<dyn ByteStream>, ConnectError> {
    let (alias, port) = (&jump.host.alias, host.port);
    match jump.handle.channel_open_direct_tcpip(&*host.hostname, port.into(), "127.0.0.1", 0).await {
        Ok(channel) => Ok(Box::new(channel.into_stream())),
        Err(Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
            Err(ConnectError::Refused(format!("jump host {alias} does not allow forwarding to its port {port}")))
        }
        Err(error) => {
            Err(ConnectError::Unavailable(format!("jump host {alias} cannot reach its port {port}: {error}")))
        }
    }
}

/// Answers russh's calls for one connection.
pub(super) struct Events {
    host: Arc<Host>,
    trust: Trust,
    approved: Option<KeyData>,
    report: Arc<Mutex<Report>>,
}

#[derive(Default)]
pub(super) struct Report {
    pub verdict: Option<Verdict>,
    /// The reason that the server gave for disconnecting.
    pub farewell: Option<String>,
}

impl client::Handler for Events {
    type Error = HandshakeError;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, HandshakeError> {
        let verdict = match (self.trust.judge(&self.host, shown)?, &self.approved) {
            (Verdict::Unknown(key), Some(approved)) if key == *approved => Verdict::Trusted,
            (Verdict::Unknown(_), Some(_)) => {
                let why = format!("{} now shows another host key than the one that was accepted", self.host);
                return Err(ConnectError::Refused(why).into());
            }
            (Verdict::Unknown(key), None) if !accepts_new_keys(&self.host) => {
                return Err(HandshakeError::Setback(Setback::UnknownKey(Box::new(key))));
            }
            (verdict, _) => verdict,
        };
        self.report.lock().verdict = Some(verdict);
        Ok(true)
    }

    async fn disconnected(&mut self, reason: DisconnectReason<HandshakeError>) -> Result<(), HandshakeError> {
        match reason {
            DisconnectReason::ReceivedDisconnect(info) => self.report.lock().farewell = Some(printable(&info.message)),
            DisconnectReason::Error(error) => return Err(error),
        }
        Ok(())
    }
}
