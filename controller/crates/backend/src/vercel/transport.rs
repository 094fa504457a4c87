//! Requests to Vercel: credentials, retries and errors.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::account::Account;
use super::failure::Failure;
use crate::ConnectError;
use crate::bootstrap::printable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const RETRIES: u32 = 2;
/// A pool soon meets the limit on new processors, which is counted by the minute.
const THROTTLED_RETRIES: u32 = 8;
const MAX_THROTTLED_WAIT: Duration = Duration::from_secs(65);
const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_CAUSE_CHARACTERS: usize = 400;

pub(super) struct Transport {
    pub account: Account,
    client: Client,
}

/// When a request may be sent again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Freely,
    /// Only if it is known to have had no effect.
    IfTurnedAway,
    Never,
}

pub(super) struct Answer {
    action: &'static str,
    pub body: Vec<u8>,
    /// By Vercel's clock, which is the one that ends sandboxes.
    pub time: SystemTime,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let unreadable =
            |error| Failure { action: self.action, status: None, cause: format!("unexpected JSON ({error})") };
        serde_json::from_slice(&self.body).map_err(unreadable)
    }
}

impl Transport {
    pub fn new(account: Account) -> Result<Self, ConnectError> {
        let client = posel_http::client_for(&account.api).build();
        Ok(Self { account, client: client.map_err(|error| ConnectError::Refused(posel_http::root_cause(&error)))? })
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.account.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = self.client.request(method, url).query(&[("teamId", &self.account.team)]);
        request.bearer_auth(&self.account.token).timeout(REQUEST_TIMEOUT)
    }

    pub async fn send(&self, action: &'static str, repeat: Repeat, request: RequestBuilder) -> Result<Answer, Failure> {
        let (mut retries, mut waited) = (0, Duration::ZERO);
        while let Some(copy) = request.try_clone().filter(|_| repeat != Repeat::Never) {
            let (failure, asked) = match self.attempt(action, copy).await {
                Ok(answer) => return Ok(answer),
                Err(failed) => failed,
            };
            // Spread out, so that a pool's members do not all come back at once.
            let pause = asked.unwrap_or(FIRST_PAUSE * (1 << retries)).mul_f64(1.0 + fastrand::f64() / 16.0);
            waited += pause;
            let again = if failure.is_throttled() {
                retries < THROTTLED_RETRIES
            } else {
                repeat == Repeat::Freely && failure.is_ambiguous() && retries < RETRIES
            };
            if !again || waited > MAX_THROTTLED_WAIT {
                return Err(failure);
            }
            retries += 1;
            tokio::time::sleep(pause).await;
        }
        self.attempt(action, request).await.map_err(|(failure, _)| failure)
    }

    /// A failure comes with the pause that Vercel asked for.
    async fn attempt(
        &self,
        action: &'static str,
        request: RequestBuilder,
    ) -> Result<Answer, (Failure, Option<Duration>)> {
        let lost = |cause| (Failure { action, status: None, cause }, None);
        let broken = |error: reqwest::Error| lost(posel_http::root_cause(&error.without_url()));
        let mut response = request.send().await.map_err(broken)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(lost(format!("more than {MAX_ANSWER_BYTES} bytes came")));
            }
        }
        let (status, headers) = (response.status(), response.headers());
        if status.is_success() {
            let time = headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
            return Ok(Answer { action, body, time: time.unwrap_or_else(SystemTime::now) });
        }
        Err((Failure { action, status: Some(status), cause: self.cause(status, &body) }, retry_after(headers)))
    }

    fn cause(&self, status: StatusCode, body: &[u8]) -> String {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let said = body["error"]["message"].as_str().map_or_else(|| format!("HTTP {status}"), printable);
        let said: String = said.replace(&self.account.token, "[token]").chars().take(MAX_CAUSE_CHARACTERS).collect();
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let Account { source, team, .. } = &self.account;
                format!("{said} (the credentials are from {source}, for the team {team})")
            }
            _ => said,
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds: u32 = headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}
