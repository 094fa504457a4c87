use std::sync::Arc;

use posel_config::{BackendKind, TargetConfig};

use crate::local::Local;
use crate::{Backend, ConnectError, Settings};

/// One of each back end. Making them costs nothing.
pub(crate) struct Backends {
    local: Local,
}

impl Backends {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { local: Local::new(settings.clone()) }
    }

    pub fn of(&self, target: &TargetConfig) -> Result<&dyn Backend, ConnectError> {
        match target.backend {
            BackendKind::Local => Ok(&self.local),
            other => Err(ConnectError::Refused(format!("this build has no {other} back end"))),
        }
    }
}
