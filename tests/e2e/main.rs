//! End-to-end tests: one binary, with a module per topic.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]
mod agent_loop;
mod approvals;
mod bad_storage;
mod cli;
mod compaction;
mod config;
mod copy;
mod docker;
mod docker_settings;
mod durability;
mod exec;
mod fan_out;
mod files;
mod files_in_hard_places;
mod inventory;
mod jobs;
mod joined;
mod local;
mod mcp;
mod mixed_fleet;
mod model_failures;
mod process;
mod providers;
mod real_model;
mod reboot;
mod rollout;
mod secrets;
mod sessions;
mod ssh;
mod sudo;
mod teams;
mod terminal;
mod tool_search;
mod toolsets;
