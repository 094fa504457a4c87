//! What it takes to share a database with other controllers, and to move a profile's history into one.

mod cluster_key;
mod import;

use posel_config::Loaded;
use posel_guard::Masker;
use posel_store::{DatabaseUrl, Store};

use self::cluster_key::ClusterKey;
pub use self::import::import_history;
use crate::{RequestError, guard};

/// The secrets of a controller whose database is shared.
pub(crate) struct SharedKeys {
    pub cluster: ClusterKey,
    /// In place of the profile's `posel.key`.
    sealing: String,
    password: Option<String>,
}

pub(crate) async fn connect(url: &DatabaseUrl, loaded: &Loaded) -> Result<(Store, SharedKeys), RequestError> {
    let cluster = ClusterKey::load(loaded)?;
    let store = Store::connect(url).await?;
    let sealing = cluster.open(&store.sealing_key_or(&cluster.close(&fresh_key()?)?).await?)?;
    Ok((store, SharedKeys { cluster, sealing, password: url.password() }))
}

impl SharedKeys {
    pub fn equip(&self, masker: Masker) -> Masker {
        masker.learn(self.password.clone().map(|password| ("DATABASE_PASSWORD".to_owned(), password)));
        let key = self.sealing.clone().into_bytes();
        masker.with_key(move || Some(key.clone()))
    }
}

fn fresh_key() -> Result<String, RequestError> {
    guard::random_key().map_err(|error| RequestError::Unavailable(format!("cannot make a key: {error}")))
}
