//! What the door asks before a call runs: may it, and with which secrets.

mod approval;
mod secrets;
mod sudo;

pub use self::{
    approval::admit,
    secrets::{masker, secrets_for, withheld_variables, without_secrets},
    sudo::{prompt_window, sudo_password},
};

/// What a session's operator has granted. It is kept in memory only.
#[derive(Default)]
pub struct SessionGuard {
    sudo_password: tokio::sync::Mutex<Option<String>>,
}
