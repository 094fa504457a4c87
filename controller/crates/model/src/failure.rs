//! Why a request failed, sorted by what can be done about it.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::wire::Quirks;

/// How servers say that the prompt is too long, in lower case.
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceed context limit",
    "exceed_context_size",
    "exceeds the context",
    "exceeds the available context",
    "exceeded max context length",
    "context length exceeded",
    "context window exceeded",
    "context size has been exceeded",
    "longer than the model's context length",
    "context length is only",
    "greater than the context length",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "reduce the length of the messages",
];
/// What stands just before the limit in those messages.
const BEFORE_THE_LIMIT: &[&str] = &[
    "context length is",
    "prompt length is",
    "model length of",
    "context length (",
    "context size (",
    "tokens allowed",
    "configured limit of",
    "token limit:",
    "\"n_ctx\":",
    " > ",
];
/// These come as 429, and waiting does not help.
const OUT_OF_CREDIT: &[&str] = &["insufficient_quota", "insufficient balance", "credit balance"];
const SCHEMA_REFUSED: &[&str] = &["schema conversion failed", "parse grammar", "parsing grammar"];

#[derive(Debug, PartialEq)]
pub(crate) enum Remedy {
    /// Ask again, after this long if the server said so.
    Retry(Option<Duration>),
    /// Only a shorter conversation helps.
    Shorten(Option<u64>),
    /// Only another endpoint can help.
    None,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub remedy: Remedy,
    /// What the server did, to follow its name in a sentence.
    pub cause: String,
    pub status: Option<StatusCode>,
    /// The server's own words, whole: they may hold the key.
    pub words: String,
}

impl Failure {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self { remedy: Remedy::Retry(None), ..Self::lasting(cause) }
    }

    pub fn lasting(cause: impl Into<String>) -> Self {
        Self { remedy: Remedy::None, cause: cause.into(), status: None, words: String::new() }
    }

    pub fn quoting(self, words: &[u8]) -> Self {
        Self { words: String::from_utf8_lossy(words).into_owned(), ..self }
    }

    pub fn from_status(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let words = serde_json::from_str(&text).ok().and_then(|json| message(&json)).unwrap_or(text.to_string());
        let remedy = remedy(status.as_u16(), &text, retry_after(headers));
        let cause = format!("answered {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        Self { remedy, cause: cause.trim_end().to_owned(), status: Some(status), words }
    }

    /// The error in an event of a stream that began well, if it is one.
    pub fn from_event(event: &Value) -> Option<Self> {
        let choice = &event["choices"][0];
        let nested = [&event["error"], &event["response"]["error"], &choice["error"]];
        let flat = event["type"] == "error" || event["object"] == "error" || choice["finish_reason"] == "error";
        let is_error =
            |error: &&Value| message(error).is_some() || !error["code"].is_null() || !error["type"].is_null();
        let error = nested.into_iter().find(is_error).or(flat.then_some(event))?;
        let status = match error["code"].as_u64().and_then(|code| u16::try_from(code).ok()) {
            Some(status @ 400..600) => status,
            _ if error["type"] == "invalid_request_error" => 400,
            _ => 500,
        };
        let text = error.to_string();
        let (remedy, words) = (remedy(status, &text, None), message(error).unwrap_or(text));
        Some(Self { remedy, cause: "reported an error".to_owned(), status: None, words })
    }

    /// The quirks with which the same request may pass, if the server's words point at one.
    pub fn quirks(&self, mut quirks: Quirks) -> Quirks {
        let words = self.words.to_lowercase();
        if self.status.is_some() {
            quirks.plain_schemas |= mentions(&words, SCHEMA_REFUSED);
            quirks.no_stream_options |= words.contains("stream_options");
            quirks.max_completion_tokens |= words.contains("use 'max_completion_tokens'");
        }
        quirks
    }

    /// Claude ties its thinking to all that came before, so it refuses what a compaction has kept.
    pub fn refuses_reasoning(&self) -> bool {
        self.words.to_lowercase().contains("invalid `signature` in `thinking` block")
    }
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn remedy(status: u16, body: &str, retry_after: Option<Duration>) -> Remedy {
    let body = body.to_lowercase();
    match status {
        429 if mentions(&body, OUT_OF_CREDIT) => Remedy::None,
        408 | 409 | 425 | 429 => Remedy::Retry(retry_after),
        413 => Remedy::Shorten(None),
        _ if mentions(&body, OVERFLOW) => Remedy::Shorten(limit(&body.replace("\\u003e", ">"))),
        501 | 505 => Remedy::None,
        500.. => Remedy::Retry(retry_after),
        _ => Remedy::None,
    }
}

fn limit(body: &str) -> Option<u64> {
    BEFORE_THE_LIMIT.iter().find_map(|words| {
        let rest = body.split_once(words)?.1.trim_start_matches([' ', '(']).trim_start_matches("only ");
        let digits = rest.chars().take_while(|letter| letter.is_ascii_digit() || *letter == ',');
        digits.filter(char::is_ascii_digit).collect::<String>().parse().ok().filter(|limit| *limit > 0)
    })
}

/// The readable part of an error body, in the shapes that servers give it.
fn message(error: &Value) -> Option<String> {
    match error {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Array(errors) => errors.first().and_then(message),
        Value::Object(fields) => {
            let outer = ["error", "message", "detail"].iter().find_map(|key| message(fields.get(*key)?))?;
            // A router's own message says only that the provider behind it failed.
            Some(match error["metadata"]["raw"].as_str() {
                Some(raw) => format!("{outer}: {raw}"),
                None => outer,
            })
        }
        _ => None,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let span = |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(|| {
        let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn remedy_for(status: u16, message: &str) -> Remedy {
        let body = json!({"error": {"message": message}}).to_string();
        Failure::from_status(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), body.as_bytes()).remedy
    }

    #[test]
    fn overflow_is_recognised_with_its_limit() {
        for (message, limit) in [
            ("This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", Some(8192)),
            ("This endpoint's maximum context length is 131,072 tokens.", Some(131_072)),
            ("Your input exceeds the context window of this model.", None),
            ("prompt is too long: 213462 tokens > 200000 maximum", Some(200_000)),
            ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", Some(200_000)),
            ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", Some(4096)),
            ("request (9100 tokens) exceeds the available context size (8192 tokens), try increasing it", Some(8192)),
            ("the input length exceeds the context length", None),
            (
                "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
                Some(1_048_576),
            ),
            ("This model's maximum prompt length is 131072 but the request contains 140000 tokens.", Some(131_072)),
        ] {
            assert_eq!(remedy_for(400, message), Remedy::Shorten(limit), "{message}");
        }
    }

    #[test]
    fn other_errors_are_not_overflow() {
        assert_eq!(remedy_for(400, "Invalid 'tool_calls[0].function.arguments': string too long"), Remedy::None);
        assert_eq!(remedy_for(400, "max_tokens: 64000 > 8192, which is the maximum allowed"), Remedy::None);
        assert_eq!(remedy_for(429, "Rate limit: reduce the length of the messages"), Remedy::Retry(None));
        assert_eq!(remedy_for(429, "insufficient_quota"), Remedy::None);
        assert_eq!(remedy_for(529, "Overloaded"), Remedy::Retry(None));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let after =
            |value: &str| retry_after(&HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, value.parse().unwrap())]));
        assert_eq!(after("1.5"), Some(Duration::from_millis(1500)));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
        assert!(after(&date).is_some_and(|wait| (50..=100).contains(&wait.as_secs())));
        for nonsense in ["-1", "NaN", "1e400", "soon"] {
            assert_eq!(after(nonsense), None, "{nonsense}");
        }
    }
}
