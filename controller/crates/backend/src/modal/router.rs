//! The command router: the service, on a sandbox's host, that runs programs in it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, sleep};
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use super::account::Account;
use super::messages::{CommandRouterAccess, SandboxCreateV2Response, SandboxGetTaskIdResponse, SandboxRequest};
use super::rpc::{self, Retry, failed, header};
use super::{ending, settled};
use crate::ConnectError;

/// How long Modal may take to find room for a sandbox.
const PLACEMENT_TIMEOUT: Duration = Duration::from_secs(300);
const PLACEMENT_PAUSE: Duration = Duration::from_millis(500);

/// As much as is known of a sandbox. A listing tells only its id.
pub(super) type Address = SandboxCreateV2Response;

pub(super) struct Router {
    account: Arc<Account>,
    address: Address,
    channel: Channel,
    jwt: Mutex<String>,
}

impl Router {
    /// Waits until the sandbox has a host.
    pub async fn of(account: Arc<Account>, mut address: Address) -> Result<Self, ConnectError> {
        if address.task_id.is_empty() {
            address.task_id = task_id(&account, &address).await?;
        }
        let CommandRouterAccess { jwt, url } = match address.command_router_access.take() {
            Some(access) => access,
            None => access(&account, &address).await.map_err(failed("reach the sandbox"))?,
        };
        let is_plain = |url: &String| !url.starts_with("https://");
        if is_plain(&url) && !account.credentials.servers.iter().all(is_plain) {
            return Err(ConnectError::Refused("Modal offers only an unencrypted way into the sandbox".into()));
        }
        Ok(Self { channel: rpc::channel(&url)?, account, address, jwt: Mutex::new(jwt) })
    }

    pub fn task_id(&self) -> String {
        self.address.task_id.clone()
    }

    /// Every call of this service is safe to repeat: it carries an id or an offset.
    pub async fn call(&self, method: &str, request: impl Message + Clone + 'static) -> Result<(), Status> {
        let mut retry = Retry::new();
        while let Err(status) = rpc::answer::<()>(self.open(method, request.clone())).await {
            retry.after(status).await?;
        }
        Ok(())
    }

    /// One attempt, or two if the access has expired.
    pub async fn open<Q, A>(&self, method: &str, request: Q) -> Result<Streaming<A>, Status>
    where
        Q: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        let path = format!("/modal.task_command_router.TaskCommandRouter/{method}");
        match rpc::open(self.channel.clone(), path.clone(), self.headers()?, request.clone()).await {
            Err(status) if status.code() == Code::Unauthenticated => {
                let renewed = access(&self.account, &self.address).await?;
                *self.jwt.lock() = renewed.jwt;
                rpc::open(self.channel.clone(), path, self.headers()?, request).await
            }
            opened => opened,
        }
    }

    fn headers(&self) -> Result<MetadataMap, Status> {
        let mut headers = MetadataMap::new();
        headers.insert("authorization", header("authorization", &format!("Bearer {}", self.jwt.lock()))?);
        Ok(headers)
    }
}

/// A call that only names a sandbox.
pub(super) async fn ask<A>(account: &Account, method: &str, address: &Address) -> Result<A, Status>
where
    A: Message + Default + 'static,
{
    let request = SandboxRequest { sandbox_id: address.sandbox_id.clone() };
    account.sandbox_call(method, request, &address.sandbox_token).await
}

async fn access(account: &Account, address: &Address) -> Result<CommandRouterAccess, Status> {
    ask(account, "SandboxGetCommandRouterAccess", address).await
}

async fn task_id(account: &Account, address: &Address) -> Result<String, ConnectError> {
    let began = Instant::now();
    while began.elapsed() < PLACEMENT_TIMEOUT {
        let SandboxGetTaskIdResponse { task_id, task_result } =
            ask(account, "SandboxGetTaskIdV2", address).await.map_err(failed("reach the sandbox"))?;
        if let Some(result) = settled(task_result) {
            return Err(ConnectError::Refused(ending(&result)));
        }
        if !task_id.is_empty() {
            return Ok(task_id);
        }
        sleep(PLACEMENT_PAUSE).await;
    }
    Err(ConnectError::Refused(format!("Modal found no room for the sandbox in {} s", PLACEMENT_TIMEOUT.as_secs())))
}
