//! A profile's servers, as one version of its configuration has them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use posel_config::{Config, Profile};
use posel_guard::Masker;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Server, names, server::Profiled};

/// A server runs for as long as one of these has it.
#[derive(Default)]
pub struct Servers {
    pool: Arc<Pool>,
    servers: Vec<Arc<Server>>,
}

/// What all versions share.
#[derive(Default)]
pub(crate) struct Pool {
    pub generation: AtomicU64,
    pub closing: CancellationToken,
    /// Those that end sessions and processes.
    pub tasks: TaskTracker,
}

impl Servers {
    /// The enabled servers of `config`. Those whose settings have not changed stay connected. Nothing is started.
    pub fn reconfigured(&self, profile: &Profile, config: &Config, masker: &Arc<Masker>) -> Self {
        let labels = names::labels(&config.mcp_servers.keys().map(String::as_str).collect::<Vec<_>>());
        let enabled = config.mcp_servers.iter().zip(labels).filter(|((_, settings), _)| settings.enabled);
        let servers = enabled.map(|((name, settings), label)| match self.get(name) {
            Some(server) if server.is(&label, settings) => server.clone(),
            _ => Arc::new(Server::new(Profiled::new(profile, name, label, settings, masker, &self.pool))),
        });
        Self { pool: self.pool.clone(), servers: servers.collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Server>> {
        self.iter().find(|server| server.name() == name)
    }

    /// It rises whenever a server's catalogue changes.
    pub fn generation(&self) -> u64 {
        self.pool.generation.load(Ordering::Acquire)
    }

    /// Ends the servers of every version, and waits until their processes are gone.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        self.pool.closing.cancel();
        self.pool.tasks.close();
        let tasks = self.pool.tasks.clone();
        async move { tasks.wait().await }
    }
}
