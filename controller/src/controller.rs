use std::{borrow::Borrow, collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use posel_backend::{Links, Settings};
use posel_config::{Config, Profile};
use posel_inventory::Inventory;
use posel_mcp::Servers;
use posel_store::{DatabaseUrl, Store};
use tokio_util::task::TaskTracker;

use crate::{
    RequestError,
    database::{self, SharedKeys},
    join::Roster,
    journal::JournalError,
    session::{Chats, Session},
    snapshot::Snapshot,
    tools::{browser::Browsers, search::Rankings},
};

/// How long closing waits for acknowledgements to be sent and ad-hoc machines to be released.
const CLOSE_DEADLINE: Duration = Duration::from_secs(10);

/// One profile's controller. Any number of them can be open on a profile at once.
// `Shared` and the sessions refer to each other. The compiler cannot remember that such a cycle is `Send`, and
// proving it again for every future took minutes; behind `dyn` it is proved once.
#[derive(Clone)]
pub struct Controller(Arc<dyn Borrow<Shared> + Send + Sync>);

pub struct Shared {
    pub(crate) profile: Profile,
    pub(crate) store: Store,
    /// Only if other controllers share the store.
    pub(crate) shared_keys: Option<SharedKeys>,
    pub(crate) links: Links,
    /// Work that should finish before the process exits.
    pub(crate) tasks: TaskTracker,
    /// The sessions that this process is running.
    pub(crate) live: Mutex<HashMap<String, Arc<Session>>>,
    pub(crate) chats: Chats,
    pub(crate) browsers: Browsers,
    pub(crate) machine: String,
    pub(crate) rankings: Rankings,
    /// Set once it has joined one.
    pub(crate) cluster: std::sync::OnceLock<crate::cluster::Cluster>,
    snapshot: Mutex<Arc<Snapshot>>,
}

impl Deref for Controller {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        (*self.0).borrow()
    }
}

impl Controller {
    pub async fn open(profile: Profile) -> Result<Self, RequestError> {
        let snapshot = Snapshot::load(&profile, &Servers::default(), None)?;
        let store = Store::open(&profile.database_path()).await?;
        Ok(Self::assemble(profile, snapshot, store, None))
    }

    /// With a cluster's database in place of the profile's own.
    pub async fn open_shared(profile: Profile, url: &DatabaseUrl) -> Result<Self, RequestError> {
        let (store, keys) = database::connect(url, &Config::load(&profile)?).await?;
        let snapshot = Snapshot::load(&profile, &Servers::default(), Some(&keys))?;
        let controller = Self::assemble(profile, snapshot, store, Some(keys));
        controller.sweep_file_copies().await;
        Ok(controller)
    }

    fn assemble(profile: Profile, snapshot: Snapshot, store: Store, shared_keys: Option<SharedKeys>) -> Self {
        let links = Links::new(Settings {
            store_id: store.id().to_owned(),
            cache_directory: profile.cache_dir(),
            withheld_variables: snapshot.withheld_variables(shared_keys.as_ref()),
            profile: Some(profile.clone()),
        });
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let (tasks, rankings, live) = Default::default();
        Self(Arc::new(Shared {
            chats: Chats::default(),
            browsers: Browsers::default(),
            profile,
            store,
            shared_keys,
            links,
            tasks,
            live,
            machine,
            rankings,
            cluster: Default::default(),
            snapshot: Mutex::new(Arc::new(snapshot)),
        }))
    }

    /// What the operator should be told about the configuration.
    pub fn notices(&self) -> Vec<String> {
        self.snapshot.lock().loaded.notices.clone()
    }

    /// Leaves running sessions as a crash would: their commands go on, and they can be resumed.
    pub async fn close(&self) {
        for session in self.live.lock().values() {
            session.journal.fail(JournalError::Stopping);
        }
        self.tasks.spawn(self.snapshot.lock().mcp.close());
        self.chats.close_all();
        self.tasks.close();
        let settled = async {
            self.tasks.wait().await;
            self.links.flush().await;
            self.links.hang_up().await;
        };
        if tokio::time::timeout(CLOSE_DEADLINE, settled).await.is_ok() {
            self.store.close().await;
        }
    }

    /// The profile's files as they are now.
    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>, RequestError> {
        let mut snapshot = self.snapshot.lock();
        if snapshot.is_stale() {
            *snapshot = Arc::new(Snapshot::load(&self.profile, &snapshot.mcp, self.shared_keys.as_ref())?);
        }
        Ok(snapshot.clone())
    }

    /// Where Posel keeps configuration, secrets and databases: this profile's, and the other profiles'.
    pub(crate) fn own_paths(&self) -> Vec<String> {
        let others = posel_config::Home::locate().map(|home| home.own_paths_beside(&self.profile)).unwrap_or_default();
        self.profile.own_paths().iter().chain(&others).map(|path| path.to_string_lossy().into_owned()).collect()
    }

    /// The masker of the last snapshot that could be read.
    pub(crate) fn masker(&self) -> Arc<posel_guard::Masker> {
        self.snapshot.lock().masker.clone()
    }

    /// The targets there are now: the profile's with the machines that have joined, or those of `sources`.
    pub(crate) async fn inventory(&self, snapshot: &Snapshot, sources: &[String]) -> Result<Inventory, RequestError> {
        let inventory = snapshot.inventory(sources)?;
        Ok(if sources.is_empty() { inventory.with_joined(Roster(self).members().await?) } else { inventory })
    }
}
