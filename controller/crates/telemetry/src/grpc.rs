//! A gRPC call that this process serves.

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use opentelemetry::{KeyValue, trace::SpanKind};
use tonic::{Code, body::Body};

use crate::{Operation, metrics::Timing, operation::Description, propagation};

const STATUS: &str = "rpc.response.status_code";
/// By number.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// Its span lasts until the response's stream ends. The path becomes a label, so it must be a known method's.
pub async fn serve_call<F, E>(request: Request<Body>, serve: impl FnOnce(Request<Body>) -> F) -> F::Output
where
    F: Future<Output = Result<Response<Body>, E>>,
{
    let operation = Operation::begin(Timing::Call, || {
        let method = request.uri().path().trim_start_matches('/').to_owned();
        Description {
            name: method.clone(),
            kind: SpanKind::Server,
            parent: propagation::from_headers(request.headers()),
            labels: vec![
                KeyValue::new("rpc.system.name", "grpc"),
                KeyValue::new("rpc.method", method),
                KeyValue::new(STATUS, CODES[Code::Cancelled as usize]),
            ],
            details: Vec::new(),
        }
    });
    let response = operation.over(serve(request)).await?;
    note_status(&operation, response.headers());
    if !operation.is_on() || response.headers().contains_key("grpc-status") {
        return Ok(response);
    }
    Ok(response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            frame.trailers_ref().inspect(|trailers| note_status(&operation, trailers));
            frame
        }))
    }))
}

fn note_status(operation: &Operation, headers: &HeaderMap) {
    operation.if_on(|running| {
        let Some(code) = headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes())) else { return };
        // The others are the client's doing.
        let failed = matches!(
            code,
            Code::Unknown
                | Code::DeadlineExceeded
                | Code::Unimplemented
                | Code::Internal
                | Code::Unavailable
                | Code::DataLoss
        );
        running.label(KeyValue::new(STATUS, CODES[code as usize]));
        running.fail_if(failed, CODES[code as usize]);
    });
}
