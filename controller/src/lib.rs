//! The controller: it runs sessions, and serves the `Controller` gRPC API. See `docs/architecture.md`.

mod agent;
mod api;
mod audit;
mod controller;
mod cron;
mod door;
mod error;
mod files;
mod fleet;
mod guard;
mod jobs;
mod join;
mod journal;
mod recall;
mod session;
mod snapshot;
mod tools;

pub use api::{Embedded, ServeError, ServeOptions};
pub use controller::Controller;
pub use error::RequestError;
pub use guard::masker;
pub use join::{JOIN_TOKEN_VARIABLE, JoinError, JoinOptions, join};
