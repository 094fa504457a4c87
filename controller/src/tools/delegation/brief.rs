//! A sub-agent's setup: its parent's, narrowed by its task.

use std::sync::Arc;

use posel_inventory::Target;

use super::{DelegateTask, Role, given};
use crate::{
    journal::{Kind, Lineage, Setup, Subagent},
    session::{Amendments, Session},
    tools::Builtin,
};

/// They talk to the operator, or outlast the task.
const WITHHELD_TOOLSETS: [&str; 3] = ["clarify", "memory", "cronjob"];

pub struct Brief<'a> {
    task: &'a DelegateTask,
    pub name: String,
    /// Its only targets, if it is confined; or why it has none.
    scope: Result<Option<Vec<Arc<Target>>>, String>,
}

impl<'a> Brief<'a> {
    pub fn new(task: &'a DelegateTask, name: String, scope: Result<Option<Vec<Arc<Target>>>, String>) -> Self {
        Self { task, name, scope }
    }

    pub fn goal(&self) -> &str {
        given(&self.task.goal).unwrap_or_default()
    }

    /// It is made afresh on a resume, so that what has changed for the parent holds for the child too.
    pub fn setup(&self, parent: &Session, lineage: Lineage) -> Result<(Setup, Amendments), String> {
        let (task, settings) = (self.task, &parent.config().delegation);
        let targets = self.scope.clone()?;

        let mut withheld_toolsets = parent.setup.withheld_toolsets.clone();
        let may_delegate = settings.orchestrator_enabled && lineage.depth < settings.max_spawn_depth;
        let delegation = (!may_delegate || task.role == Some(Role::Leaf)).then_some(DelegateTask::TOOLSET);
        withheld_toolsets.extend(WITHHELD_TOOLSETS.into_iter().chain(delegation).map(str::to_owned));
        let mut toolset_limits = parent.setup.toolset_limits.clone();
        toolset_limits.extend((!task.toolsets.is_empty()).then(|| task.toolsets.clone()));

        let limits = [task.timeout, Some(settings.child_timeout_seconds)].into_iter().flatten();
        let subagent = Subagent {
            lineage,
            model: given(&task.model).map(str::to_owned),
            timeout_seconds: limits.filter(|seconds| *seconds > 0).min(),
            directories: directories(parent, targets.as_deref()),
        };
        let turns = task.max_iterations.filter(|turns| *turns > 0).unwrap_or(u32::MAX).min(settings.max_iterations);
        let setup = Setup {
            kind: Kind::Agent,
            scope: None,
            toolset_limits,
            withheld_toolsets,
            max_turns: Some(turns),
            verify: task.verify.iter().filter(|command| !command.trim().is_empty()).cloned().collect(),
            subagent: Some(subagent),
            ..parent.setup.clone()
        };
        let context = given(&task.context).map(|context| format!("\n\nContext:\n{context}")).unwrap_or_default();
        Ok((setup, Amendments { task: Some(format!("{}{context}", self.goal())), targets, ..Amendments::default() }))
    }
}

fn directories(parent: &Session, targets: Option<&[Arc<Target>]>) -> std::collections::BTreeMap<String, String> {
    let states = &parent.journal.view().states;
    let names: Vec<_> = match targets {
        Some(targets) => targets.iter().map(|target| &target.name).collect(),
        None => states.keys().collect(),
    };
    names.into_iter().filter_map(|name| Some((name.clone(), states.get(name)?.directory.clone()))).collect()
}
