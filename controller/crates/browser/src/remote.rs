//! A browser that somebody else runs, reached over a WebSocket.

use std::{future::ready, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{SinkExt, StreamExt};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};
use url::Url;

use crate::{
    Error,
    cdp::{Connection, MOST_MESSAGE_BYTES, text},
};

/// `address` is the WebSocket's, or that of the HTTP server which names it.
pub async fn connect(address: &str) -> Result<Arc<Connection>, Error> {
    let mut url = over_http(address)?;
    if !address.starts_with("ws") {
        url.set_path(&format!("{}/json/version", url.path().trim_end_matches('/').trim_end_matches("/json/version")));
        let version: Value = expect(get(url)?, StatusCode::OK).await?.json().await.map_err(failed)?;
        url = over_http(text(&version["webSocketDebuggerUrl"]))?;
    }
    // The HTTP client makes the handshake, so `wss:` trusts the same certificates as everything else.
    let request = get(url)?
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", STANDARD.encode(fastrand::u128(..).to_le_bytes()));
    let stream = expect(request, StatusCode::SWITCHING_PROTOCOLS).await?.upgrade().await.map_err(failed)?;
    let most = Some(MOST_MESSAGE_BYTES);
    let limits = WebSocketConfig::default().max_message_size(most).max_frame_size(most);
    let (mut sink, messages) = WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await.split();

    let messages = messages.scan((), |(), message| ready(message.ok().map(Message::into_data)));
    let (connection, mut to_send) = Connection::new(messages);
    tokio::spawn(async move {
        while let Some(message) = to_send.recv().await
            && sink.send(Message::text(message)).await.is_ok()
        {}
        let _ = sink.close().await;
    });
    Ok(connection)
}

fn over_http(address: &str) -> Result<Url, Error> {
    let address = address.strip_prefix("ws").map_or_else(|| address.to_owned(), |rest| format!("http{rest}"));
    let url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Connect("it must lead to a ws:, wss:, http: or https: address".to_owned()))
}

fn get(url: Url) -> Result<RequestBuilder, Error> {
    Ok(posel_http::client_for(&url).http1_only().build().map_err(failed)?.get(url))
}

async fn expect(request: RequestBuilder, status: StatusCode) -> Result<Response, Error> {
    match request.send().await.map_err(failed)? {
        response if response.status() == status => Ok(response),
        response => Err(Error::Connect(format!("it answered {}", response.status()))),
    }
}

/// The address may hold a token.
fn failed(error: reqwest::Error) -> Error {
    Error::Connect(posel_http::root_cause(&error.without_url()))
}
