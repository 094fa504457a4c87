//! One browser for all who need it at the same time. It starts with the first context and ends with the last.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use posel_http::Policy;
use serde_json::json;
use tokio::{sync::Mutex, time::timeout};

use crate::{Context, Error, cdp::Connection, process::Process, remote};

const START_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Program(PathBuf),
    CdpUrl(String),
}

#[derive(Default)]
pub struct Launcher(Mutex<HashMap<Source, Weak<Browser>>>);

impl Launcher {
    /// A context whose pages connect only where `policy` lets them, and have `patience` to answer each command.
    pub async fn open(&self, source: Source, policy: Option<Policy>, patience: Duration) -> Result<Context, Error> {
        let opening = async { Context::open(self.browser(source).await?, policy, patience).await };
        let late = |_| Error::Start(format!("it gave no answer within {} s", START_DEADLINE.as_secs()));
        timeout(START_DEADLINE, opening).await.map_err(late)?
    }

    async fn browser(&self, source: Source) -> Result<Arc<Browser>, Error> {
        let mut running = self.0.lock().await;
        if let Some(browser) =
            running.get(&source).and_then(Weak::upgrade).filter(|browser| browser.connection.is_open())
        {
            return Ok(browser);
        }
        let browser = match &source {
            Source::CdpUrl(address) => Browser { connection: remote::connect(address).await?, process: None },
            Source::Program(program) => {
                let (process, connection) = Process::start(program)?;
                Browser { connection, process: Some(process) }
            }
        };
        if let Err(error) = browser.connection.call(None, "Target.setDiscoverTargets", json!({"discover": true})).await
        {
            return Err(browser.close().await.map_or(error, Error::Start));
        }
        let browser = Arc::new(browser);
        running.insert(source, Arc::downgrade(&browser));
        Ok(browser)
    }
}

pub struct Browser {
    pub connection: Arc<Connection>,
    process: Option<Process>,
}

impl Browser {
    /// Ends a browser of our own, and gives its last words. Somebody else's is only left.
    pub async fn close(self) -> Option<String> {
        drop(self.connection);
        Some(self.process?.end().await)
    }
}
