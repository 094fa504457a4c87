//! What is sent to the worker: the agent's state, the work, and the ticket that names it.

use posel_config::BackendKind;
use posel_inventory::Target;
use posel_proto::{self as proto, Context, Ticket, Work};

use super::Dispatch;
use crate::{
    fleet::Execution,
    guard, jobs,
    journal::{ShellState, WorkerIdentity, reveal},
    session::Session,
};

/// Where an agent with this state stands on `target`. Empty for the home directory.
pub fn directory(session: &Session, target: &Target, state: Option<&ShellState>) -> String {
    if let Some(state) = state.filter(|state| !state.directory.is_empty()) {
        return state.directory.clone();
    }
    let made = target.settings.workspace().unwrap_or_default();
    let start = if target.settings.backend == BackendKind::Local { session.setup.directory.as_str() } else { made };
    match target.settings.cwd.as_deref() {
        None | Some(".") => start.to_owned(),
        Some(cwd) if cwd.starts_with(['/', '~']) || start.is_empty() => cwd.to_owned(),
        Some(cwd) => format!("{start}/{cwd}"),
    }
}

/// For showing that the fault test notices a command that runs twice. A release build does not have it.
fn is_deduplication_off() -> bool {
    cfg!(debug_assertions) && std::env::var_os("POSEL_DEBUG_NO_DEDUPLICATION").is_some()
}

impl Dispatch<'_> {
    pub(super) fn context(&self, replaced: bool) -> Result<Context, String> {
        let (session, target) = (&self.call.session, self.target);
        let stored = session.journal.view().states.get(&target.name).filter(|_| !replaced).cloned();
        let mut state = stored.unwrap_or_default();
        for text in [&mut state.directory].into_iter().chain(state.exported.values_mut()) {
            reveal(session.masker(), text).map_err(|error| format!("the shell's state cannot be restored: {error}"))?;
        }
        let local = target.settings.backend == BackendKind::Local;
        state.directory = directory(session, target, Some(&state));
        Ok(Context {
            target: target.name.clone(),
            state: Some(proto::ShellState { directory: state.directory, exported: state.exported, unset: state.unset }),
            workdir: self.order.workdir.unwrap_or_default().to_owned(),
            base_environment: if local { session.environment.clone() } else { Vec::new() },
            secrets: guard::secrets_for(session, target, &(self.order.work)(target)),
        })
    }

    pub(super) fn execution(&self, worker: &WorkerIdentity, context: Context) -> Execution {
        let (session, order) = (&self.call.session, self.order);
        let epoch = session.journal.lease.epoch.cast_unsigned();
        let call = match order.repeatable || is_deduplication_off() {
            true => format!("{}.{epoch}.{}", self.call.position, session.next_number()),
            false => jobs::execution_name(self.call.position),
        };
        let ticket = Ticket { session: session.id.clone(), call, incarnation: worker.incarnation.clone(), epoch };
        let dial = session.dial(self.target, false, self.call.operator.clone());
        let mut execution = Execution::new(&session.controller, dial, ticket);
        execution.work = Some(Work { context: Some(context), kind: Some((order.work)(self.target)), sudo: order.sudo });
        execution.input = order.stdin.then(|| session.input.clone());
        execution.cancel = self.call.cancel.child_token();
        execution
    }
}
