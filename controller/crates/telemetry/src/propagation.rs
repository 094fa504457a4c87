//! Carrying a trace across tasks, processes and takeovers, as W3C Trace Context.

use std::{collections::HashMap, sync::OnceLock};

use futures::future::Either;
use http::{HeaderMap, HeaderValue};
use opentelemetry::{Context, context::FutureExt, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::{pipeline::PIPELINE, settings::variable};

const FIELDS: [&str; 2] = ["traceparent", "tracestate"];

/// The span of the command that this process runs, or else its caller's.
pub(crate) static COMMAND: OnceLock<Context> = OnceLock::new();

/// A span to continue from, in a form that can be stored.
pub type TraceParent = HashMap<String, String>;

/// The span that is under way, if traces are on.
pub fn trace_parent() -> Option<TraceParent> {
    current().map(|context| encode(&context))
}

/// Makes a request part of the trace that is under way.
pub fn inject(headers: &mut HeaderMap) {
    let Some(parent) = trace_parent() else { return };
    for field in FIELDS {
        if let Some(value) = parent.get(field).and_then(|value| HeaderValue::try_from(value).ok()) {
            headers.insert(field, value);
        }
    }
}

/// For a future that is spawned.
pub fn in_this_trace<F: Future>(future: F) -> impl Future<Output = F::Output> {
    within(current(), future)
}

pub(crate) fn within<F: Future>(context: Option<Context>, future: F) -> impl Future<Output = F::Output> {
    match context {
        Some(context) => Either::Left(future.with_context(context)),
        None => Either::Right(future),
    }
}

pub(crate) fn current() -> Option<Context> {
    PIPELINE.get().map(|_| Context::current()).filter(is_traced).or_else(|| COMMAND.get().cloned())
}

pub(crate) fn from_environment() -> Option<Context> {
    read(|field| variable(&field.to_uppercase()))
}

pub(crate) fn from_headers(headers: &HeaderMap) -> Option<Context> {
    read(|field| Some(headers.get(field)?.to_str().ok()?.to_owned()))
}

pub(crate) fn decode(parent: &TraceParent) -> Option<Context> {
    Some(TraceContextPropagator::new().extract_with_context(&Context::new(), parent)).filter(is_traced)
}

fn encode(context: &Context) -> TraceParent {
    let mut parent = TraceParent::new();
    TraceContextPropagator::new().inject_context(context, &mut parent);
    parent.retain(|_, value| !value.is_empty());
    parent
}

fn read(get: impl Fn(&str) -> Option<String>) -> Option<Context> {
    decode(&FIELDS.into_iter().filter_map(|field| Some((field.to_owned(), get(field)?))).collect())
}

fn is_traced(context: &Context) -> bool {
    context.span().span_context().is_valid()
}
