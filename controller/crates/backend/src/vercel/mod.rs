//! Vercel sandboxes: made through its REST API, and reached over a WebSocket on a public port.

mod account;
mod api;
mod failure;
pub mod keeper;
mod lease;
mod port;
mod sandboxes;
mod spec;
mod transport;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::account::stored_secret;
use self::sandboxes::Sandboxes;
use crate::{Backend, ByteStream, ConnectError, Dial, Settings, lifecycle};

pub(crate) struct Vercel(pub Arc<Settings>);

#[async_trait]
impl Backend for Vercel {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        lifecycle::connect(&Sandboxes::new(&self.0, dial)?, dial).await
    }

    async fn release(&self, dial: &Dial) {
        if let Ok(sandboxes) = Sandboxes::new(&self.0, dial) {
            lifecycle::release(&sandboxes, dial).await;
        }
    }

    async fn live(&self, dial: &Dial) -> Result<Vec<String>, ConnectError> {
        lifecycle::live(&Sandboxes::new(&self.0, dial)?).await
    }
}
