//! Joined workers: machines that dial in, because nothing can dial them.
//!
//! `roster` is the controller's side, and `machine` is what `posel worker join` runs. The stream between them,
//! once TLS has said who is who, belongs to [`posel_backend::joined`]. In a cluster, `tunnel` and `peer` let
//! every controller use it.

mod grant;
mod machine;
mod membership;
mod peer;
mod roster;
mod rounds;
mod tunnel;

pub use machine::{JOIN_TOKEN_VARIABLE, JoinError, JoinOptions, join};
pub(crate) use peer::{PeerService, peer_service};
pub(crate) use roster::Roster;
pub(crate) use rounds::share_machines;
