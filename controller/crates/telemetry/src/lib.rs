//! Traces, metrics and logs. See `docs/observability.md`.
//!
//! Until [`start`] has found something to export, every call here is one look at a static.
//! No function takes a prompt, an argument, an output or an error's message, so none of them can be exported.

mod conventions;
mod export;
mod grpc;
mod logs;
mod mask;
mod metrics;
mod operation;
mod pipeline;
mod propagation;
mod scrape;
mod settings;

pub use self::{
    conventions::{Model, ModelReply, Purpose},
    grpc::serve_call,
    logs::{LogFormat, log_to_stderr, logs_are_json},
    mask::mask_with,
    metrics::{Counter, Gauge, count, observe},
    operation::Operation,
    pipeline::{Process, StartError, finish, start},
    propagation::{TraceParent, in_this_trace, inject, trace_parent},
    settings::HEADER_VARIABLES,
};
