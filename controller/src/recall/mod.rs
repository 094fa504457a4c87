//! What outlasts a session: each user's notes, and the search of what was said.

mod index;
pub mod memory;
mod message;
mod query;
mod search;
mod words;

pub use self::{
    index::after_session,
    message::{Message, Role},
    search::{Found, Search},
};
