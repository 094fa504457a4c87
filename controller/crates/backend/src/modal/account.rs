//! Modal's control service, as one workspace's token reaches it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use posel_config::ModalClientConfig;
use prost::Message;
use tokio::sync::Mutex;
use tonic::codegen::http::Uri;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use super::credentials::Credentials;
use super::messages::AuthTokenGetResponse;
use super::rpc::{self, Retry, USER_AGENT, header};
use crate::ConnectError;

type Headers<'a> = &'a [(&'static str, &'a str)];

pub(super) struct Account {
    pub credentials: Credentials,
    pub client: ModalClientConfig,
    /// Each with its host name.
    servers: Vec<(String, Channel)>,
    /// Counts the failovers.
    server: AtomicUsize,
    /// What calls about sandboxes need besides the credentials, and when to renew it.
    token: Mutex<Option<(String, SystemTime)>>,
}

impl Account {
    /// Does not connect yet.
    pub fn new(credentials: Credentials, client: ModalClientConfig) -> Result<Self, ConnectError> {
        let host = |url: &str| url.parse::<Uri>().ok().and_then(|uri| uri.host().map(String::from)).unwrap_or_default();
        let servers = credentials.servers.iter().map(|url| Ok((host(url), rpc::channel(url)?)));
        let servers = servers.collect::<Result<Vec<_>, ConnectError>>()?;
        if servers.is_empty() {
            return Err(ConnectError::Refused("Modal's server_url holds no address".into()));
        }
        Ok(Self { credentials, client, servers, server: AtomicUsize::new(0), token: Mutex::default() })
    }

    /// Repeats a call that fails on the way, under one key, so that it has its effect once.
    pub async fn call<Q, A>(&self, method: &str, request: Q, extra: Headers<'_>) -> Result<A, Status>
    where
        Q: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        let (id, mut retry) = (rpc::unique_id(), Retry::new());
        let key = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64().to_string();
        loop {
            let attempt = retry.attempt.to_string();
            let own = [("x-idempotency-key", &*key), ("x-retry-attempt", &*attempt), ("x-modal-timestamp", &*began)];
            let headers = [&own[..], extra].concat();
            match rpc::answer(self.open(method, request.clone(), &headers)).await {
                Ok(answer) => return Ok(answer),
                Err(status) => retry.after(status).await?,
            }
        }
    }

    /// A call about sandboxes. `own_token` is what Modal gave for the one in question, or empty.
    pub async fn sandbox_call<Q, A>(&self, method: &str, request: Q, own_token: &str) -> Result<A, Status>
    where
        Q: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        let token = self.token().await?;
        let mut headers = vec![("x-modal-auth-token", &*token), ("x-modal-sandbox-token", own_token)];
        headers.retain(|(_, value)| !value.is_empty());
        let answer = self.call(method, request, &headers).await;
        if answer.as_ref().is_err_and(|status| status.code() == Code::Unauthenticated) {
            self.token.lock().await.take();
        }
        answer
    }

    /// One attempt. If it cannot reach its server, the next goes to another.
    pub async fn open<Q, A>(&self, method: &str, request: Q, extra: Headers<'_>) -> Result<Streaming<A>, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let turn = self.server.load(Ordering::Relaxed);
        let (host, channel) = &self.servers[turn % self.servers.len()];
        let client_type = self.client.r#type.to_string();
        let common = [
            ("x-modal-token-id", &*self.credentials.token_id),
            ("x-modal-token-secret", self.credentials.token_secret.expose()),
            ("x-modal-client-type", client_type.as_str()),
            ("x-modal-client-version", self.client.version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION"))),
            ("x-modal-libmodal-version", self.client.library.as_deref().unwrap_or(USER_AGENT)),
            ("x-modal-host", host.as_str()),
        ];
        let mut headers = MetadataMap::new();
        for &(name, value) in common.iter().chain(extra) {
            headers.insert(name, header(name, value)?);
        }
        let opened = rpc::open(channel.clone(), format!("/modal.client.ModalClient/{method}"), headers, request).await;
        if opened.as_ref().is_err_and(rpc::is_transient) {
            let _ = self.server.compare_exchange(turn, turn + 1, Ordering::Relaxed, Ordering::Relaxed);
        }
        opened
    }

    async fn token(&self) -> Result<String, Status> {
        let mut kept = self.token.lock().await;
        if let Some((token, _)) = kept.as_ref().filter(|(_, renewal)| SystemTime::now() < *renewal) {
            return Ok(token.clone());
        }
        let AuthTokenGetResponse { token } = self.call("AuthTokenGet", (), &[]).await?;
        *kept = half_life(&token).map(|renewal| (token.clone(), renewal));
        Ok(token)
    }
}

/// The moment midway between now and a JWT's expiry.
fn half_life(token: &str) -> Option<SystemTime> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let expiry = serde_json::from_slice::<serde_json::Value>(&claims).ok()?.get("exp")?.as_f64()?;
    let left = Duration::try_from_secs_f64(expiry).ok()?.checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?)?;
    SystemTime::now().checked_add(left / 2)
}
