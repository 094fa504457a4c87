//! Streamable HTTP: the client, and what its failures say about a request's fate.

use std::{collections::HashMap, sync::Arc, time::Duration};

use posel_config::McpServerConfig;
use reqwest::{
    Client, StatusCode,
    header::{HeaderName, HeaderValue},
    redirect::{Attempt, Policy},
};
use rmcp::transport::{
    auth::AuthError,
    common::client_side_sse::ExponentialBackoff,
    streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
};
use url::Url;

use crate::{CallError, ConnectError, connection::MAX_MESSAGE_MIB};

const MAX_REDIRECTS: usize = 5;
const ERROR_BODY_BYTES: usize = 500;

/// How servers made with the official SDKs' examples refuse a session that they do not know, in place of a 404.
pub const NO_SESSION: &str = "No valid session ID";

pub type Error = StreamableHttpError<reqwest::Error>;

pub fn parse_url(url: &str) -> Result<Url, String> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "its `url` must start with http:// or https://".to_owned())
}

pub fn client(url: &Url) -> Result<Client, String> {
    // Many servers move `/mcp` to `/mcp/`. No other origin may get the headers.
    let origin = url.origin();
    let redirect = move |attempt: Attempt| {
        let keeps_body = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&attempt.status());
        let follows = keeps_body && attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
        if follows { attempt.follow() } else { attempt.stop() }
    };
    let mut builder = posel_http::client_for(url).redirect(Policy::custom(redirect));
    if url.scheme() == "http" {
        // A kept connection that the server has just closed would make a call's outcome unknown. A new one is cheap.
        builder = builder.pool_max_idle_per_host(0);
    }
    builder.build().map_err(|error| posel_http::root_cause(&error))
}

pub fn transport_config(url: &Url, settings: &McpServerConfig) -> Result<StreamableHttpClientTransportConfig, String> {
    let header = |(name, value): (&String, &String)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        header.ok_or_else(|| format!("its header `{name}` has a character that HTTP does not allow"))
    };
    let headers: HashMap<_, _> = settings.headers.iter().map(header).collect::<Result<_, _>>()?;
    let mut resumption = ExponentialBackoff::default();
    (resumption.base_duration, resumption.max_times) = (Duration::from_millis(200), Some(4));
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers)
        .max_sse_event_size(MAX_MESSAGE_MIB << 20)
        .max_json_response_size(MAX_MESSAGE_MIB << 20)
        .max_error_response_size(ERROR_BODY_BYTES)
        // A new session may be with another server, so it must pass `verify` before it gets a call.
        .reinit_on_expired_session(false);
    config.retry_config = Arc::new(resumption);
    Ok(config)
}

/// What became of a POST that failed like this.
pub fn fate(server: &str, error: &Error) -> CallError {
    let cause = posel_http::root_cause(error);
    match error {
        Error::AuthRequired(_) | Error::InsufficientScope(_) | Error::Auth(AuthError::AuthorizationRequired) => {
            ConnectError::Unauthorised(server.to_owned()).into()
        }
        Error::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => {
            ConnectError::Unauthorised(server.to_owned()).into()
        }
        // Some servers answer 400 for a session that they do not know.
        Error::UnexpectedServerResponse(text) if text.starts_with("HTTP 400") && mentions_session(text) => {
            CallError::NotSent(cause)
        }
        Error::Auth(_) | Error::SessionExpired | Error::ReservedHeaderConflict(_) => CallError::NotSent(cause),
        Error::Client(error) if error.is_connect() => CallError::NotSent(posel_http::root_cause(error)),
        Error::Client(error) => CallError::Unknown(posel_http::root_cause(error)),
        _ => CallError::Unknown(cause),
    }
}

fn mentions_session(text: &str) -> bool {
    text.to_lowercase().contains("session")
}
