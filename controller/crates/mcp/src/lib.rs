//! The MCP client: a profile's servers, their catalogues of tools, and calls that are never repeated.

mod catalogue;
mod connection;
mod error;
mod http;
mod names;
mod oauth;
mod process;
mod reply;
mod schema;
mod server;
mod servers;
mod tool;
mod verify;

pub use self::{
    catalogue::Catalogue,
    connection::Identity,
    error::{CallError, ConnectError},
    names::may_own,
    oauth::{Login, LoginError, forget_tokens, stored_tokens, tokens_directory},
    reply::Reply,
    schema::InvalidArguments,
    server::{Server, Wait},
    servers::Servers,
    tool::{Effect, Tool},
};
