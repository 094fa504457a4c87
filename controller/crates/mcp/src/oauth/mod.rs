//! OAuth: the tokens of each server, in a file that only their owner can read.

mod login;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use posel_config::{Config, McpAuth, McpServerConfig, Profile};
use posel_guard::Masker;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

pub use self::login::{Login, LoginError};
use crate::{ConnectError, catalogue::replace_privately, names::digest};

/// How many of a server's latest secrets stay masked.
const MASKED_SECRETS: usize = 12;

pub fn tokens_directory(profile: &Profile) -> PathBuf {
    profile.dir().join("mcp-tokens")
}

/// The secrets that logins have stored, each with a name to mask it as.
pub fn stored_tokens(profile: &Profile, config: &Config) -> Vec<(String, String)> {
    let remote = config.mcp_servers.iter().filter(|(_, settings)| settings.url.is_some());
    remote
        .filter_map(|(name, _)| Grant::load(&Tokens::new(profile, name).path))
        .flat_map(|grant| grant.secrets())
        .collect()
}

pub fn forget_tokens(profile: &Profile, server: &str) -> io::Result<()> {
    match fs::remove_file(Tokens::new(profile, server).path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// What a login leaves.
#[derive(Serialize, Deserialize)]
struct Grant {
    /// The only URL that its tokens are sent to, as a digest: a URL can hold a key.
    resource: String,
    authority: AuthorizationMetadata,
    /// Given by the authority when Posel registered there.
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

impl Grant {
    fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    fn secrets(&self) -> Vec<(String, String)> {
        let tokens = json!(self.credentials.token_response);
        let secrets = [
            ("MCP_ACCESS_TOKEN", tokens["access_token"].as_str()),
            ("MCP_REFRESH_TOKEN", tokens["refresh_token"].as_str()),
            ("MCP_CLIENT_SECRET", self.client_secret.as_deref()),
        ];
        secrets.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect()
    }
}

/// One server's file. It is read for each request, since another process may have refreshed the tokens.
#[derive(Clone)]
pub(crate) struct Tokens {
    path: PathBuf,
    seen: Arc<Mutex<Vec<(String, String)>>>,
}

impl Tokens {
    pub fn new(profile: &Profile, server: &str) -> Self {
        Self { path: tokens_directory(profile).join(format!("{:.16}.json", digest(server))), seen: Arc::default() }
    }

    pub fn masker(&self) -> Masker {
        Masker::new(self.seen.lock().clone(), false)
    }

    /// What puts a fresh token on each request, if there has been a login for this URL.
    pub async fn manager(
        &self,
        server: &str,
        url: &Url,
        settings: &McpServerConfig,
    ) -> Result<Option<AuthorizationManager>, ConnectError> {
        let grant = match (settings.auth, self.read().filter(|grant| grant.resource == digest(url.as_str()))) {
            (Some(McpAuth::Header), _) | (None, None) => return Ok(None),
            (Some(McpAuth::Oauth), None) => return Err(ConnectError::Unauthorised(server.to_owned())),
            (_, Some(grant)) => grant,
        };
        let failed = |error: AuthError| ConnectError::Unavailable(error.to_string());
        let mut client = OAuthClientConfig::new(grant.credentials.client_id, url.as_str());
        client.client_secret = grant.client_secret.or_else(|| settings.oauth.client_secret.clone());
        let mut manager = new_manager(url).await.map_err(failed)?;
        manager.set_metadata(grant.authority);
        manager.set_credential_store(self.clone());
        manager.configure_client(client).map_err(failed)?;
        Ok(Some(manager))
    }

    fn read(&self) -> Option<Grant> {
        Grant::load(&self.path).inspect(|grant| self.see(grant))
    }

    fn write(&self, grant: &Grant) -> io::Result<()> {
        self.see(grant);
        replace_privately(&self.path, &serde_json::to_string(grant)?)
    }

    fn see(&self, grant: &Grant) {
        let (mut seen, secrets) = (self.seen.lock(), grant.secrets());
        seen.retain(|secret| !secrets.contains(secret));
        seen.splice(..0, secrets);
        seen.truncate(MASKED_SECRETS);
    }
}

#[async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map(|grant| grant.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let grant = self.read().ok_or(AuthError::AuthorizationRequired)?;
        self.write(&Grant { credentials, ..grant }).map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        fs::remove_file(&self.path).map_err(store_error)
    }

    /// A refresh token may be good for one use only, so processes take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = File::create(self.path.with_extension("lock")).map_err(store_error)?;
        let locked = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(locked.map_err(store_error)?)))
    }
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

async fn new_manager(url: &Url) -> Result<AuthorizationManager, AuthError> {
    // The manager makes its own clients, which refuse addresses that a server has no business naming.
    // They need the TLS provider that ours installs.
    drop(posel_http::client());
    AuthorizationManager::new_allowing_private_addresses(url.clone()).await
}
