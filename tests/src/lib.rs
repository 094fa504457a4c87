//! The harness of the end-to-end tests and benchmarks. It drives the real binaries, and fakes only the model.
//!
//! A test makes a [`Rig`], scripts its model with [`Step`]s, runs `posel`, and asserts on the [`Output`], on
//! the files, and on the [`Request`]s that the model got.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod binary;
pub mod cloud;
mod cluster;
mod conformance;
pub mod docker;
mod joined;
mod leaks;
mod mcp;
mod model;
mod output;
pub mod process;
mod python;
mod relay;
mod rig;
mod running;
mod ssh;
mod terminal;
mod wait;
mod web_server;

pub use binary::repository;
pub use cluster::{Cluster, ClusterBuilder, Daemon, Etcd, EtcdMember, Node, Postgres};
pub use joined::Hub;
pub use mcp::McpMock;
pub use model::{Api, Request, ScriptedModel, Step};
pub use output::{Output, assert_contains, json_lines};
pub use process::Signal;
pub use python::python_tool;
pub use relay::Relay;
pub use rig::Rig;
pub use running::{Launch, Running};
pub use serde_json::{Value, json};
pub use ssh::{SshLab, Sshd, SshdBuilder};
pub use terminal::Terminal;
pub use wait::{DEADLINE, eventually, eventually_some, skip};
pub use web_server::{Visit, WebServer};
