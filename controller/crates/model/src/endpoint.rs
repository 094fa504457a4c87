//! One model on one server.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode};
use url::Url;

use crate::failure::Failure;
use crate::wire::{Dialect, Quirks};

const LONGEST_QUOTE: usize = 500;
/// Shorter keys are placeholders for servers that need none, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 6;

pub(crate) struct Endpoint {
    pub provider: &'static str,
    pub url: Url,
    pub headers: HeaderMap,
    pub key: Option<String>,
    /// The variable or setting that the key came from, or should come from.
    pub key_source: String,
    pub dialect: Dialect,
    pub context_length: u64,
    /// How long the server may send nothing.
    pub stall_timeout: Duration,
    pub request_timeout: Duration,
    /// The dialect's quirks, and those learnt from the server's refusals since.
    pub quirks: Mutex<Quirks>,
    /// Made on first use: a fallback that is never needed costs nothing.
    pub client: OnceLock<Client>,
}

impl Endpoint {
    pub fn described(&self) -> posel_telemetry::Model<'_> {
        posel_telemetry::Model { provider: self.provider, name: &self.dialect.model }
    }

    pub fn current_dialect(&self) -> Dialect {
        Dialect { quirks: *self.quirks.lock(), ..self.dialect.clone() }
    }

    pub fn client(&self) -> reqwest::Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = posel_http::client_for(&self.url).build()?;
        Ok(self.client.get_or_init(|| client))
    }

    /// One line for the operator, which names the server and the cause and never holds the key.
    pub fn explain(&self, failure: &Failure) -> String {
        let server = format!("{}{}", self.url.origin().ascii_serialization(), self.url.path());
        let mut line = format!("model {} at {server} {}", self.dialect.model, failure.cause);
        let words = match self.key.as_deref().filter(|key| key.len() >= SHORTEST_SECRET) {
            Some(key) => failure.words.replace(key, "[key]"),
            None => failure.words.clone(),
        };
        let pieces = words.split(|letter: char| letter.is_whitespace() || letter.is_control());
        let mut quote = pieces.filter(|piece| !piece.is_empty()).flat_map(|piece| " ".chars().chain(piece.chars()));
        if !words.trim().is_empty() {
            line.push(':');
            line.extend(quote.by_ref().take(LONGEST_QUOTE));
            line.extend(quote.next().map(|_| '…'));
        }
        match failure.status {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) if self.key.is_none() => {
                format!("{line} (no API key was sent: set {})", self.key_source)
            }
            Some(StatusCode::UNAUTHORIZED) => format!("{line} (check the API key in {})", self.key_source),
            Some(StatusCode::NOT_FOUND) => format!("{line} (check the model's name and base_url)"),
            _ => line,
        }
    }
}
