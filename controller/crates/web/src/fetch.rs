//! Getting a URL that a model has named.

use std::{io::Read, time::Duration};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use posel_http::Policy;
use reqwest::{Response, header};
use url::Url;

use crate::WebError;

/// As it is sent, and again once it is decompressed.
pub(crate) const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 10;
const ACCEPT: &str = "text/html,application/xhtml+xml,text/*;q=0.9,*/*;q=0.8";

pub struct Download {
    /// Where the redirects ended.
    pub url: Url,
    /// Empty if the server named none.
    pub content_type: String,
    pub bytes: Vec<u8>,
}

/// Without a scheme it is `https`.
pub fn parse_url(text: &str) -> Result<Url, WebError> {
    let text = text.trim();
    Ok(if text.contains("://") { Url::parse(text)? } else { Url::parse(&format!("https://{text}"))? })
}

pub async fn within<T, E: From<WebError>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::time::timeout(limit, work).await.map_err(|_| WebError::TimedOut(limit.as_secs()))?
}

pub async fn download(policy: &Policy, url: Url, limit: Duration) -> Result<Download, WebError> {
    within(limit, follow(policy, url)).await
}

async fn follow(policy: &Policy, mut url: Url) -> Result<Download, WebError> {
    for _ in 0..=MAX_REDIRECTS {
        let request = policy.client_for(&url).await?.build()?.get(url.clone());
        let response = request.header(header::ACCEPT, ACCEPT).header(header::ACCEPT_ENCODING, "gzip").send().await?;
        let (status, location) = (response.status(), text_of(&response, header::LOCATION));
        if status.is_success() {
            let content_type = text_of(&response, header::CONTENT_TYPE).to_ascii_lowercase();
            return Ok(Download { url, content_type, bytes: body(response).await? });
        }
        if !status.is_redirection() || location.is_empty() {
            return Err(WebError::Status(status));
        }
        url = url.join(&location)?;
    }
    Err(WebError::Redirects(MAX_REDIRECTS))
}

fn text_of(response: &Response, name: header::HeaderName) -> String {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).unwrap_or_default()
}

/// The whole body, decompressed.
pub async fn body(mut response: Response) -> Result<Vec<u8>, WebError> {
    if response.content_length().is_some_and(|length| length > MAX_BYTES as u64) {
        return Err(WebError::TooLarge(MAX_BYTES));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > MAX_BYTES {
            return Err(WebError::TooLarge(MAX_BYTES));
        }
        bytes.extend_from_slice(&chunk);
    }
    let inflate: fn(&[u8]) -> _ = match text_of(&response, header::CONTENT_ENCODING).to_ascii_lowercase().as_str() {
        "" | "identity" => return Ok(bytes),
        "gzip" | "x-gzip" => |bytes| inflated(MultiGzDecoder::new(bytes)),
        "deflate" => |bytes| inflated(ZlibDecoder::new(bytes)),
        other => return Err(WebError::Compression(format!("`{other}` was not asked for"))),
    };
    tokio::task::spawn_blocking(move || inflate(&bytes)).await?
}

fn inflated(decoder: impl Read) -> Result<Vec<u8>, WebError> {
    let mut bytes = Vec::new();
    let read = decoder.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    let length = read.map_err(|error| WebError::Compression(error.to_string()))?;
    if length > MAX_BYTES { Err(WebError::TooLarge(MAX_BYTES)) } else { Ok(bytes) }
}
