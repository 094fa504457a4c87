//! Chromium, driven over the DevTools protocol (CDP). It knows nothing of sessions, secrets or approvals.
//!
//! ```text
//! Launcher ──▶ browser: a process on pipes, or a WebSocket; shared while any context is open
//!                └─ Context: one agent's cookies and tabs ──▶ proxy: checks every address ──▶ the network
//!                     ├─ activity: what the browser's events say of the tabs
//!                     ├─ frames: those of other origins, each read by itself
//!                     └─ page/: the snapshot and its references, out of the page's reach
//! ```

mod actions;
mod activity;
mod cdp;
mod context;
mod error;
mod frames;
mod keys;
mod launcher;
mod observation;
mod process;
mod proxy;
mod remote;

pub use self::{
    actions::{Reference, web_address},
    activity::Dialog,
    context::Context,
    error::Error,
    keys::Key,
    launcher::{Launcher, Source},
    observation::Observation,
    process::find_chromium,
};
