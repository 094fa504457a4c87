//! Several controllers on one database. See `docs/cluster.md`.
//!
//! A session belongs to the member that its row names, for as long as that member's lease lasts. Then [`takeover`]
//! resumes it elsewhere. A wrong guess at who is dead costs a needless move and no more, because taking a session
//! raises its epoch.

mod advertise;
mod handover;
mod standing;
mod takeover;

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use posel_cluster::{EtcdSettings, Member, Membership};
use posel_pki::{Address, Authority};
use posel_proto::WINDOW_BYTES;
use tokio::sync::RwLock;
use tokio_rustls::rustls::ClientConfig;
use tonic::transport::{Channel, Endpoint};

pub use self::{advertise::default_address, handover::hand_over, takeover::take_over_orphans};
use crate::{Controller, ServeError};

pub const ETCD_PASSWORD_VARIABLE: &str = "POSEL_ETCD_PASSWORD";
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ClusterOptions {
    pub etcd: EtcdSettings,
    /// Its password is a secret of the profile.
    pub etcd_user: Option<String>,
    /// Where the other controllers reach this one.
    pub advertise: Option<Address>,
}

pub struct Cluster {
    membership: Membership,
    tls: Arc<ClientConfig>,
    /// By member.
    channels: Mutex<HashMap<String, Channel>>,
    /// Read-locked by each takeover, from before it takes its session until that runs.
    taking: RwLock<()>,
}

impl Deref for Cluster {
    type Target = Membership;

    fn deref(&self) -> &Membership {
        &self.membership
    }
}

impl Cluster {
    /// A connection on which both ends have shown that they are controllers of this cluster.
    pub fn channel(&self, member: &Member) -> Channel {
        let mut channels = self.channels.lock();
        channels.retain(|id, _| self.member(id).is_some());
        channels.entry(member.id.clone()).or_insert_with(|| self.open_channel(member)).clone()
    }

    /// Waits until the sessions that this controller has taken are running.
    pub async fn takeovers_done(&self) {
        drop(self.taking.write().await);
    }

    fn open_channel(&self, member: &Member) -> Channel {
        let (address, tls) = (member.address.clone(), self.tls.clone());
        let connector = tower::service_fn(move |_| {
            let (address, tls) = (address.parse::<Address>(), tls.clone());
            async move { address.map_err(std::io::Error::other)?.connect(tls).await.map(TokioIo::new) }
        });
        Endpoint::from_static("http://posel")
            // Many clients share it, and those that do not read must not hold up the rest.
            .initial_connection_window_size(i32::MAX.cast_unsigned())
            .initial_stream_window_size(WINDOW_BYTES / 4)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .connect_with_connector_lazy(connector)
    }
}

impl Controller {
    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        self.cluster.get()
    }

    pub(crate) fn is_clustered(&self) -> bool {
        self.cluster().is_some()
    }

    /// A user of etcd, with the password from the environment or `.env`.
    pub(crate) fn etcd_login(&self, user: String) -> Result<(String, String), ServeError> {
        let password = self.snapshot().ok().and_then(|snapshot| snapshot.loaded.variables.get(ETCD_PASSWORD_VARIABLE));
        Ok((user, password.ok_or(ServeError::NoEtcdPassword)?))
    }

    pub(crate) async fn join_cluster(
        &self,
        etcd: EtcdSettings,
        address: String,
        authority: &Authority,
    ) -> Result<(), ServeError> {
        let tls = Arc::new(posel_pki::peer_config(authority).map_err(|error| ServeError::Authority(error.into()))?);
        let me = Member::new(&self.machine, address);
        let membership = Membership::join(etcd, self.store.id(), me.clone()).await?;
        tracing::info!(id = %me.id, address = %me.address, peers = membership.peers().len(), "joined the cluster");
        self.cluster.get_or_init(|| Cluster { membership, tls, channels: Mutex::default(), taking: RwLock::default() });
        Ok(())
    }
}
