//! The WebSocket to a sandbox's public port.

use std::time::Duration;

use reqwest::{StatusCode, Upgraded};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use url::Url;

use super::account::is_private;
use crate::ConnectError;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn open(url: &str, secret: &str) -> Result<WebSocketStream<Upgraded>, ConnectError> {
    let url = Url::parse(url).ok().filter(is_private);
    let url = url.ok_or_else(|| ConnectError::Refused("Vercel gave the sandbox no https: address".into()))?;
    let unreachable = |cause| ConnectError::Unavailable(format!("cannot reach the Vercel sandbox's port: {cause}"));
    let broken = |error: reqwest::Error| unreachable(posel_http::root_cause(&error.without_url()));
    // The HTTP client makes the handshake, so it has the same certificates and proxy as everything else.
    let request = posel_http::client_for(&url).http1_only().build().map_err(broken)?.get(url).bearer_auth(secret);
    let request = request
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let response = tokio::time::timeout(HANDSHAKE_TIMEOUT, request.send()).await;
    let response = response.map_err(|_| unreachable("it did not answer".into()))?.map_err(broken)?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(unreachable(format!("it answered {}", response.status())));
    }
    let stream = response.upgrade().await.map_err(broken)?;
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(posel_websocket::limits())).await)
}
