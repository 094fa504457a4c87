//! Starting and resuming a session. Resuming is the ordinary run on a longer journal.

use std::sync::Arc;

use bytes::Bytes;
use posel_inventory::Target;
use posel_store::{Lease, SessionRow, Write};
use tokio_util::sync::CancellationToken;

use super::{Opened, Parent, Session, chat::Chat, tether::Tether, tree::Tree};
use crate::{
    Controller, RequestError,
    agent::{self, Agent},
    guard,
    journal::{Actor, Event, Grant, Journal, Kind, Setup, View, now_ms, reveal},
    recall::memory::Memory,
    snapshot::Snapshot,
    tools::{Enabled, Toolbox},
};

/// Whoever starts or resumes a session.
#[derive(Default)]
pub struct Client {
    pub user: String,
    pub grant: Grant,
    pub directory: String,
    pub environment: Vec<Bytes>,
    pub interactive: bool,
    pub inventory: Vec<String>,
    /// A sub-agent's client is its parent.
    pub parent: Option<Parent>,
    pub chat: Option<Arc<Chat>>,
    /// Names its request, in hex digits, if that may be sent twice.
    pub request: String,
    /// Nobody has asked for this run: it goes on with another's, whose client may come back.
    pub taken_over: bool,
}

impl Client {
    /// For taking over a session whose controller has gone.
    pub fn absent(setup: &Setup) -> Self {
        Self { user: setup.user.clone(), grant: setup.grant.clone(), taken_over: true, ..Self::default() }
    }

    /// The id of the session that its request makes, however often it is sent.
    pub fn promised_id(&self) -> Option<&str> {
        self.request.get(..12)
    }
}

/// What a request sets for a new session, or changes for a resumed one.
#[derive(Default)]
pub struct Amendments {
    pub task: Option<String>,
    pub on: Option<String>,
    /// In place of `on`.
    pub targets: Option<Vec<Arc<Target>>>,
    pub toolsets: Option<Vec<String>>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub verify: Vec<String>,
    pub allow: Vec<String>,
    pub yes: bool,
    pub read_only: bool,
    pub detached: bool,
    /// Only summarise the history.
    pub compact: bool,
}

impl Controller {
    pub(crate) async fn create_session(
        &self,
        kind: Kind,
        title: &str,
        client: Client,
        amendments: Amendments,
    ) -> Result<Opened, RequestError> {
        self.check_room()?;
        let id = client.promised_id().map_or_else(super::new_id, |id| Ok(id.to_owned()))?;
        self.create_session_from(id, Setup { kind, ..Setup::default() }, title, client, amendments).await
    }

    /// Sub-agents and schedules have limits of their own, and a resume or a takeover is never turned away.
    fn check_room(&self) -> Result<(), RequestError> {
        let most = self.snapshot()?.config().max_sessions();
        let live = self.live.lock();
        if live.len() >= most && live.values().filter(|session| !session.is_subagent()).count() >= most {
            return Err(RequestError::Denied(format!(
                "the controller is at its limit of {most} sessions; wait for one, or raise `max_concurrent_sessions`"
            )));
        }
        Ok(())
    }

    /// For a caller that has promised the session's id, and has limits to pass on in `setup`.
    pub(crate) async fn create_session_from(
        &self,
        id: String,
        setup: Setup,
        title: &str,
        client: Client,
        amendments: Amendments,
    ) -> Result<Opened, RequestError> {
        let snapshot = self.snapshot()?;
        let setup = Setup {
            title: snapshot.title(title),
            machine: self.machine.clone(),
            user: client.user.clone(),
            grant: client.grant.clone(),
            directory: client.directory.clone(),
            ..setup
        };
        let plan = self.check(snapshot, setup, &client, amendments, true).await?;
        plan.open(self, Lease::first(id), View::default(), client)
    }

    /// Takes a session from whoever runs it. With `to_cancel`, it only ends what is under way.
    pub(crate) async fn resume_session(
        &self,
        id: &str,
        client: Client,
        amendments: Amendments,
        to_cancel: bool,
    ) -> Result<Opened, RequestError> {
        let snapshot = self.snapshot()?;
        let mut view = self.view_for(&client, id).await?;
        let mut setup = view.setup.clone();
        if setup.subagent.is_some() && !to_cancel {
            let root = SessionRow::root_id(id);
            return Err(RequestError::Invalid(format!("{id} is a sub-agent, which goes on only with session {root}")));
        }
        if setup.kind != Kind::Agent && amendments.task.is_some() {
            return Err(RequestError::Invalid(format!("session {id} has no agent to give a task to")));
        }
        // Its user goes on with the token that they have now. Nobody else lifts its limits.
        if setup.user == client.user && !to_cancel {
            setup.grant = client.grant.clone();
        } else if !to_cancel && !client.grant.is_admin() {
            return Err(RequestError::Denied("this token may not resume other people's sessions".to_owned()));
        }
        // What was allowed for one task is not allowed for the next.
        if view.ending.is_some() && amendments.task.is_some() {
            (setup.yes, setup.allow, setup.verify) = Default::default();
        }
        reveal_setup(&snapshot, &mut setup)?;
        // A request that is refused must leave the session with its present holder.
        let plan = self.check(snapshot, setup, &client, amendments, !to_cancel).await?;
        let lease = self.store.take_session(id, &self.holder()).await?;
        view.catch_up(&self.store, id).await?;
        let opened = plan.open(self, lease, view, client)?;
        if to_cancel {
            opened.session.cancel.cancel();
        }
        Ok(opened)
    }

    /// Opens a sub-agent, or takes over the one whose journal so far is `view`.
    pub(crate) async fn open_subagent(
        &self,
        parent: Parent,
        id: &str,
        mut setup: Setup,
        mut amendments: Amendments,
        mut view: View,
    ) -> Result<Opened, RequestError> {
        let above = parent.session.clone();
        let (user, environment) = (setup.user.clone(), above.environment.clone());
        let client = Client { user, environment, parent: Some(parent), ..Client::default() };
        let is_new = view.position() == 0;
        if !is_new {
            (setup.scope, amendments) = (view.setup.scope.clone(), Amendments::default());
        }
        let plan = self.check(above.snapshot.clone(), setup, &client, amendments, !above.cancel.is_cancelled()).await?;
        if is_new {
            return plan.open(self, Lease::first(id.to_owned()), view, client);
        }
        let lease = self.store.take_subagent(id, &above.journal.lease, &self.holder()).await?;
        view.catch_up(&self.store, id).await?;
        plan.open(self, lease, view, client)
    }

    pub(super) async fn check(
        &self,
        snapshot: Arc<Snapshot>,
        mut setup: Setup,
        client: &Client,
        amendments: Amendments,
        needs_model: bool,
    ) -> Result<Checked, RequestError> {
        if !client.inventory.is_empty() {
            setup.inventory.clone_from(&client.inventory);
        }
        setup.toolsets = amendments.toolsets.or(setup.toolsets);
        setup.model = amendments.model.or(setup.model);
        setup.max_turns = amendments.max_turns.or(setup.max_turns);
        for (list, added) in [(&mut setup.verify, amendments.verify), (&mut setup.allow, amendments.allow)] {
            list.retain(|old| !added.contains(old));
            list.extend(added);
        }
        setup.yes |= amendments.yes;
        setup.read_only |= amendments.read_only;
        setup.detached = amendments.detached;
        setup.trace = posel_telemetry::trace_parent().or(setup.trace);
        if !client.taken_over {
            (setup.request, setup.attended) = (client.request.clone(), client.interactive);
        }
        (setup.in_chat, setup.only_compacts) = (client.chat.is_some(), amendments.compact);

        if (setup.grant.no_yes || setup.grant.no_self_approval) && (setup.yes || !setup.allow.is_empty()) {
            return Err(RequestError::Denied("this token may not use --yes or --allow".to_owned()));
        }

        let inventory = match &client.parent {
            Some(parent) => parent.session.inventory.clone(),
            None => self.inventory(&snapshot, &setup.inventory).await?,
        };
        let confinement = guard::Confinement::of(&setup.grant);
        let selected = amendments.on.map(|on| confinement.select(&inventory, &on));
        let scope = selected.or_else(|| amendments.targets.map(|targets| confinement.confine(targets))).transpose()?;
        if let Some(scope) = &scope {
            setup.scope = Some(scope.iter().map(|target| target.name.clone()).collect());
        }
        let toolbox = Toolbox::of_session(self, snapshot.clone(), &setup)?;
        let agent = (setup.kind == Kind::Agent && needs_model)
            .then(|| Agent::new(&snapshot, &setup, amendments.compact))
            .transpose()?;
        if let Some(agent) = &agent {
            agent.model_name().clone_into(&mut setup.model_name);
        }
        let tools = if agent.is_some() { Some(toolbox.enabled().await?) } else { None };
        let memory = Memory { controller: self, snapshot: &snapshot, user: &setup.user };
        let notes = if agent.is_some() { memory.briefing().await? } else { String::new() };
        let (task, scope) = (amendments.task, scope.unwrap_or_default());
        Ok(Checked { snapshot, setup, inventory, scope, toolbox, tools, notes, agent, task })
    }
}

pub(super) fn reveal_setup(snapshot: &Snapshot, setup: &mut Setup) -> Result<(), RequestError> {
    let mut texts = setup.verify.iter_mut().chain(&mut setup.allow);
    texts
        .try_for_each(|text| reveal(&snapshot.masker, text))
        .map_err(|error| RequestError::Configuration(error.to_string()))
}

pub(super) struct Checked {
    snapshot: Arc<Snapshot>,
    pub setup: Setup,
    pub inventory: posel_inventory::Inventory,
    scope: Vec<Arc<Target>>,
    toolbox: Toolbox,
    /// An agent's.
    tools: Option<Enabled>,
    notes: String,
    agent: Option<Agent>,
    task: Option<String>,
}

impl Checked {
    pub(super) fn open(
        self,
        controller: &Controller,
        lease: Lease,
        view: View,
        client: Client,
    ) -> Result<Opened, RequestError> {
        let (after, before) = (view.position(), view.setup.clone());
        // A controller that was paused may find only now that the request was sent to another meanwhile.
        let is_repeat = view.start_of(&client.request).is_some();
        let holds = !self.setup.request.is_empty() && controller.is_clustered();
        let tether = Tether::new(holds, client.taken_over || is_repeat, self.setup.attended);
        let guard = client.chat.as_ref().map(|chat| chat.guard(&lease.session)).unwrap_or_default();
        let cancel =
            client.parent.as_ref().map_or_else(CancellationToken::new, |parent| parent.session.cancel.child_token());
        let withheld = self.snapshot.withheld_variables(controller.shared_keys.as_ref());
        let session = Arc::new(Session {
            id: lease.session.clone(),
            controller: controller.clone(),
            journal: Journal::new(lease, view, self.snapshot.masker.clone()),
            environment: guard::without_secrets(client.environment, &withheld),
            setup: self.setup,
            snapshot: self.snapshot,
            inventory: self.inventory,
            toolbox: self.toolbox,
            halt: cancel.child_token(),
            cancel,
            owner: Default::default(),
            tether,
            input: Default::default(),
            watchers: Default::default(),
            guard,
            turn: client.chat.as_deref().map(Chat::turn),
            hosted_calls: Default::default(),
            prompts: Default::default(),
            tree: Tree::under(client.parent),
            rollouts: Default::default(),
            next_number: Default::default(),
        });

        let journal = &session.journal;
        let user = match &session.tree.parent {
            Some(_) => Actor::Model,
            None if client.taken_over => Actor::Posel,
            None => Actor::User(client.user),
        };
        let row = (after == 0).then(|| match &session.tree.parent {
            Some(parent) => Write::Subagent { row: session.row(), parent: parent.session.journal.lease.clone() },
            None => Write::Session(session.row()),
        });
        journal.record_with(user.clone(), Event::Started(Box::new(session.setup.clone())), row);
        session.record_targets(&self.scope);
        let mut warnings = Vec::new();
        if let Some(tools) = self.tools {
            if journal.view().briefing.is_none() {
                journal.record(Actor::Posel, Event::Briefed(agent::briefing(&session, &tools, &self.notes)?));
            }
            controller.rankings.warm(&session.toolbox, &tools);
            warnings.extend(session.toolbox.policy.warnings.iter().cloned().chain(tools.problems));
        }
        if self.agent.is_some() && after > 0 {
            agent::tell_of_changes(&session, &before)?;
        }
        client.chat.iter().for_each(|chat| chat.begin(&session));
        if let Some(text) = self.task.filter(|_| !is_repeat) {
            journal.record(user, Event::User { text });
        }
        if after > 0 && !(holds && session.tether.taken_over) {
            session.abandon_input();
        }
        if controller.is_clustered() {
            session.carry_on();
        }
        Ok(Opened { session, after, interactive: client.interactive, agent: self.agent, warnings })
    }
}

impl Session {
    pub(super) fn kind_name(&self) -> &'static str {
        match &self.setup {
            Setup { subagent: Some(_), .. } => SessionRow::SUBAGENT,
            Setup { scheduled: Some(_), .. } => SessionRow::SCHEDULED,
            Setup { kind, .. } => kind.as_str(),
        }
    }

    fn row(&self) -> SessionRow {
        let now = now_ms();
        SessionRow {
            id: self.id.clone(),
            kind: self.kind_name().to_owned(),
            title: self.setup.title.clone(),
            user: self.setup.user.clone(),
            holder: self.controller.holder(),
            status: SessionRow::RUNNING.to_owned(),
            created_ms: now,
            updated_ms: now,
        }
    }
}
