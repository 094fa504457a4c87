//! Streaming clients for model providers.
//!
//! A [`Model`] is an ordered list of endpoints. Asking it to complete a [`Conversation`] encodes the
//! request in the endpoint's wire API (`wire`), streams the answer (`exchange`), and retries or moves
//! on to the next endpoint according to what went wrong (`failure`).

mod conversation;
mod endpoint;
mod exchange;
mod failure;
mod families;
mod message;
mod model;
mod providers;
mod setup;
mod wire;

pub use conversation::Conversation;
pub use message::{Finish, Image, Message, Reasoning, Reply, ToolCall, ToolSpec, Usage};
pub use model::{Model, ModelError, Progress};
pub use providers::{PROVIDER_KEY_VARIABLES, PROVIDERS, Provider};
pub use setup::SetupError;
