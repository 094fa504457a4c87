use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use posel_config::TargetConfig;
use tokio::time::Instant;

use super::{Connection, Link, Shared};
use crate::backends::Backends;
use crate::joined::Arrivals;
use crate::{Backend, ByteStream, ConnectError, Dial, Settings};

/// The controller's connections: one for each target, shared by everybody who uses it.
pub struct Links {
    backends: Backends,
    targets: Arc<Targets>,
}

/// By name, and by owner or machine.
type Targets = Mutex<HashMap<Key, Arc<Target>>>;
type Key = (String, Option<String>);

#[derive(Default)]
struct Target {
    /// More than one only while sessions hold different snapshots of the settings.
    kept: Mutex<Vec<Kept>>,
    /// Locked by whoever is dialling.
    last_failure: tokio::sync::Mutex<Option<Failure>>,
}

struct Kept {
    shared: Arc<Shared>,
    settings: Arc<TargetConfig>,
    /// Opened to look at a machine as it was, which may not be as the settings describe it.
    lookup_only: bool,
}

/// Shared with those who were waiting, so that they do not each sit out the same timeout.
struct Failure {
    at: Instant,
    error: ConnectError,
    settings: Arc<TargetConfig>,
    provision: bool,
    attended: bool,
}

impl Links {
    /// Does no I/O.
    pub fn new(settings: Settings) -> Self {
        Self { backends: Backends::new(Arc::new(settings)), targets: Arc::default() }
    }

    /// The kept link to a target, or a new one if there is none or it has broken.
    pub async fn get(&self, dial: &Dial) -> Result<Link, ConnectError> {
        let asked = Instant::now();
        let key = key_of(dial);
        let target = self.targets.lock().entry(key.clone()).or_default().clone();
        if let Some(link) = target.find(dial) {
            return Ok(link);
        }

        let mut last_failure = target.last_failure.lock().await;
        if let Some(link) = target.find(dial) {
            return Ok(link);
        }
        if let Some(failure) = last_failure.as_ref().filter(|failure| failure.at > asked && failure.answers(dial)) {
            return Err(failure.error.clone());
        }
        // An unused link under earlier settings would make its worker look busy, and so would its results.
        target.send_acknowledgements().await;
        target.kept.lock().retain(Kept::is_held);
        let backend = if dial.machine.is_some() { &self.backends.joined } else { self.backends.of(&dial.settings) };
        match open(backend, dial).await {
            Ok(connection) => {
                let shared = Arc::new(Shared {
                    connection,
                    last_used: Mutex::new(Instant::now()),
                    acknowledgements: Default::default(),
                });
                let lookup_only = dial.settings.is_disposable() && !dial.provision;
                target.kept.lock().push(Kept { shared: shared.clone(), settings: dial.settings.clone(), lookup_only });
                let lifetime = Duration::from_secs(dial.settings.lifetime_seconds.max(1));
                tokio::spawn(expire(Arc::downgrade(&self.targets), key, Arc::downgrade(&shared), lifetime));
                Ok(Link(shared))
            }
            Err(error) => {
                *last_failure = Some(Failure::new(error.clone(), dial));
                Err(error)
            }
        }
    }

    /// Asks the operator what a later [`get`](Self::get) would ask. One that comes meanwhile waits for the answers.
    pub async fn ask_ahead(&self, dial: &Dial) {
        let target = self.targets.lock().entry(key_of(dial)).or_default().clone();
        let mut last_failure = target.last_failure.lock().await;
        if target.find(dial).is_none()
            && let Err(error) = self.backends.of(&dial.settings).ask_ahead(dial).await
        {
            *last_failure = Some(Failure::new(error, dial));
        }
    }

    /// Sends the acknowledgements that are waiting for a ride. Call it before the process exits.
    pub async fn flush(&self) {
        let targets: Vec<_> = self.targets.lock().values().cloned().collect();
        join_all(targets.iter().map(|target| target.send_acknowledgements())).await;
    }

    /// Makes the next [`get`](Self::get) connect again. Calls that are under way on the link go on.
    pub fn discard(&self, link: &Link) {
        link.0.connection.closed.cancel();
    }

    /// Gives up an ad-hoc target's machine, with whatever still runs on it.
    pub async fn release(&self, dial: &Dial) {
        self.targets.lock().remove(&key_of(dial));
        self.backends.of(&dial.settings).release(dial).await;
    }

    /// The targets that have a container or sandbox now, at the engine or in the account that this one would use.
    pub async fn live(&self, dial: &Dial) -> Result<Vec<String>, ConnectError> {
        self.backends.of(&dial.settings).live(dial).await
    }

    /// Ends the streams that would outlive this process. No link may be used afterwards.
    pub async fn hang_up(&self) {
        self.backends.modal.hang_up().await;
    }

    /// A stream to a worker on this machine, for another controller.
    pub async fn local_stream(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        self.backends.local.connect(dial).await
    }

    /// Where the streams of joined machines are handed in.
    pub fn arrivals(&self) -> &Arrivals {
        &self.backends.joined
    }
}

impl Target {
    async fn send_acknowledgements(&self) {
        let links: Vec<_> = self.kept.lock().iter().map(|kept| kept.shared.clone()).collect();
        join_all(links.iter().map(|link| link.send_acknowledgements())).await;
    }

    fn find(&self, dial: &Dial) -> Option<Link> {
        let kept = self.kept.lock();
        kept.iter().find(|kept| kept.serves(dial)).map(|kept| Link(kept.shared.clone()))
    }
}

impl Kept {
    fn serves(&self, dial: &Dial) -> bool {
        let unfit = self.shared.connection.closed.is_cancelled() || (self.lookup_only && dial.provision);
        !unfit && self.settings == dial.settings
    }

    fn is_held(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }
}

impl Failure {
    fn new(error: ConnectError, dial: &Dial) -> Self {
        let (provision, attended) = (dial.provision, dial.operator.attended());
        Self { at: Instant::now(), error, settings: dial.settings.clone(), provision, attended }
    }

    /// Whether this dial could have done no better.
    fn answers(&self, dial: &Dial) -> bool {
        self.settings == dial.settings && self.provision == dial.provision && self.attended >= dial.operator.attended()
    }
}

fn key_of(dial: &Dial) -> Key {
    (dial.name.clone(), dial.owner.clone().or_else(|| dial.machine.clone()))
}

/// Connects, and replaces a worker of another build if that is idle.
async fn open(backend: &dyn Backend, dial: &Dial) -> Result<Connection, ConnectError> {
    let connection = Connection::open(backend.connect(dial).await?).await?;
    if backend.upgrades_worker(dial) && dial.provision && connection.retire_if_outdated().await {
        drop(connection);
        return Connection::open(backend.connect(dial).await?).await;
    }
    Ok(connection)
}

/// Forgets a link once it has closed, or nobody has held it for `lifetime`, so that its worker can exit.
async fn expire(targets: Weak<Targets>, key: Key, shared: Weak<Shared>, lifetime: Duration) {
    let Some(closed) = shared.upgrade().map(|shared| shared.connection.closed.clone()) else { return };
    let mut wait = lifetime;
    loop {
        let broken = tokio::time::timeout(wait, closed.cancelled()).await.is_ok();
        let Some(targets) = targets.upgrade() else { return };
        let mut targets = targets.lock();
        let Some(target) = targets.get(&key) else { return };
        let mut kept = target.kept.lock();
        let Some(index) = kept.iter().position(|kept| Arc::as_ptr(&kept.shared) == shared.as_ptr()) else { return };
        let idle = if kept[index].is_held() { Duration::ZERO } else { kept[index].shared.last_used.lock().elapsed() };
        wait = lifetime.saturating_sub(idle);
        if broken || wait.is_zero() {
            kept.swap_remove(index);
            let unused = kept.is_empty() && Arc::strong_count(target) == 1;
            drop(kept);
            if unused {
                targets.remove(&key);
            }
            return;
        }
    }
}
