//! Profiles, config.yaml and .env.

mod dotenv;
mod error;
pub mod file;
mod load;
mod nearest;
mod profile;
mod schema;
mod variables;

pub use self::{
    error::{ConfigError, LineError},
    file::Watch,
    load::Loaded,
    nearest::{nearest, suggestion},
    profile::{Home, Profile},
    schema::*,
    variables::Variables,
};
