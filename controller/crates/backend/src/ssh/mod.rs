//! Reaches a worker on whatever `ssh HOST` reaches.
//!
//! `resolve` asks `ssh -G` what a name means; `client` connects: a `handshake` checks the server with
//! `host_keys`, and then comes the `login`; and `session` gives the bootstrap a shell on the connection.

mod algorithms;
mod client;
mod credentials;
mod handshake;
mod host;
mod host_keys;
mod key_files;
mod known_hosts;
mod login;
mod options;
mod passwords;
mod public_keys;
mod questions;
mod resolve;
mod session;
mod slots;
mod transport;

use std::sync::Arc;

use async_trait::async_trait;

use self::client::Client;
use self::resolve::{Destination, Resolver};
use self::session::Connection;
use crate::launch::Launch;
use crate::{Backend, ByteStream, ConnectError, Dial, Settings, bootstrap};

pub(crate) struct Ssh {
    settings: Arc<Settings>,
    resolver: Resolver,
    client: Client,
}

impl Ssh {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, resolver: Resolver::default(), client: Client::default() }
    }

    async fn log_in(&self, dial: &Dial) -> Result<Arc<Connection>, ConnectError> {
        let resolving = self.client.expect_questions();
        let host = self.resolver.resolve(Destination::of(dial)).await?;
        drop(resolving);
        self.client.connect(&host, &dial.operator).await
    }
}

#[async_trait]
impl Backend for Ssh {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        bootstrap::connect(&self.log_in(dial).await?, &Launch::new(&self.settings, dial), &*dial.operator).await
    }

    /// The answers are kept. The connection is not: it could be dead by the time that it is wanted.
    async fn ask_ahead(&self, dial: &Dial) -> Result<(), ConnectError> {
        self.log_in(dial).await.map(drop)
    }
}
