//! Keeping in touch with etcd.
//!
//! Every kind of trouble has one remedy, which is to begin a new [`contact`]: find a member that answers, log in,
//! renew the lease or take a new one, list the keys, and put ours right.

mod connect;
mod contact;

use std::{sync::Arc, time::Duration};

use etcd_client::Client;
use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

use self::contact::Contact;
use crate::{ClusterError, EtcdSettings, membership::Shared};

/// How long etcd may take over a request. It takes that long only in an election, or when it is in trouble.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long an etcd that is still starting is waited for.
const START_PATIENCE: Duration = Duration::from_secs(5);
const LEAVE_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Etcd {
    link: Arc<Link>,
    keeper: JoinHandle<()>,
    _thread: Thread,
}

/// A runtime of its own, so that a controller with a long queue of work does not look dead.
struct Thread(Option<Runtime>);

impl Drop for Thread {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

struct Link {
    settings: EtcdSettings,
    prefix: String,
    shared: Arc<Shared>,
    /// The last that worked.
    client: Mutex<Option<Client>>,
    lease: Mutex<Option<i64>>,
}

impl Etcd {
    pub async fn join(settings: EtcdSettings, prefix: String, shared: Arc<Shared>) -> Result<Self, ClusterError> {
        let link = Arc::new(Link { settings, prefix, shared, client: Mutex::default(), lease: Mutex::default() });
        let failed = |error: &dyn std::error::Error| ClusterError::Etcd(error.to_string());
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("etcd").enable_all().build();
        let runtime = runtime.map_err(|error| failed(&error))?;
        let (handle, thread) = (runtime.handle().clone(), Thread(Some(runtime)));
        let contact = handle.spawn(first_contact(link.clone())).await.map_err(|error| failed(&error))??;
        Ok(Self { keeper: handle.spawn(keep_in_touch(link.clone(), contact)), link, _thread: thread })
    }

    /// Whether etcd says that there is no such key.
    pub async fn lacks(&self, key: &str) -> bool {
        let Some(mut client) = self.link.client.lock().clone() else { return false };
        let found = within(PATIENCE, client.get(self.link.key(key), None)).await;
        found.is_ok_and(|found| found.kvs().is_empty())
    }

    pub async fn leave(&self) {
        self.keeper.abort();
        let held = self.link.client.lock().take().zip(*self.link.lease.lock());
        if let Some((mut client, lease)) = held {
            // If this fails, the lease runs out.
            drop(within(LEAVE_PATIENCE, client.lease_revoke(lease)).await);
        }
    }
}

impl Link {
    fn key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}

async fn first_contact(link: Arc<Link>) -> Result<Contact, ClusterError> {
    let began = std::time::Instant::now();
    loop {
        match Contact::begin(link.clone()).await {
            Err(_) if began.elapsed() < START_PATIENCE => tokio::time::sleep(RETRY_PAUSE).await,
            contact => return contact,
        }
    }
}

async fn keep_in_touch(link: Arc<Link>, mut contact: Contact) {
    loop {
        let Err(error) = contact.keep().await;
        tracing::warn!(%error, "lost touch with etcd");
        let mut reported = error.to_string();
        contact = loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            match Contact::begin(link.clone()).await {
                Ok(contact) => break contact,
                Err(error) if error.to_string() == reported => {}
                Err(error) => {
                    tracing::warn!(%error, "still out of touch with etcd");
                    reported = error.to_string();
                }
            }
        };
        tracing::info!("in touch with etcd again");
    }
}

async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, etcd_client::Error>>,
) -> Result<T, ClusterError> {
    let silent = |_| ClusterError::Etcd(format!("no answer in {} s", limit.as_secs()));
    Ok(tokio::time::timeout(limit, request).await.map_err(silent)??)
}

impl From<etcd_client::Error> for ClusterError {
    fn from(error: etcd_client::Error) -> Self {
        let outermost: &dyn std::error::Error = match &error {
            etcd_client::Error::GRpcStatus(status) if std::error::Error::source(status).is_none() => {
                return Self::Etcd(status.message().to_owned());
            }
            etcd_client::Error::GRpcStatus(status) => status,
            etcd_client::Error::TransportError(error) => error,
            error => error,
        };
        let causes = std::iter::successors(Some(outermost), |error| error.source());
        Self::Etcd(causes.last().unwrap_or(outermost).to_string())
    }
}
