use std::sync::Arc;

use posel_config::{BackendKind, TargetConfig};

use crate::docker::Docker;
use crate::joined::Arrivals;
use crate::local::Local;
use crate::modal::Modal;
use crate::ssh::Ssh;
use crate::vercel::Vercel;
use crate::{Backend, Settings};

/// One of each back end. Making them costs nothing.
pub(crate) struct Backends {
    pub local: Local,
    ssh: Ssh,
    docker: Docker,
    pub modal: Modal,
    vercel: Vercel,
    pub joined: Arrivals,
}

impl Backends {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            local: Local::new(settings.clone()),
            vercel: Vercel(settings.clone()),
            ssh: Ssh::new(settings.clone()),
            modal: Modal::new(settings.clone()),
            docker: Docker::new(settings),
            joined: Arrivals::default(),
        }
    }

    pub fn of(&self, target: &TargetConfig) -> &dyn Backend {
        match target.backend {
            BackendKind::Local => &self.local,
            BackendKind::Ssh => &self.ssh,
            BackendKind::Docker => &self.docker,
            BackendKind::Modal => &self.modal,
            BackendKind::VercelSandbox => &self.vercel,
            BackendKind::Joined => &self.joined,
        }
    }
}
