//! A Modal app as the vendor of one target's sandbox.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::sync::OnceCell;
use tonic::{Code, Status};

use super::account::Account;
use super::exec::Exec;
use super::messages::{
    AppGetOrCreateRequest, AppGetOrCreateResponse, OBJECT_CREATION_TYPE_CREATE_IF_MISSING, SandboxCreateV2Request,
    SandboxInfo, SandboxListPageRequest, SandboxListPageResponse, SandboxTag, SandboxWaitResponse,
};
use super::router::{Address, Router, ask};
use super::rpc::{failed, is_transient};
use super::spec::{HANDOVER_PATH, Spec};
use super::{Modal, ending, image, settled};
use crate::launch::Launch;
use crate::lifecycle::{Created, Machine, Plan, SESSION_TAG, STORE_TAG, State, TARGET_TAG, Vendor};
use crate::{ByteStream, ConnectError, Dial, bootstrap};

const APP: &str = "posel";

pub(super) struct Sandboxes<'a> {
    modal: &'a Modal,
    account: Arc<Account>,
    dial: &'a Dial,
    spec: Spec,
    plan: Plan,
    app_id: OnceCell<String>,
}

#[async_trait]
impl Vendor for Sandboxes<'_> {
    type Handle = Address;

    const NOUN: &'static str = "Modal sandbox";

    fn plan(&self) -> &Plan {
        &self.plan
    }

    async fn find(&self) -> Result<Option<Machine<Address>>, ConnectError> {
        let mut machines = self.tagged(&[STORE_TAG, TARGET_TAG, SESSION_TAG]).await?.into_iter();
        match machines.find(|machine| machine.tags.get(SESSION_TAG) == self.dial.owner.as_ref()) {
            None if !self.dial.provision => self.last_ending().await.map_or(Ok(None), Err),
            found => Ok(found),
        }
    }

    async fn list(&self) -> Result<Vec<Machine<Address>>, ConnectError> {
        self.tagged(&[STORE_TAG]).await
    }

    async fn create(&self) -> Result<Created<Address>, ConnectError> {
        let app_id = self.app_id(OBJECT_CREATION_TYPE_CREATE_IF_MISSING).await.map_err(failed("create the app"))?;
        let image_id = image::obtain(&self.account, &app_id, &self.spec.image, &*self.dial.operator).await?;
        self.dial.operator.progress("starting a Modal sandbox");
        let request = SandboxCreateV2Request {
            app_id,
            definition: Some(self.spec.definition(&self.plan, image_id, &self.launch())?),
            tags: self.tags(|_| true),
        };
        let failed = failed("create the sandbox");
        match self.account.sandbox_call("SandboxCreateV2", request, "").await {
            Ok(handle) => {
                let tags = self.plan.tags.clone();
                Ok(Created::Made(Machine { handle, state: State::Running, tags, created: SystemTime::now() }))
            }
            Err(status) if status.code() == Code::AlreadyExists => Ok(Created::Taken),
            Err(status) if is_transient(&status) => Ok(Created::Unsure(failed(status))),
            Err(status) => Err(failed(status)),
        }
    }

    async fn bridge(&self, machine: &mut Machine<Address>) -> Result<Box<dyn ByteStream>, ConnectError> {
        self.modal.last_seen.lock().insert(self.plan.name.clone(), machine.handle.sandbox_id.clone());
        let router = Arc::new(Router::of(self.account.clone(), machine.handle.clone()).await?);
        let exec = Exec { router, inputs: &self.modal.inputs };
        bootstrap::connect(&exec, &self.launch(), &*self.dial.operator).await.map_err(|error| match error {
            ConnectError::Refused(cause) => ConnectError::Refused(format!("in the Modal sandbox: {cause}")),
            other => ConnectError::Unavailable(format!("in the Modal sandbox: {other}")),
        })
    }

    async fn remove(&self, machine: Machine<Address>) -> Result<(), ConnectError> {
        self.modal.last_seen.lock().remove(&self.plan.name);
        match ask::<()>(&self.account, "SandboxTerminateV2", &machine.handle).await {
            Err(status) if status.code() != Code::NotFound => Err(failed("end the sandbox")(status)),
            _ => Ok(()),
        }
    }

    fn sweeps(&self) -> bool {
        false
    }
}

impl<'a> Sandboxes<'a> {
    pub fn new(modal: &'a Modal, dial: &'a Dial) -> Result<Self, ConnectError> {
        let spec = Spec::new(&dial.settings);
        let plan = Plan::new(&modal.settings, dial, &spec);
        Ok(Self { account: modal.account(dial)?, modal, dial, spec, plan, app_id: OnceCell::new() })
    }

    fn launch(&self) -> Launch {
        Launch::new(&self.modal.settings, self.dial).handed_over_at(HANDOVER_PATH)
    }

    async fn app_id(&self, object_creation_type: i32) -> Result<String, Status> {
        let request = AppGetOrCreateRequest {
            app_name: self.dial.settings.modal_app.as_deref().unwrap_or(APP).into(),
            environment_name: self.account.credentials.environment.clone(),
            object_creation_type,
        };
        let fetch = || async move {
            self.account.call("AppGetOrCreate", request, &[]).await.map(|app: AppGetOrCreateResponse| app.app_id)
        };
        self.app_id.get_or_try_init(fetch).await.cloned()
    }

    fn tags(&self, wanted: impl Fn(&str) -> bool) -> Vec<SandboxTag> {
        let tags = self.plan.tags.iter().filter(|(name, _)| wanted(name));
        tags.map(|(name, value)| SandboxTag { tag_name: name.clone(), tag_value: value.clone() }).collect()
    }

    /// The running sandboxes that agree with the plan in these tags.
    async fn tagged(&self, names: &[&str]) -> Result<Vec<Machine<Address>>, ConnectError> {
        let failed = failed("look for sandboxes");
        let app_id = match self.app_id(0).await {
            Err(status) if status.code() == Code::NotFound => return Ok(Vec::new()),
            found => found.map_err(&failed)?,
        };
        let tags = self.tags(|name| names.contains(&name));
        let (mut request, mut machines) =
            (SandboxListPageRequest { app_id, tags, page_token: String::new() }, Vec::new());
        loop {
            let page: SandboxListPageResponse =
                self.account.sandbox_call("SandboxListPage", request.clone(), "").await.map_err(&failed)?;
            machines.extend(page.sandboxes.into_iter().filter_map(|entry| running(entry.sandbox?)));
            if page.next_page_token.is_empty() || page.next_page_token == request.page_token {
                return Ok(machines);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// What became of the sandbox that this controller last used for the target.
    async fn last_ending(&self) -> Option<ConnectError> {
        let sandbox_id = self.modal.last_seen.lock().get(&self.plan.name)?.clone();
        let asked = ask(&self.account, "SandboxWaitV2", &Address { sandbox_id, ..Address::default() }).await;
        let SandboxWaitResponse { result } = asked.ok()?;
        Some(match settled(result) {
            Some(result) => ConnectError::Gone(ending(&result)),
            None => ConnectError::Unavailable("Modal does not list the sandbox, though it is running".into()),
        })
    }
}

fn running(info: SandboxInfo) -> Option<Machine<Address>> {
    let age = Duration::try_from_secs_f64(info.created_at).unwrap_or_default();
    settled(info.task_info.and_then(|task| task.result)).is_none().then(|| Machine {
        handle: Address { sandbox_id: info.id, ..Address::default() },
        state: State::Running,
        tags: info.tags.into_iter().map(|tag| (tag.tag_name, tag.tag_value)).collect(),
        created: SystemTime::UNIX_EPOCH.checked_add(age).unwrap_or(SystemTime::UNIX_EPOCH),
    })
}
