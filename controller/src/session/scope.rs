//! Which targets a session's calls go to, and may go to.

use std::{collections::HashSet, sync::Arc};

use posel_config::TargetConfig;
use posel_inventory::{Origin, Target, fold_names};

use super::Session;
use crate::{
    RequestError,
    guard::Confinement,
    journal::{Actor, Event, conceal_target, reveal_target},
};

impl Session {
    /// The targets of a call whose `on` is this.
    pub fn select(&self, on: Option<&str>) -> Result<Vec<Arc<Target>>, RequestError> {
        let on = on.map(str::trim).filter(|on| !on.is_empty());
        let (Some(scope), on) = (&self.setup.scope, on) else { return self.select_unscoped(on) };
        let Some(on) = on.filter(|on| *on != "all") else {
            return self.confinement().confine(self.recorded_targets(scope));
        };

        let allowed: HashSet<&str> = scope.iter().map(String::as_str).collect();
        let (inside, outside): (Vec<_>, Vec<_>) =
            self.inventory.select(on)?.into_iter().partition(|target| allowed.contains(target.name.as_str()));
        if !outside.is_empty() && (inside.is_empty() || !on.starts_with("all,")) {
            return Err(RequestError::Denied(format!(
                "{} is outside this session's targets, which are {}; `all` means those, and `all,&TERM` narrows them",
                fold_names(&outside.iter().map(|target| target.name.as_str()).collect::<Vec<_>>()),
                fold_names(&scope.iter().map(String::as_str).collect::<Vec<_>>()),
            )));
        }
        self.confinement().confine(self.recorded_targets(inside.iter().map(|target| &target.name)))
    }

    fn confinement(&self) -> Confinement<'_> {
        Confinement::of(&self.setup.grant)
    }

    fn select_unscoped(&self, on: Option<&str>) -> Result<Vec<Arc<Target>>, RequestError> {
        let default = self.inventory.default_target();
        let Some(on) = on.filter(|on| *on != default.name) else { return self.confinement().confine(vec![default]) };
        let targets = self.confinement().select(&self.inventory, on)?;
        // Whoever points `terminal` at a container or another host means to keep the agent off this one.
        let escapes = default.origin != Origin::Local && targets.iter().any(|target| target.origin == Origin::Local);
        if escapes && self.setup.kind.has_agent() {
            return Err(RequestError::Denied(format!("`local` is not a target here; the default is {}", default.name)));
        }
        Ok(targets)
    }

    /// Every target that the session may use without asking.
    pub fn known_targets(&self) -> Result<Vec<Arc<Target>>, RequestError> {
        if let Some(scope) = &self.setup.scope {
            return Ok(self.recorded_targets(scope));
        }
        let default = self.inventory.default_target();
        let listed = self.inventory.list()?.into_iter();
        let others = listed.filter(|target| matches!(target.origin, Origin::Inventory | Origin::Joined));
        let all = [default.clone()].into_iter().chain(others.filter(|target| target.name != default.name));
        let confinement = self.confinement();
        Ok(all.filter(|target| confinement.permits(target)).collect())
    }

    /// Journals those of `targets` that are new or have changed.
    pub fn record_targets(&self, targets: &[Arc<Target>]) {
        let is_new = |target: &&Arc<Target>| {
            let Some(recorded) = self.journal.view().targets.get(&target.name).cloned() else { return true };
            recorded != **target && {
                let mut concealed = Arc::clone(target);
                conceal_target(self.masker(), &mut concealed);
                recorded != concealed
            }
        };
        let targets: Vec<_> = targets.iter().filter(is_new).cloned().collect();
        if !targets.is_empty() {
            self.journal.record(Actor::Posel, Event::Resolved { targets });
        }
    }

    fn recorded_targets<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<Arc<Target>> {
        let recorded = names.into_iter().filter_map(|name| self.journal.view().targets.get(name).cloned());
        self.revealed(recorded)
    }

    /// Targets from the journal, ready for use.
    pub fn revealed(&self, recorded: impl IntoIterator<Item = Arc<Target>>) -> Vec<Arc<Target>> {
        let reveal = |mut target: Arc<Target>| {
            reveal_target(self.masker(), &mut target);
            // A password from the inventory is never stored. It is good for the same host and account only.
            let same_but_password = |current: &Arc<Target>| {
                let password = current.settings.ssh_password.clone();
                password.is_some()
                    && *current.settings == TargetConfig { ssh_password: password, ..(*target.settings).clone() }
            };
            self.inventory.named(&target.name).ok().flatten().filter(same_but_password).unwrap_or(target)
        };
        recorded.into_iter().map(reveal).collect()
    }
}
