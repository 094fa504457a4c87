//! One target's sandbox, as the shared life cycle drives it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::account::Account;
use super::api::{Address, Api, Command, Details, Sandbox, Status};
use super::failure::{Failure, ended};
use super::keeper::Charge;
use super::lease::{Lease, RENEWAL_INTERVAL, milliseconds};
use super::transport::Transport;
use super::worker::{self, PORT, Worker};
use super::{port, spec};
use crate::launch::{Launch, fingerprint};
use crate::lifecycle::{Created, Machine, Plan, STORE_TAG, State, Vendor};
use crate::{ByteStream, ConnectError, Dial, Settings};

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
const BOOT_PAUSE: Duration = Duration::from_millis(250);
const BUFFER_BYTES: usize = 4 * posel_websocket::MESSAGE_BYTES;

pub(super) struct Sandboxes<'a> {
    settings: &'a Arc<Settings>,
    dial: &'a Dial,
    api: Api,
    spec: Value,
    plan: Plan,
    lease: Lease,
}

pub(super) struct Handle {
    address: Address,
    /// Of the worker's port, once the sandbox has booted.
    url: Option<String>,
    /// Made just now, so there is no worker to look for.
    is_new: bool,
}

impl<'a> Sandboxes<'a> {
    pub fn new(settings: &'a Arc<Settings>, dial: &'a Dial) -> Result<Self, ConnectError> {
        let api = Api(Transport::new(Account::load(&settings.variables()?)?)?);
        let spec = spec::of(&dial.settings);
        let plan = Plan::new(settings, dial, &spec);
        Ok(Self { settings, dial, api, spec, plan, lease: Lease::new(&dial.settings) })
    }

    async fn await_boot(&self, address: &Address) -> Result<String, ConnectError> {
        let began = Instant::now();
        while began.elapsed() < BOOT_TIMEOUT {
            let found = self.find().await?;
            let found =
                found.filter(|found| found.handle.address.session == address.session && found.state != State::Ended);
            match found.ok_or_else(ended)?.handle.url {
                Some(url) => return Ok(url),
                None => sleep(BOOT_PAUSE).await,
            }
        }
        Err(ConnectError::Unavailable(format!("the Vercel sandbox did not start within {} s", BOOT_TIMEOUT.as_secs())))
    }

    /// A worker is never started twice: the keeper of one that has exited is about to stop its sandbox.
    async fn find_or_install(&self, worker: &Worker<'_>, is_new: bool) -> Result<Command, ConnectError> {
        let started = if is_new { Ok(Vec::new()) } else { worker::started(&self.api, worker.address).await };
        let started = started.map_err(Failure::in_sandbox)?;
        if started.is_empty() {
            self.dial.operator.progress("uploading the worker");
            return tokio::select! {
                installed = worker.install(self.dial.settings.workspace().unwrap_or("/")) => installed,
                never = self.hold(worker.address) => match never {},
            };
        }
        if let Some(running) = started.into_iter().find(|command| command.exit_code.is_none()) {
            return Ok(running);
        }
        self.api.remove(worker.address).await?;
        Err(ended())
    }

    /// Keeps a sandbox that has no keeper yet from expiring during a slow upload.
    async fn hold(&self, address: &Address) -> Infallible {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            let _ = self.lease.renew(&self.api, address).await;
        }
    }
}

#[async_trait]
impl Vendor for Sandboxes<'_> {
    type Handle = Handle;

    const NOUN: &'static str = "Vercel sandbox";

    fn plan(&self) -> &Plan {
        &self.plan
    }

    async fn find(&self) -> Result<Option<Machine<Handle>>, ConnectError> {
        Ok(self.api.get(&self.plan.name).await?.map(|(details, _)| detailed(details)))
    }

    async fn list(&self) -> Result<Vec<Machine<Handle>>, ConnectError> {
        let listed = self.api.list(&format!("{STORE_TAG}:{}", self.plan.store)).await?.into_iter().map(machine);
        // What is listed may be removed, so that does not rest on Vercel's filter alone.
        Ok(listed.filter(|machine| machine.tags.get(STORE_TAG) == Some(&self.plan.store)).collect())
    }

    async fn create(&self) -> Result<Created<Handle>, ConnectError> {
        self.dial.operator.progress("creating a Vercel sandbox");
        let mut body = self.spec.clone();
        body["projectId"] = json!(self.api.0.account.project);
        body["name"] = json!(self.plan.name);
        body["tags"] = json!(self.plan.tags);
        body["timeout"] = json!(milliseconds(self.lease.ahead));
        match self.api.create(&body).await {
            Ok(details) => {
                let mut made = detailed(details);
                made.handle.is_new = true;
                Ok(Created::Made(made))
            }
            Err(failure) if failure.is_ambiguous() => Ok(Created::Unsure(failure.into())),
            // Which status means that the name is taken is not documented.
            Err(_) if self.find().await.is_ok_and(|found| found.is_some()) => Ok(Created::Taken),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn bridge(&self, machine: &mut Machine<Handle>) -> Result<Box<dyn ByteStream>, ConnectError> {
        let Handle { address, url, is_new } = &machine.handle;
        let url = match url {
            Some(url) => url.clone(),
            None => self.await_boot(address).await?,
        };
        let worker = Worker { api: &self.api, address, launch: &Launch::new(self.settings, self.dial) };
        let admitted = worker.admit(&self.find_or_install(&worker, *is_new).await?).await;
        let ward = Ward { settings: self.settings.clone(), address: address.clone(), lease: self.lease };
        // Also after a failure, since it is the keeper that removes a sandbox whose worker has died.
        ward.entrust().await?;
        let socket = port::open(&url, &admitted?).await?;

        let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
        // It ends when the stream is dropped.
        tokio::spawn(async move {
            tokio::select! {
                () = posel_websocket::relay(socket, theirs) => {}
                never = ward.replace_lost_keepers() => match never {},
            }
        });
        Ok(Box::new(ours))
    }

    async fn remove(&self, machine: Machine<Handle>) -> Result<(), ConnectError> {
        Ok(self.api.remove(&machine.handle.address).await?)
    }
}

/// A sandbox that needs a keeper.
struct Ward {
    settings: Arc<Settings>,
    address: Address,
    lease: Lease,
}

impl Ward {
    /// The credentials are read each time, since a keeper gives up when its token has expired.
    async fn entrust(&self) -> Result<(), ConnectError> {
        let account = Account::load(&self.settings.variables()?)?;
        let lock = self.settings.cache_directory.join(format!("vercel-{}.lock", fingerprint([&*self.address.session])));
        let entrusted = Charge { account, address: self.address.clone(), lease: self.lease, lock }.entrust().await;
        entrusted.map_err(|error| ConnectError::Refused(format!("cannot start the Vercel sandbox's keeper: {error}")))
    }

    async fn replace_lost_keepers(&self) -> Infallible {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            let _ = self.entrust().await;
        }
    }
}

/// One that is still booting counts as running: its lease ends it if it has been abandoned.
fn machine(sandbox: Sandbox) -> Machine<Handle> {
    let address = Address { name: sandbox.name, session: sandbox.current_session_id };
    Machine {
        handle: Handle { address, url: None, is_new: false },
        state: if sandbox.status == Status::Stopped { State::Ended } else { State::Running },
        tags: sandbox.tags.unwrap_or_default(),
        created: SystemTime::UNIX_EPOCH + Duration::from_millis(sandbox.created_at),
    }
}

fn detailed(Details { sandbox, session, routes }: Details) -> Machine<Handle> {
    let mut machine = machine(Sandbox { status: session.status, current_session_id: session.id, ..sandbox });
    let route = routes.into_iter().find(|route| route.port == PORT && session.status == Status::Running);
    machine.handle.url = route.map(|route| route.url);
    machine
}
