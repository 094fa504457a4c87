//! The controller's certificate authority, the tokens that pin it, and TLS set-up for both ends.
//!
//! It stores nothing and knows nobody: who may connect is the caller's question.

mod address;
mod addresses;
mod authority;
mod error;
mod key;
mod tls;
mod token;

pub use address::Address;
pub use addresses::Addresses;
pub use authority::{Authority, Pin};
pub use error::PkiError;
pub use key::{Holder, KeyRequest, MachineKey};
pub use rustls::ClientConfig;
pub use tls::{Protocol, client_config, is_controller, peer_config, server_config};
pub use token::Token;
