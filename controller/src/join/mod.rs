//! Joined workers: machines that dial in, because nothing can dial them.
//!
//! `roster` is the controller's side, and `machine` is what `posel worker join` runs. The stream between them,
//! once TLS has said who is who, belongs to [`posel_backend::joined`].

mod grant;
mod machine;
mod membership;
mod roster;

pub use machine::{JOIN_TOKEN_VARIABLE, JoinError, JoinOptions, join};
pub(crate) use roster::Roster;
