//! The controller: it runs sessions, and serves the `Controller` gRPC API. See `docs/architecture.md`.

mod agent;
mod api;
mod audit;
mod cluster;
mod controller;
mod cron;
mod database;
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
pub use cluster::ClusterOptions;
pub use controller::Controller;
pub use database::import_history;
pub use error::RequestError;
pub use guard::masker;
pub use join::{JOIN_TOKEN_VARIABLE, JoinError, JoinOptions, join};
pub use posel_backend::keeper;
pub use posel_cluster::{Endpoint as EtcdEndpoint, EtcdSettings};
pub use posel_store::{DatabaseUrl, Imported};
