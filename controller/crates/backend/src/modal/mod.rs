//! Modal's sandboxes, through its gRPC API. The stream to a worker is the stdin and stdout of a program in one.

mod account;
mod credentials;
mod exec;
mod image;
mod messages;
mod router;
mod rpc;
mod sandboxes;
mod spec;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use self::account::Account;
use self::credentials::Credentials;
pub use self::credentials::stored_secrets;
use self::exec::Inputs;
use self::messages::{
    GENERIC_STATUS_SUCCESS, GENERIC_STATUS_TERMINATED, GENERIC_STATUS_TIMEOUT, GENERIC_STATUS_UNSPECIFIED,
    GenericResult,
};
use self::sandboxes::Sandboxes;
use crate::bootstrap::printable;
use crate::{Backend, ByteStream, ConnectError, Dial, Settings, lifecycle};

pub(crate) struct Modal {
    settings: Arc<Settings>,
    /// The one used last, whose connection and token the next dial can share.
    account: Mutex<Option<Arc<Account>>>,
    /// Sandbox ids by name. Modal lists only running sandboxes, and tells why one ended only by its id.
    last_seen: Mutex<HashMap<String, String>>,
    inputs: Inputs,
}

#[async_trait]
impl Backend for Modal {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        lifecycle::connect(&Sandboxes::new(self, dial)?, dial).await
    }

    async fn release(&self, dial: &Dial) {
        if let Ok(sandboxes) = Sandboxes::new(self, dial) {
            lifecycle::release(&sandboxes, dial).await;
        }
    }

    async fn live(&self, dial: &Dial) -> Result<Vec<String>, ConnectError> {
        lifecycle::live(&Sandboxes::new(self, dial)?).await
    }
}

impl Modal {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, account: Mutex::default(), last_seen: Mutex::default(), inputs: Inputs::default() }
    }

    /// Ends every stream in good order.
    pub async fn hang_up(&self) {
        self.inputs.close().await;
    }

    fn account(&self, dial: &Dial) -> Result<Arc<Account>, ConnectError> {
        let (credentials, client) = (Credentials::find(&self.settings.variables()?)?, &dial.settings.modal_client);
        let mut last = self.account.lock();
        match &*last {
            Some(account) if account.credentials == credentials && account.client == *client => Ok(account.clone()),
            _ => Ok(last.insert(Arc::new(Account::new(credentials, client.clone())?)).clone()),
        }
    }
}

/// The result, unless it only says that there is none yet.
fn settled(result: Option<GenericResult>) -> Option<GenericResult> {
    result.filter(|result| result.status != GENERIC_STATUS_UNSPECIFIED)
}

fn ending(result: &GenericResult) -> String {
    let cause = match result.status {
        GENERIC_STATUS_SUCCESS => "it was idle for lifetime_seconds".to_owned(),
        GENERIC_STATUS_TERMINATED => "it was terminated".to_owned(),
        GENERIC_STATUS_TIMEOUT => "it reached max_lifetime_seconds".to_owned(),
        _ if result.exception.is_empty() => format!("its main process exited with {}", result.exitcode),
        _ => printable(&result.exception),
    };
    format!("its Modal sandbox has ended ({cause})")
}
