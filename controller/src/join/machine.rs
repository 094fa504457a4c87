//! `posel worker join`: gets a certificate, then keeps a stream parked at the controller until it is told to leave.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use posel_backend::Settings;
use posel_backend::joined::{Bridge, Parting};
use posel_config::{Config, Profile};
use posel_pki::{Address, Addresses, MachineKey, Pin, PkiError, Protocol, Token, client_config};
use posel_proto::enrolment_client::EnrolmentClient;
use posel_proto::{EnrolRequest, PROTOCOL_MAJOR, RenewRequest};
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use super::grant::{Labels, check_word};
use super::membership::Membership;
use crate::guard;

pub const JOIN_TOKEN_VARIABLE: &str = "POSEL_JOIN_TOKEN";

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A machine that has never joined gives up after this long: its address is more likely wrong than early.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
const RENEW_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// For how long a controller may be silent. It is short only where there is another to go to.
const SILENCE: Duration = Duration::from_secs(20);
const SILENCE_WITH_CHOICE: Duration = Duration::from_secs(5);

pub struct JoinOptions {
    /// Those of a cluster are separated by commas.
    pub address: String,
    /// Needed only the first time.
    pub token: Option<String>,
    pub name: Option<String>,
    pub labels: Labels,
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("cannot keep this machine's key: {0}")]
    Storage(#[from] io::Error),
}

impl From<PkiError> for JoinError {
    fn from(error: PkiError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// Serves the controller for as long as it will have this machine. Each change of state is logged.
pub async fn join(profile: &Profile, options: JoinOptions) -> Result<Infallible, JoinError> {
    let mut machine = Machine::new(profile, options)?;
    let began = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut reported = String::new();
    let mut report = |state: String, is_well| {
        match is_well {
            _ if reported == state => {}
            true => tracing::info!("{state}"),
            false => tracing::warn!("{state}"),
        }
        reported = state;
    };
    let name = machine.membership.name.clone();
    loop {
        let admitted = |address: &Address| {
            pause = FIRST_PAUSE;
            report(format!("joined {address} as {name}"), true);
        };
        match machine.serve(admitted).await {
            Ok(()) => {}
            Err(JoinError::Unreachable(why)) if machine.membership.is_enrolled() || began.elapsed() < FIRST_CONTACT => {
                report(format!("{why}; trying again"), false);
                // Spread out, so that a fleet does not return to a restarted controller all at once.
                sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            Err(error) => return Err(error),
        }
    }
}

struct Machine {
    addresses: Addresses,
    /// The number of the address to try first. It begins at random, so that a fleet spreads over a cluster.
    next: usize,
    pin: Pin,
    key: MachineKey,
    membership: Membership,
    directory: PathBuf,
    /// Until the controller has answered it.
    token: Option<Token>,
    labels: Labels,
    bridge: Arc<Bridge>,
}

impl Machine {
    fn new(profile: &Profile, options: JoinOptions) -> Result<Self, JoinError> {
        let usage = |error: &dyn std::error::Error| JoinError::Usage(error.to_string());
        let addresses: Addresses = options.address.parse()?;
        let token: Option<Token> = options.token.as_deref().map(str::parse).transpose()?;
        let directory = profile.dir().join("joined");
        let known = Membership::load_all(&directory)?;
        let membership = match &token {
            Some(token) => {
                let name = options.name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
                check_word(&name).map_err(|error| usage(&error))?;
                Membership::find_or_begin(known, name, token.pin())?
            }
            None if !options.labels.is_empty() => return Err(JoinError::Usage("--label needs --token".into())),
            None => Membership::resume(known, options.name.as_deref(), &addresses)?,
        };

        let mut withheld_variables = guard::withheld_variables(&Config::load(profile).map_err(|error| usage(&error))?);
        withheld_variables.push(JOIN_TOKEN_VARIABLE.into());
        let (store_id, cache_directory) = (membership.pin.clone(), profile.cache_dir());
        let settings = Settings { store_id, cache_directory, withheld_variables, profile: None };
        Ok(Self {
            pin: membership.pin.parse().map_err(io::Error::other)?,
            key: MachineKey::from_pem(&membership.key)?,
            bridge: Bridge::new(settings, &membership.name)?,
            membership: Membership { address: addresses.to_string(), ..membership },
            labels: options.labels,
            next: fastrand::usize(..addresses.all().len()),
            addresses,
            directory,
            token,
        })
    }

    /// Gets a fresh certificate, and parks streams at the controller that gave it until it is due for renewal.
    async fn serve(&mut self, mut admitted: impl FnMut(&Address)) -> Result<(), JoinError> {
        let address = self.certify().await?;
        let link = Protocol::Link { key: &self.key, certificate_pem: &self.membership.certificate };
        let config = Arc::new(client_config(self.pin, link)?);
        let patience = if self.addresses.all().len() > 1 { SILENCE_WITH_CHOICE } else { SILENCE };
        let lost = || JoinError::Unreachable(format!("lost {address}"));
        let park = async {
            loop {
                let connected = timeout(patience, address.connect(config.clone())).await.map_err(|_| lost())?;
                let stream = connected.map_err(|error| self.unreachable(&address, &error))?;
                let why = match self.bridge.park(stream, patience, || admitted(&address)).await.map_err(|_| lost())? {
                    Parting::Opened => continue,
                    Parting::Revoked => "this machine has been revoked, and needs a new token",
                    Parting::Replaced => "another process has joined with this machine's key",
                };
                return Err(JoinError::Refused(why.into()));
            }
        };
        timeout(RENEW_INTERVAL, park).await.unwrap_or(Ok(()))
    }

    /// Gives the address that answered.
    async fn certify(&mut self) -> Result<Address, JoinError> {
        // First, or a crash would leave the name with a key that nobody has.
        if self.token.is_some() {
            self.membership.save(&self.directory)?;
        }
        let (number, answer) = self.addresses.race(self.next, |address| self.ask(address)).await.map_err(summarise)?;
        (self.membership.certificate, self.next) = (answer?, number + 1);
        let saved = self.membership.save(&self.directory);
        // A full disk must not take a machine away just when it needs looking at: the key on disk is still good.
        if self.token.take().is_some() {
            saved?;
        }
        Ok(self.addresses.all()[number].clone())
    }

    /// The certificate, or a refusal that every controller would give. The outer error is this controller's alone.
    async fn ask(&self, address: &Address) -> Result<Result<String, JoinError>, JoinError> {
        let mut client = self.enrolment(address).await?;
        let (name, certificate_request) = (self.membership.name.clone(), self.key.request()?.into());
        let renewal = RenewRequest { name, certificate_request, protocol: PROTOCOL_MAJOR };
        let answer = match &self.token {
            None => client.renew(renewal).await,
            Some(token) => {
                let RenewRequest { name, certificate_request, protocol } = renewal.clone();
                let (token, labels) = (token.expose(), self.labels.clone());
                match client.enrol(EnrolRequest { token, name, labels, certificate_request, protocol }).await {
                    // A service is started with the same command long after its token has expired.
                    Err(status) if status.code() == Code::Unauthenticated && self.membership.is_enrolled() => {
                        client.renew(renewal).await
                    }
                    answer => answer,
                }
            }
        };
        answer.map(|enrolled| Ok(enrolled.into_inner().certificate_pem)).or_else(|status| {
            let why = status.message();
            match status.code() {
                Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => {
                    Ok(Err(JoinError::Refused(why.into())))
                }
                Code::Unimplemented => Err(JoinError::Refused(why.into())),
                _ => Err(JoinError::Unreachable(format!("{address} cannot take this machine now: {why}"))),
            }
        })
    }

    async fn enrolment(&self, address: &Address) -> Result<EnrolmentClient<Channel>, JoinError> {
        let config = Arc::new(client_config(self.pin, Protocol::Grpc)?);
        let mut stream = Some(address.connect(config).await.map_err(|error| self.unreachable(address, &error))?);
        let once = move |_| std::future::ready(stream.take().map(TokioIo::new).ok_or("the connection was closed"));
        let endpoint = Endpoint::from_static("http://posel").timeout(CALL_TIMEOUT);
        Ok(EnrolmentClient::new(endpoint.connect_with_connector_lazy(tower::service_fn(once))))
    }

    fn unreachable(&self, address: &Address, error: &io::Error) -> JoinError {
        if !Address::is_stranger(error) {
            return JoinError::Unreachable(format!("cannot reach {address}: {error}"));
        }
        let why = format!("{address} is not the controller that issued the token");
        // For a machine that has joined, something else is in the way, and it may pass.
        if self.membership.is_enrolled() { JoinError::Unreachable(why) } else { JoinError::Refused(why) }
    }
}

/// It is worth trying again if that is so for any of the controllers.
fn summarise(errors: Vec<JoinError>) -> JoinError {
    let mut causes: Vec<_> = errors.iter().map(JoinError::to_string).collect();
    causes.sort();
    causes.dedup();
    let may_pass = errors.iter().any(|error| matches!(error, JoinError::Unreachable(_)));
    (if may_pass { JoinError::Unreachable } else { JoinError::Refused })(causes.join("; "))
}
