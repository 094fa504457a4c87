//! Containers: those that Posel makes from an image, and existing ones, which it only visits.

mod credentials;
mod engine;
mod exec;
mod image;
mod make;
mod managed;
mod spec;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

pub use self::engine::docker_version;
use self::engine::{NOT_FOUND, failed, unless};
use self::exec::Exec;
use self::managed::Managed;
use self::spec::Spec;
use crate::launch::Launch;
use crate::lifecycle::{self, Plan};
use crate::{Backend, ByteStream, ConnectError, Dial, Settings, bootstrap};

pub(crate) struct Docker {
    settings: Arc<Settings>,
    engine: OnceCell<bollard::Docker>,
}

#[async_trait]
impl Backend for Docker {
    async fn connect(&self, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        match &dial.settings.docker_container {
            Some(container) => self.visit(container, dial).await,
            None => lifecycle::connect(&self.managed(dial).await?, dial).await,
        }
    }

    async fn release(&self, dial: &Dial) {
        if dial.settings.is_disposable()
            && let Ok(managed) = self.managed(dial).await
        {
            lifecycle::release(&managed, dial).await;
        }
    }

    async fn live(&self, dial: &Dial) -> Result<Vec<String>, ConnectError> {
        lifecycle::live(&self.managed(dial).await?).await
    }
}

impl Docker {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, engine: OnceCell::new() }
    }

    async fn engine(&self) -> Result<&bollard::Docker, ConnectError> {
        self.engine.get_or_try_init(engine::connect).await
    }

    async fn managed<'a>(&'a self, dial: &'a Dial) -> Result<Managed<'a>, ConnectError> {
        let spec = Spec::new(&self.settings, dial)?;
        let plan = Plan::new(&self.settings, dial, &spec);
        Ok(Managed { docker: self.engine().await?, settings: &self.settings, dial, spec, plan })
    }

    /// Somebody else's container is a host like any other: it gets a worker through its shell, and is never
    /// started, stopped or removed.
    async fn visit(&self, container: &str, dial: &Dial) -> Result<Box<dyn ByteStream>, ConnectError> {
        let docker = self.engine().await?;
        let found = unless(NOT_FOUND, docker.inspect_container(container, None).await);
        let found = found.map_err(failed("inspect the container"))?;
        let absence = match found.map(|found| found.state.and_then(|state| state.running)) {
            None => format!("there is no container named {container}"),
            Some(Some(false)) => format!("the container {container} is not running"),
            Some(_) => {
                let environment =
                    dial.settings.docker_env.iter().map(|(name, value)| format!("{name}={value}")).collect();
                let exec = Exec { docker, container, user: spec::user(&dial.settings), environment };
                return bootstrap::connect(&exec, &Launch::new(&self.settings, dial), &*dial.operator).await;
            }
        };
        Err(if dial.provision { ConnectError::Unavailable(absence) } else { ConnectError::Gone(absence) })
    }
}
