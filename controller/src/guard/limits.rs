//! What a token's limits mean for targets and calls. No approval or flag overrides them.

use std::sync::Arc;

use posel_config::{BackendKind, TargetConfig};
use posel_guard::{Effect, Judgement, Rule};
use posel_inventory::{Inventory, Origin, Selector, Target};

use super::subject::Subject;
use crate::{
    RequestError,
    journal::{Grant, Kind, Role},
    tools::{Action, ToolError},
};

/// A grant, ready to be asked about many targets.
pub struct Confinement<'a> {
    grant: &'a Grant,
    /// A selector that cannot be read matches nothing.
    on: Option<Option<Selector>>,
}

impl<'a> Confinement<'a> {
    pub fn of(grant: &'a Grant) -> Self {
        Self { grant, on: grant.on.as_ref().map(|on| on.parse().ok()) }
    }

    /// The targets of a selector. `all` means all that the token may use.
    pub fn select(&self, inventory: &Inventory, on: &str) -> Result<Vec<Arc<Target>>, RequestError> {
        let mut targets = inventory.select(on)?;
        if (on == "all" || on.starts_with("all,")) && targets.iter().any(|target| self.permits(target)) {
            targets.retain(|target| self.permits(target));
        }
        self.confine(targets)
    }

    /// The targets as the token's holder reaches them.
    pub fn confine(&self, targets: Vec<Arc<Target>>) -> Result<Vec<Arc<Target>>, RequestError> {
        targets.into_iter().map(|target| self.check(&target).map(|()| self.as_user(target))).collect()
    }

    pub fn permits(&self, target: &Target) -> bool {
        self.objection(target).is_none()
    }

    pub fn check(&self, target: &Target) -> Result<(), RequestError> {
        let denied = |why| RequestError::Denied(format!("this token may not use {}: {why}", target.name));
        self.objection(target).map_or(Ok(()), |why| Err(denied(why)))
    }

    fn objection(&self, target: &Target) -> Option<String> {
        let (grant, backend) = (self.grant, target.settings.backend);
        let selected = |on: &Option<Selector>| on.as_ref().is_some_and(|on| on.matches(target).certainly());
        Some(match grant {
            Grant { role: Role::Admin | Role::Viewer, .. } => return None,
            Grant { local: false, .. } if backend == BackendKind::Local => {
                "it is the controller's own machine; choose targets with --on".to_owned()
            }
            Grant { ad_hoc: false, .. } if matches!(target.origin, Origin::AdHoc | Origin::SshAlias) => {
                "it is not in the inventory".to_owned()
            }
            Grant { on: Some(on), .. } if !self.on.as_ref().is_some_and(selected) => format!("it is limited to `{on}`"),
            Grant { ssh_user: Some(user), .. } if backend != BackendKind::Ssh => {
                format!("it is limited to SSH as {user}")
            }
            _ => return None,
        })
    }

    fn as_user(&self, target: Arc<Target>) -> Arc<Target> {
        if self.grant.ssh_user.is_none() || self.grant.ssh_user == target.settings.ssh_user {
            return target;
        }
        let mut settings =
            TargetConfig { ssh_user: self.grant.ssh_user.clone(), ssh_password: None, ..(*target.settings).clone() };
        settings.ssh_options.retain(|(option, _)| !option.eq_ignore_ascii_case("user"));
        Arc::new(Target { settings: settings.into(), ..(*target).clone() })
    }
}

/// Refuses a call that the session's token does not allow.
pub(super) fn enforce(subject: &Subject) -> Result<(), ToolError> {
    let session = subject.session;
    let grant = &session.setup.grant;
    if grant.is_admin() {
        return Ok(());
    }
    // A job's targets come from its record, and not through a selector.
    let confinement = Confinement::of(grant);
    subject.plan.targets.iter().try_for_each(|target| confinement.check(target))?;

    let stands_for = match session.setup.kind {
        Kind::Cp => Some("write_file"),
        _ => matches!(subject.plan.action, Action::Run { .. }).then_some("terminal"),
    };
    if stands_for.is_some_and(|tool| !session.toolbox.is_granted(tool)) {
        return Err(ToolError::failed("denied: this token's toolsets do not cover it"));
    }

    let rules = |effect, patterns: &[String]| -> Vec<Rule> {
        patterns.iter().map(|pattern| Rule { effect, tool: None, command: Some(pattern.clone()) }).collect()
    };
    let (denied, allowed) = (rules(Effect::Deny, &grant.deny), rules(Effect::Allow, &grant.allow));
    for target in subject.places().iter().filter(|_| !denied.is_empty() || !allowed.is_empty()) {
        let (tool, text, judgement) = (&subject.request.tool, &subject.text, subject.judgement(target));
        if let Some(Rule { command: Some(pattern), .. }) = posel_guard::decide(&denied, tool, text, &judgement) {
            return Err(ToolError::failed(format!("denied by this token's rule `{pattern}`")));
        }
        let covered = match subject.plan.action {
            Action::Look | Action::Wait | Action::Delegate | Action::Read { .. } | Action::Fetch { .. } => true,
            Action::Run { .. } => {
                // Unlike an approval rule, this list makes no exception for commands that only read.
                let mut strict = Judgement::clone(&judgement);
                strict.commands.iter_mut().for_each(|command| command.read_only = false);
                posel_guard::decide(&allowed, tool, text, &strict).is_some()
            }
            _ => false,
        };
        if !allowed.is_empty() && !covered {
            return Err(ToolError::failed(format!("denied: this token may only run `{}`", grant.allow.join("`, `"))));
        }
    }
    Ok(())
}
