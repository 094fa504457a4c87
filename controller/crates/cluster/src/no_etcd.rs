//! In place of `etcd`, in a build without that feature.

use std::sync::Arc;

use crate::{ClusterError, EtcdSettings, membership::Shared};

pub(crate) enum Etcd {}

impl Etcd {
    pub async fn join(_: EtcdSettings, _prefix: String, _: Arc<Shared>) -> Result<Self, ClusterError> {
        Err(ClusterError::NotBuilt)
    }

    pub async fn lacks(&self, _key: &str) -> bool {
        match *self {}
    }

    pub async fn leave(&self) {
        match *self {}
    }
}
