//! Profiles, config.yaml and .env.

mod credential;
mod decode;
mod dotenv;
mod edit;
mod error;
mod expand;
pub mod file;
mod finish;
mod hermes;
mod load;
mod nearest;
mod profile;
mod schema;
mod show;
mod socket;
#[cfg(test)]
mod tests;
mod variables;
pub mod yaml;

pub use self::{
    credential::{holds_credential, is_credential},
    edit::{Editor, edit, flow},
    error::{ConfigError, LineError},
    file::Watch,
    load::Loaded,
    nearest::{nearest, suggestion},
    profile::{Home, Profile},
    schema::*,
    show::{Setting, Source, VariableSource},
    socket::ShortPath,
    variables::Variables,
};
