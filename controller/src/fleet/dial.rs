//! From a target to what its back end needs.

use std::sync::Arc;

use async_trait::async_trait;
use posel_backend::{Dial, Operator};
use posel_config::BackendKind;
use posel_inventory::{Origin, Target};
use posel_store::{JobFilter, SessionRow};

use crate::{Controller, jobs, session::Session};

/// Whether Posel makes the target's machine, and can make it again.
pub fn is_disposable(target: &Target) -> bool {
    target.settings.is_disposable()
}

/// The session that the target's machine belongs to, if it is not shared. A tree of sub-agents has one.
pub fn owner(target: &Target, session: &str) -> Option<String> {
    let own = target.origin == Origin::AdHoc || !target.settings.docker_persist_across_processes;
    (own && is_disposable(target)).then(|| SessionRow::root_id(session).to_owned())
}

/// Without `provision`, a container or sandbox that is not there stays so.
pub fn dial(target: &Target, session: &str, provision: bool, operator: Arc<dyn Operator>) -> Dial {
    Dial {
        name: target.name.clone(),
        settings: target.settings.clone(),
        owner: owner(target, session),
        machine: None,
        provision,
        operator,
    }
}

impl Controller {
    /// In a cluster, the machine whose `local` this target is, if that is another than this one.
    pub(crate) fn other_machine(&self, target: &Target, began_on: &str) -> Option<String> {
        let is_other = target.settings.backend == BackendKind::Local && began_on != self.machine;
        (is_other && self.is_clustered()).then(|| began_on.to_owned())
    }
}

impl Session {
    pub fn dial(&self, target: &Target, provision: bool, operator: Arc<dyn Operator>) -> Dial {
        let machine = self.controller.other_machine(target, &self.setup.machine);
        Dial { machine, ..dial(target, &self.id, provision, operator) }
    }
}

/// Gives up the machines of a session that has ended, except those on which a job still runs.
pub async fn release_ad_hoc(session: &Session) {
    let owned = owned_by(session);
    if owned.is_empty() {
        return;
    }
    let Ok(jobs) = jobs::list(&session.controller, JobFilter::Session(&session.id)).await else { return };
    let busy = |target: &Target| jobs.iter().any(|job| job.target.name == target.name && job.may_be_running());
    let release = async |target: &Arc<Target>| {
        session.controller.links.release(&dial(target, &session.id, false, Arc::new(Unattended))).await;
    };
    futures::future::join_all(owned.iter().filter(|target| !busy(target)).map(release)).await;
}

/// Holds the links to a session's own containers, whose workers would otherwise exit when idle. A sandbox would bill.
pub async fn keep_ad_hoc(session: &Session) -> std::convert::Infallible {
    let dials: Vec<_> = owned_by(session)
        .iter()
        .filter(|target| !target.settings.backend.is_cloud())
        .map(|target| dial(target, &session.id, false, Arc::new(Unattended)))
        .collect();
    let _held = futures::future::join_all(dials.iter().map(|dial| session.controller.links.get(dial))).await;
    std::future::pending().await
}

fn owned_by(session: &Session) -> Vec<Arc<Target>> {
    let recorded: Vec<_> = session.journal.view().targets.values().cloned().collect();
    session.revealed(recorded.into_iter().filter(|target| owner(target, &session.id).is_some()))
}

/// Raises the limit on open files where the usual one (256 on macOS) is too low for so many targets.
pub fn allow_connections(targets: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|files| files / 8 < targets as u64) {
        // macOS reports no maximum, and refuses more than this. If it fails, the reports will say so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
    }
}

/// For connections that nobody is waiting at.
pub struct Unattended;

#[async_trait]
impl Operator for Unattended {
    fn attended(&self) -> bool {
        false
    }

    async fn confirm(&self, _question: &str, _detail: &str) -> bool {
        false
    }

    async fn secret(&self, _question: &str) -> Option<String> {
        None
    }

    fn progress(&self, _text: &str) {}
}
