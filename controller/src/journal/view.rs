//! The state of a session, as its journal gives it. A running session and a resumed one build it alike.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use posel_inventory::Target;
use posel_model::{Reply, Usage};
use posel_store::Store;

use super::{
    Allowances, Briefing, CallEnd, CallOrigin, CallStart, ChildEnd, Ending, Entry, Event, JournalError, Notice,
    NoticeCause, Report, Setup, ShellState, Todo, Watch, WorkerIdentity,
};

/// Its text holds references where known secrets stood.
#[derive(Default)]
pub struct View {
    /// The entry at position `n` has index `n - 1`.
    pub entries: Vec<Arc<Entry>>,
    pub setup: Setup,
    pub briefing: Option<Briefing>,
    /// The tool and arguments that the operator asked for, in a session without a model.
    pub request: Option<(String, String)>,
    pub targets: HashMap<String, Arc<Target>>,
    pub states: HashMap<String, ShellState>,
    /// The worker that each target last had.
    pub workers: HashMap<String, WorkerIdentity>,
    pub calls: BTreeMap<u64, CallRecord>,
    pub watches: BTreeMap<String, Watch>,
    pub todos: Vec<Todo>,
    pub allowances: Allowances,
    /// With that of the sub-agents that have ended.
    pub usage: Usage,
    /// Their part of it, since the operator last spoke or the session last ended.
    pub delegated: Usage,
    pub input_seen: bool,
    /// Set while the last run of the session has ended.
    pub ending: Option<Ending>,
    /// Set if it has been told to stop since it last ended: whether only gently.
    pub stopping: Option<bool>,
    /// The positions of the questions that have had no answer since then.
    pub unanswered: BTreeSet<u64>,
    /// Whether the model has been told something since its last reply.
    pub unread: bool,
    /// Replies and failed checks since the operator last spoke or the session last ended.
    pub turns: u32,
    pub failed_checks: u32,
    last_reply: Option<Arc<Entry>>,
    origins: HashMap<CallOrigin, u64>,
}

pub struct CallRecord {
    pub start: CallStart,
    pub targets: Vec<Arc<Target>>,
    pub dispatched: HashMap<String, WorkerIdentity>,
    pub reports: HashMap<String, Report>,
    /// Its sub-agents that have ended, by their place in the call.
    pub children: BTreeMap<usize, ChildEnd>,
    pub end: Option<CallEnd>,
}

impl View {
    pub async fn load(store: &Store, session: &str) -> Result<Self, JournalError> {
        let mut view = Self::default();
        view.catch_up(store, session).await?;
        Ok(view)
    }

    /// Reads what has been appended since.
    pub async fn catch_up(&mut self, store: &Store, session: &str) -> Result<(), JournalError> {
        for body in store.events(session, self.position()).await? {
            let entry = serde_json::from_str(&body).map_err(|cause| JournalError::Unreadable {
                position: self.position() + 1,
                cause: cause.to_string(),
            })?;
            self.apply(Arc::new(entry));
        }
        Ok(())
    }

    pub fn position(&self) -> u64 {
        self.entries.len() as u64
    }

    pub fn after(&self, position: u64) -> &[Arc<Entry>] {
        usize::try_from(position).ok().and_then(|position| self.entries.get(position..)).unwrap_or_default()
    }

    /// From the first entry to the last, less the pauses before resumes.
    pub fn running_time(&self) -> Duration {
        let steps = self.entries.iter().zip(self.after(1)).filter(|(_, next)| !matches!(next.event, Event::Started(_)));
        let step_ms = steps.map(|(entry, next)| u64::try_from(next.time_ms.saturating_sub(entry.time_ms)).unwrap_or(0));
        Duration::from_millis(step_ms.sum())
    }

    pub fn last_reply(&self) -> Option<(u64, &Reply)> {
        match self.last_reply.as_deref()? {
            Entry { position, event: Event::Reply(reply), .. } => Some((*position, reply)),
            _ => None,
        }
    }

    pub fn call_from(&self, origin: CallOrigin) -> Option<(u64, &CallRecord)> {
        let position = *self.origins.get(&origin)?;
        Some((position, self.calls.get(&position)?))
    }

    /// Where the run began that this request asked for.
    pub fn start_of(&self, request: &str) -> Option<&Arc<Entry>> {
        let began = |entry: &&Arc<Entry>| matches!(&entry.event, Event::Started(setup) if setup.request == request);
        (!request.is_empty()).then(|| self.entries.iter().find(began))?
    }

    /// Whether something was sent to a target, and its end is not known.
    pub fn has_work_in_flight(&self) -> bool {
        self.calls.values().any(|call| call.dispatched.keys().any(|target| !call.reports.contains_key(target)))
    }

    pub(super) fn apply(&mut self, entry: Arc<Entry>) {
        if matches!(entry.event, Event::User { .. } | Event::Ended(_)) {
            (self.delegated, self.stopping, self.unanswered) = Default::default();
        }
        match &entry.event {
            Event::Started(setup) => self.start_run(setup),
            Event::Requested { tool, arguments } => self.request = Some((tool.clone(), arguments.clone())),
            Event::Briefed(briefing) => self.briefing = Some(briefing.clone()),
            Event::User { .. } => (self.unread, self.turns, self.failed_checks) = (true, 0, 0),
            Event::Notice(notice) => self.notice(notice),
            Event::Reply(reply) => {
                self.usage += reply.usage;
                self.turns += 1;
                self.unread = false;
                self.last_reply = Some(entry.clone());
            }
            Event::Spent(usage) => self.usage += *usage,
            Event::Resolved { targets } => {
                self.targets.extend(targets.iter().map(|target| (target.name.clone(), target.clone())));
            }
            Event::CallStarted(start) => self.start_call(entry.position, start),
            Event::Dispatched { call, target, worker } => {
                self.workers.insert(target.clone(), worker.clone());
                if let Some(call) = self.calls.get_mut(call) {
                    call.dispatched.insert(target.clone(), worker.clone());
                }
            }
            Event::InputSeen => self.input_seen = true,
            Event::TargetFinished { call, report } => {
                if let Some(state) = &report.state {
                    self.states.insert(report.target.clone(), state.clone());
                }
                if let Some(call) = self.calls.get_mut(call) {
                    call.reports.insert(report.target.clone(), report.clone());
                }
            }
            Event::CallFinished(end) => {
                if let Some(call) = self.calls.get_mut(&end.call) {
                    self.unread |= matches!(call.start.origin, CallOrigin::Model { .. });
                    call.dispatched = HashMap::new();
                    call.end = Some(end.clone());
                }
            }
            Event::ChildEnded(end) => {
                self.usage += end.usage;
                self.delegated += end.usage;
                if let Some(call) = self.calls.get_mut(&end.call) {
                    call.children.insert(end.index, ChildEnd::clone(end));
                }
            }
            Event::Allowed(allowance) => self.allowances.add(allowance, &entry.actor),
            Event::Todos(todos) => self.todos.clone_from(todos),
            Event::Watching(watch) => {
                self.watches.insert(watch.job.clone(), watch.clone());
            }
            Event::Ended(ending) => (self.ending, self.turns, self.failed_checks) = (Some(ending.clone()), 0, 0),
            Event::Stopping { gently } => self.stopping = Some(*gently),
            Event::Prompt(_) => drop(self.unanswered.insert(entry.position)),
            Event::Answer { prompt, .. } => drop(self.unanswered.remove(prompt)),
            Event::ChildStarted { .. } | Event::Compacted(_) => {}
        }
        self.entries.push(entry);
    }

    fn start_run(&mut self, setup: &Setup) {
        (self.setup, self.ending) = (setup.clone(), None);
        for (target, directory) in setup.subagent.iter().flat_map(|subagent| &subagent.directories) {
            let inherited = || ShellState { directory: directory.clone(), ..ShellState::default() };
            self.states.entry(target.clone()).or_insert_with(inherited);
        }
    }

    fn start_call(&mut self, position: u64, start: &CallStart) {
        let targets = start.targets.iter().filter_map(|name| self.targets.get(name).cloned()).collect();
        let (dispatched, reports, children) = Default::default();
        self.origins.insert(start.origin, position);
        self.calls
            .insert(position, CallRecord { start: start.clone(), targets, dispatched, reports, children, end: None });
    }

    fn notice(&mut self, notice: &Notice) {
        self.unread |= !notice.text.is_empty();
        match &notice.cause {
            NoticeCause::JobPrinted { job, offsets } => {
                if let Some(watch) = self.watches.get_mut(job) {
                    watch.offsets.extend(offsets.clone());
                }
            }
            NoticeCause::JobEnded { job } => {
                self.watches.remove(job);
            }
            NoticeCause::CheckFailed => self.failed_checks += 1,
            NoticeCause::ReplyCutOff | NoticeCause::SetupChanged => {}
        }
    }
}
