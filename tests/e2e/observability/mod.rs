//! Traces, metrics, logs, and gRPC health and reflection.

mod cluster;
mod collector;
mod grpc;
mod server;
mod settings;
mod traces;
