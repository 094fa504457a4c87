//! The authorisation code flow, with a redirect to a port on this machine.

use std::{io, net::Ipv4Addr, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use posel_config::{McpServerConfig, Profile};
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use url::Url;

use super::{Grant, Tokens, new_manager};
use crate::{http::parse_url, names::digest};

const CALLBACK: &str = "/callback";
const MAX_REQUEST_BYTES: u64 = 64 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const PAGE: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
                    You can close this page, and go back to the terminal.\n";

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("{0}")]
    Settings(String),
    #[error("it was refused: {0}")]
    Refused(String),
    #[error(transparent)]
    Auth(#[from] AuthError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A login that waits for the operator's consent.
pub struct Login {
    session: AuthorizationSession,
    listener: TcpListener,
    granted: InMemoryCredentialStore,
    tokens: Tokens,
    url: Url,
    authority: AuthorizationMetadata,
    client_secret: Option<String>,
}

impl Login {
    /// Finds the server's authority, and registers there unless the settings name a client.
    pub async fn begin(profile: &Profile, server: &str, settings: &McpServerConfig) -> Result<Self, LoginError> {
        let url = settings.url.as_deref().ok_or_else(|| "only a server with a `url` has a login".to_owned());
        let (url, oauth) = (url.and_then(parse_url).map_err(LoginError::Settings)?, &settings.oauth);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, oauth.redirect_port.unwrap_or(0))).await?;
        let redirect = format!("http://{}{CALLBACK}", listener.local_addr()?);

        // Until the login has worked, the tokens of an earlier one stay.
        let (mut manager, granted) = (new_manager(&url).await?, InMemoryCredentialStore::new());
        manager.set_credential_store(granted.clone());
        let authority = manager.resolve_metadata().await?.metadata;
        manager.set_metadata(authority.clone());
        let scopes = match &oauth.scope {
            Some(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
            None => manager.select_initial_scopes(&[]).await,
        };
        let (client_id, client_secret) = match &oauth.client_id {
            Some(id) => (id.clone(), None),
            None => {
                let (name, scopes) = (oauth.client_name.as_deref(), scopes.iter().map(String::as_str));
                let client =
                    manager.register_client(name.unwrap_or("Posel"), &redirect, &scopes.collect::<Vec<_>>()).await?;
                (client.client_id, client.client_secret)
            }
        };
        let mut request = AuthorizationRequest::new(redirect).with_scopes(scopes).with_preregistered_client(client_id);
        request.client_secret = client_secret.clone().or_else(|| oauth.client_secret.clone());
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        Ok(Self { session, listener, granted, tokens: Tokens::new(profile, server), url, authority, client_secret })
    }

    /// The page on which the operator gives consent.
    pub fn page(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Waits until a browser is sent back here, and returns the address that it asked for.
    pub async fn redirected(&self) -> Result<String, LoginError> {
        // Browsers open connections that they may never use.
        let mut requests = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    requests.push(tokio::time::timeout(REQUEST_TIMEOUT, answer(accepted?.0)));
                }
                Some(request) = requests.next() => if let Ok(Ok(Some(path))) = request {
                    return Ok(format!("http://localhost{path}"));
                },
            }
        }
    }

    /// Exchanges the code in the address that the browser was sent to for tokens, and stores those.
    pub async fn finish(self, address: &str) -> Result<(), LoginError> {
        let address = Url::parse(address.trim()).map_err(AuthError::from)?;
        let reasons = address.query_pairs().filter(|(name, _)| name == "error" || name == "error_description");
        let reasons: Vec<_> = reasons.map(|(_, reason)| reason).collect();
        if !reasons.is_empty() {
            return Err(LoginError::Refused(reasons.join(": ")));
        }
        self.session.handle_callback_url(address.as_str()).await?;
        let credentials = self.granted.load().await?.ok_or(AuthError::AuthorizationRequired)?;
        let Self { tokens, url, authority, client_secret, .. } = self;
        Ok(tokens.write(&Grant { resource: digest(url.as_str()), authority, client_secret, credentials })?)
    }
}

/// The request's path, if it is the redirect.
async fn answer(mut stream: TcpStream) -> io::Result<Option<String>> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    stream.write_all(PAGE.as_bytes()).await?;
    Ok(first.split(' ').nth(1).filter(|path| path.starts_with(&format!("{CALLBACK}?"))).map(str::to_owned))
}
