//! What the door asks before a call runs: may it, and with which secrets.

mod approval;
mod consent;
mod limits;
mod rules;
mod secrets;
mod siblings;
mod subject;
mod sudo;

pub use self::{
    approval::{Admission, admit, is_reviewed},
    limits::Confinement,
    secrets::{briefing, masker, random_key, secret_for_site, secrets_for, withheld_variables, without_secrets},
    siblings::Siblings,
    sudo::{prompt_window, sudo_password},
};

/// What the guard knows of a session and must never store.
#[derive(Clone, Default)]
pub struct SessionGuard {
    passwords: std::sync::Arc<tokio::sync::Mutex<sudo::Passwords>>,
    /// The root's is held from counting a tree's changed targets until the first is recorded.
    counting: std::sync::Arc<parking_lot::Mutex<()>>,
}
