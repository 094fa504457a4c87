//! What an agent may do without being asked again. It is in the journal so that it outlasts a resume.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Actor;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allowance {
    /// The call with this digest was approved for the session, on these targets.
    Call { call: String, targets: Vec<String> },
    /// So was contacting these targets, which are not in the inventory.
    Reach { targets: Vec<String> },
    /// The one target on which harmless changes need no approval.
    FirstChange { target: String },
}

#[derive(Default)]
pub struct Allowances {
    /// For each call, its targets and who approved each.
    calls: HashMap<String, HashMap<String, Actor>>,
    pub reachable: HashSet<String>,
    pub first_changed: Option<String>,
}

impl Allowances {
    pub(super) fn add(&mut self, allowance: &Allowance, by: &Actor) {
        match allowance.clone() {
            Allowance::Call { call, targets } => {
                self.calls.entry(call).or_default().extend(targets.into_iter().map(|target| (target, by.clone())));
            }
            Allowance::Reach { targets } => self.reachable.extend(targets),
            Allowance::FirstChange { target } => self.first_changed = Some(target),
        }
    }

    /// Who approved `call`, if it is approved on all of `targets`.
    pub fn approver(&self, call: &str, targets: &[String]) -> Option<&str> {
        let approved = self.calls.get(call)?;
        targets.iter().try_fold(None, |_, target| approved.get(target).map(Some))?.map(Actor::name)
    }
}
