//! One HTTP request to one endpoint, and the reading of its reply.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use posel_http::root_cause;
use reqwest::Response;
use reqwest::header::LOCATION;
use serde_json::{Deserializer, Value};
use sse_stream::SseStream;
use tokio::time::timeout;

use crate::endpoint::Endpoint;
use crate::failure::Failure;
use crate::message::Reply;
use crate::model::OnProgress;
use crate::wire::{Draft, Stage, Wire};

/// The most that a reply may hold, and the largest single event.
const REPLY_LIMIT: usize = 64 << 20;
const CALL_LIMIT: usize = 4096;
const ERROR_BODY_LIMIT: usize = 64 << 10;
/// How long to wait for the rest once what matters has arrived.
const LINGER: Duration = Duration::from_secs(2);

/// The chunks of a response.
type Body = BoxStream<'static, Result<Bytes, Broken>>;

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error("stalled: it sent nothing for {0:?}")]
    Stalled(Duration),
    #[error("broke off its reply: {}", root_cause(.0))]
    Cut(reqwest::Error),
    #[error("sent a reply beyond the limits of {} MiB and {CALL_LIMIT} calls", REPLY_LIMIT >> 20)]
    TooLarge,
}

impl From<&Broken> for Failure {
    fn from(broken: &Broken) -> Self {
        match broken {
            Broken::TooLarge => Self::lasting(broken.to_string()),
            _ => Self::passing(broken.to_string()),
        }
    }
}

pub(crate) async fn exchange(endpoint: &Endpoint, request: Vec<u8>, on: OnProgress<'_>) -> Result<Reply, Failure> {
    let mut reader = Reader { wire: endpoint.dialect.api.wire(), draft: Draft::default(), held: 0, on };
    let work = async { reader.read(body(send(endpoint, request).await?, endpoint.stall_timeout)).await };
    let too_slow = |_| Failure::passing(format!("did not finish its reply in {:?}", endpoint.request_timeout));
    timeout(endpoint.request_timeout, work).await.map_err(too_slow)??;
    Ok(reader.draft.into_reply(&endpoint.dialect.model, &endpoint.dialect.issuer))
}

async fn send(endpoint: &Endpoint, request: Vec<u8>) -> Result<Response, Failure> {
    let client =
        endpoint.client().map_err(|error| Failure::lasting(format!("cannot be used: {}", root_cause(&error))))?;
    let sent = client.post(endpoint.url.clone()).headers(endpoint.headers.clone()).body(request).send();
    let response = match timeout(endpoint.stall_timeout, sent).await {
        Err(_) => return Err((&Broken::Stalled(endpoint.stall_timeout)).into()),
        Ok(Err(error)) => {
            let cause = root_cause(&error);
            return Err(match error.is_connect() {
                true if cause.contains("certificate") => {
                    Failure::lasting(format!("is not trusted (name its CA in SSL_CERT_FILE): {cause}"))
                }
                true => Failure::passing(format!("is unreachable: {cause}")),
                false => Failure::passing(format!("gave no valid answer: {cause}")),
            });
        }
        Ok(Ok(response)) => response,
    };
    let (status, headers) = (response.status(), response.headers());
    if status.is_success() {
        return Ok(response);
    }
    if let Some(location) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
        return Err(Failure::lasting("redirects; set base_url to its new address").quoting(location.as_bytes()));
    }
    let (headers, mut text) = (headers.clone(), Vec::new());
    // The status is the news: a body that is cut off or endless is quoted as far as it got.
    let _ = timeout(LINGER, collect(&mut body(response, LINGER), &mut text, ERROR_BODY_LIMIT)).await;
    Err(Failure::from_status(status, &headers, &text))
}

fn body(response: Response, patience: Duration) -> Body {
    let chunks = stream::try_unfold(response, move |mut response| async move {
        let chunk = timeout(patience, response.chunk()).await.map_err(|_| Broken::Stalled(patience))?;
        Ok(chunk.map_err(Broken::Cut)?.map(|chunk| (chunk, response)))
    });
    chunks.fuse().boxed()
}

async fn collect(body: &mut Body, into: &mut Vec<u8>, limit: usize) -> Result<(), Broken> {
    while let Some(chunk) = body.try_next().await? {
        into.extend_from_slice(&chunk);
        if into.len() > limit {
            return Err(Broken::TooLarge);
        }
    }
    Ok(())
}

struct Reader<'a> {
    wire: &'static dyn Wire,
    draft: Draft,
    held: usize,
    on: OnProgress<'a>,
}

impl Reader<'_> {
    async fn read(&mut self, mut body: Body) -> Result<(), Failure> {
        // Content types cannot be relied on, and some servers ignore `stream`: the first byte tells.
        let first = loop {
            match body.try_next().await.map_err(|broken| Failure::from(&broken))? {
                Some(chunk) if chunk.trim_ascii().is_empty() => {}
                Some(chunk) => break chunk,
                None => return Err(Failure::passing("sent an empty reply")),
            }
        };
        if first.trim_ascii_start().starts_with(b"{") {
            let mut whole = first.to_vec();
            collect(&mut body, &mut whole, REPLY_LIMIT).await.map_err(|broken| Failure::from(&broken))?;
            self.take(&whole)?;
            return match self.draft.stage {
                Stage::Streaming => Err(Failure::passing("sent JSON that is not a model's reply").quoting(&whole)),
                _ => Ok(()),
            };
        }
        let outcome = self.read_events(first, &mut body).await;
        if outcome.is_ok() {
            // Only a connection whose response was read to the end is used again.
            tokio::spawn(timeout(LINGER, body.count()));
        }
        outcome
    }

    async fn read_events(&mut self, first: Bytes, rest: &mut Body) -> Result<(), Failure> {
        // The parser buffers an event without limit, and does not say what it could not parse.
        let (unparsed, latest) = (Mutex::new(0), Mutex::new(Bytes::new()));
        let chunks = stream::iter([Ok(first)]).chain(rest).map(|chunk| {
            let chunk = chunk?;
            *latest.lock() = chunk.clone();
            *unparsed.lock() += chunk.len();
            if *unparsed.lock() > REPLY_LIMIT { Err(Broken::TooLarge) } else { Ok(chunk) }
        });
        // The last event may lack its blank line.
        let mut events = SseStream::from_bytes_stream(chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))])));
        loop {
            let event = match self.draft.stage {
                Stage::Streaming => events.next().await,
                // Nothing that goes wrong now takes the reply away.
                Stage::Finished => match timeout(LINGER, events.next()).await {
                    Ok(Some(Ok(event))) => Some(Ok(event)),
                    _ => return Ok(()),
                },
                Stage::Closed => return Ok(()),
            };
            match event {
                Some(Ok(event)) => self.take(event.data.unwrap_or_default().as_bytes())?,
                Some(Err(error)) => {
                    return Err(match error.source().and_then(|cause| cause.downcast_ref::<Broken>()) {
                        Some(broken) => broken.into(),
                        None => Failure::passing("sent a malformed event stream").quoting(&latest.lock()),
                    });
                }
                None => return Err(Failure::passing("closed the stream before its reply was complete")),
            }
            *unparsed.lock() = 0;
        }
    }

    /// Takes JSON values: several, where a server left out the blank lines between its events.
    fn take(&mut self, data: &[u8]) -> Result<(), Failure> {
        let before_done = data.trim_ascii_end().strip_suffix(b"[DONE]");
        for event in Deserializer::from_slice(before_done.unwrap_or(data)).into_iter::<Value>() {
            let event =
                event.map_err(|error| Failure::passing(format!("sent invalid JSON ({error})")).quoting(data))?;
            if let Some(failure) = Failure::from_event(&event) {
                return Err(failure);
            }
            // Strings at the top of a chunk, such as its id, repeat every time and are not kept.
            let kept =
                event.as_object().into_iter().flatten().filter(|(key, value)| !value.is_string() || *key == "delta");
            self.held += kept.map(|(_, value)| weight(value)).sum::<usize>();
            if self.held > REPLY_LIMIT || self.draft.call_count() > CALL_LIMIT {
                return Err((&Broken::TooLarge).into());
            }
            self.wire.decode(event, &mut self.draft, self.on);
        }
        if before_done.is_some() {
            self.draft.stage = Stage::Closed;
        }
        Ok(())
    }
}

/// Roughly the memory that keeping a value takes.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => 1 + items.iter().map(weight).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(weight).sum::<usize>(),
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::wire::Api;

    fn text_of(chunks: Vec<Bytes>) -> Option<String> {
        let mut reader = Reader { wire: Api::Chat.wire(), draft: Draft::default(), held: 0, on: &mut |_| {} };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(reader.read(stream::iter(chunks).map(Ok).boxed())).ok()?;
        Some(reader.draft.into_reply("m", "here").text)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

        #[test]
        fn a_stream_is_read_the_same_wherever_it_is_cut(
            pieces in vec("a[ž🙂\n\r :{]{0,4}a", 1..5),
            newline in "\n|\r\n|\r",
            start in "\u{feff}?(: alive\n\n)?",
            field in "(id: 1\n)?data: ?",
            cuts in vec(any::<Index>(), 0..40),
        ) {
            let deltas = pieces.iter().map(|piece| json!({"choices": [{"delta": {"content": piece}}]}));
            let events = deltas.chain([json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})]);
            let events: String = events.map(|event| format!("{field}{event}\n\n")).collect();
            let whole = Bytes::from(format!("{start}{events}data: [DONE]").replace('\n', &newline));
            let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(whole.len())).chain([0, whole.len()]).collect();
            cuts.sort_unstable();
            let chunks = cuts.windows(2).map(|ends| whole.slice(ends[0]..ends[1])).collect();
            prop_assert_eq!(text_of(chunks), Some(pieces.concat()));
        }
    }
}
