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
use posel_pki::{Address, MachineKey, Pin, PkiError, Protocol, Token, client_config};
use posel_proto::enrolment_client::EnrolmentClient;
use posel_proto::{EnrolRequest, RenewRequest};
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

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

pub struct JoinOptions {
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

/// Serves the controller for as long as it will have this machine. `report` is told when the state changes.
pub async fn join(profile: &Profile, options: JoinOptions, report: impl Fn(&str)) -> Result<Infallible, JoinError> {
    let mut machine = Machine::new(profile, options)?;
    let began = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut reported = String::new();
    let mut report = |state: String| {
        if reported != state {
            report(&state);
            reported = state;
        }
    };
    let connected = format!("joined {} as {}", machine.address, machine.membership.name);
    loop {
        let admitted = || {
            pause = FIRST_PAUSE;
            report(connected.clone());
        };
        match machine.serve(admitted).await {
            Ok(()) => {}
            Err(JoinError::Unreachable(why)) if machine.membership.is_enrolled() || began.elapsed() < FIRST_CONTACT => {
                report(format!("{why}; trying again"));
                // Spread out, so that a fleet does not return to a restarted controller all at once.
                sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            Err(error) => return Err(error),
        }
    }
}

struct Machine {
    address: Address,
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
        let address: Address = options.address.parse()?;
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
            None => Membership::resume(known, options.name.as_deref(), &address)?,
        };

        let mut withheld_variables = guard::withheld_variables(&Config::load(profile).map_err(|error| usage(&error))?);
        withheld_variables.push(JOIN_TOKEN_VARIABLE.into());
        let (store_id, cache_directory) = (membership.pin.clone(), profile.cache_dir());
        let settings = Settings { store_id, cache_directory, withheld_variables, profile: None };
        Ok(Self {
            pin: membership.pin.parse().map_err(io::Error::other)?,
            key: MachineKey::from_pem(&membership.key)?,
            bridge: Bridge::new(settings, &membership.name)?,
            membership: Membership { address: address.to_string(), ..membership },
            labels: options.labels,
            address,
            directory,
            token,
        })
    }

    /// Gets a fresh certificate, and parks streams until that is due for renewal.
    async fn serve(&mut self, mut admitted: impl FnMut()) -> Result<(), JoinError> {
        self.certify().await?;
        let link = Protocol::Link { key: &self.key, certificate_pem: &self.membership.certificate };
        let config = Arc::new(client_config(self.pin, link)?);
        let park = async {
            loop {
                let stream = self.address.connect(config.clone()).await.map_err(|error| self.unreachable(&error))?;
                let parting = self.bridge.park(stream, &mut admitted).await;
                let why = match parting.map_err(|_| JoinError::Unreachable(format!("lost {}", self.address)))? {
                    Parting::Opened => continue,
                    Parting::Revoked => "this machine has been revoked, and needs a new token",
                    Parting::Replaced => "another process has joined with this machine's key",
                };
                return Err(JoinError::Refused(why.into()));
            }
        };
        timeout(RENEW_INTERVAL, park).await.unwrap_or(Ok(()))
    }

    async fn certify(&mut self) -> Result<(), JoinError> {
        let mut client = self.enrolment().await?;
        let (name, certificate_request) = (self.membership.name.clone(), self.key.request()?.into());
        let renewal = RenewRequest { name, certificate_request };
        let answer = match &self.token {
            None => client.renew(renewal).await,
            Some(token) => {
                // First, or a crash would leave the name with a key that nobody has.
                self.membership.save(&self.directory)?;
                let RenewRequest { name, certificate_request } = renewal.clone();
                let request =
                    EnrolRequest { token: token.expose(), name, labels: self.labels.clone(), certificate_request };
                match client.enrol(request).await {
                    // A service is started with the same command long after its token has expired.
                    Err(status) if status.code() == Code::Unauthenticated && self.membership.is_enrolled() => {
                        client.renew(renewal).await
                    }
                    answer => answer,
                }
            }
        };
        self.membership.certificate = answer.map_err(|status| self.rejected(&status))?.into_inner().certificate_pem;
        let saved = self.membership.save(&self.directory);
        // A full disk must not take a machine away just when it needs looking at: the key on disk is still good.
        if self.token.take().is_some() {
            saved?;
        }
        Ok(())
    }

    async fn enrolment(&self) -> Result<EnrolmentClient<Channel>, JoinError> {
        let config = Arc::new(client_config(self.pin, Protocol::Grpc)?);
        let mut stream = Some(self.address.connect(config).await.map_err(|error| self.unreachable(&error))?);
        let once = move |_| std::future::ready(stream.take().map(TokioIo::new).ok_or("the connection was closed"));
        let endpoint = Endpoint::from_static("http://posel").timeout(CALL_TIMEOUT);
        Ok(EnrolmentClient::new(endpoint.connect_with_connector_lazy(tower::service_fn(once))))
    }

    fn unreachable(&self, error: &io::Error) -> JoinError {
        if !Address::is_stranger(error) {
            return JoinError::Unreachable(format!("cannot reach {}: {error}", self.address));
        }
        let why = format!("{} is not the controller that issued the token", self.address);
        // For a machine that has joined, something else is in the way, and it may pass.
        if self.membership.is_enrolled() { JoinError::Unreachable(why) } else { JoinError::Refused(why) }
    }

    fn rejected(&self, status: &Status) -> JoinError {
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => {
                JoinError::Refused(status.message().into())
            }
            _ => JoinError::Unreachable(format!("{} cannot take this machine now: {}", self.address, status.message())),
        }
    }
}
