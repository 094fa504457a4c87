//! Hosts and groups, as the inventory's files declare them.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use posel_config::ConfigError;

use super::variables::{Var, Vars};
use crate::{MAX_TARGETS, MAX_VALUES, address::split_port, check_name, range};

pub(super) type GroupId = usize;

pub(super) const ALL: GroupId = 0;
const UNGROUPED: GroupId = 1;
const MAX_DEPTH: usize = 64;

pub(super) struct Graph {
    pub hosts: IndexMap<String, Host>,
    pub groups: IndexMap<String, Group>,
    /// How much the host lines have added so far.
    values: usize,
}

#[derive(Default)]
pub(super) struct Host {
    /// Those that list it themselves, other than `all` and `ungrouped`.
    pub groups: BTreeSet<GroupId>,
    pub vars: Vars,
}

#[derive(Default)]
pub(super) struct Group {
    pub parents: BTreeSet<GroupId>,
    pub vars: Vars,
}

impl Default for Graph {
    fn default() -> Self {
        let groups = ["all", "ungrouped"].map(|name| (name.to_owned(), Group::default()));
        Self { hosts: IndexMap::new(), groups: groups.into(), values: 0 }
    }
}

impl Graph {
    /// The group of that name, made if need be.
    pub fn group(&mut self, name: &str) -> GroupId {
        self.groups.get_index_of(name).unwrap_or_else(|| self.groups.insert_full(name.to_owned(), Group::default()).0)
    }

    pub fn add_child(&mut self, parent: GroupId, child: GroupId) {
        if parent != ALL {
            self.groups[child].parents.insert(parent);
        }
    }

    /// Adds the hosts of a pattern such as `web[01:20]:2222`.
    pub fn add_hosts(&mut self, pattern: &str, group: GroupId, vars: &Vars) -> Result<(), String> {
        let invalid = |cause: &dyn ToString| format!("not a host: {}", cause.to_string());
        let (pattern, port) = split_port(pattern).map_err(|error| invalid(&error))?;
        let names = range::expand(pattern).map_err(|error| invalid(&error))?;
        self.values += names.len() * (1 + vars.len());
        for name in names {
            // Its message would quote the line, and a misplaced line may hold a password.
            if name.contains('=') {
                return Err("expected a host, found a variable; a group's go under [GROUP:vars]".to_owned());
            }
            check_name(&name).map_err(|error| error.to_string())?;
            let host = self.hosts.entry(name).or_insert_with(|| {
                let port = port.map(|port| ("ansible_port", Var::Text(port.to_string().into())));
                Host { groups: BTreeSet::new(), vars: port.into_iter().collect() }
            });
            host.groups.extend(Some(group).filter(|group| ![ALL, UNGROUPED].contains(group)));
            host.vars.overlay(vars);
            if self.hosts.len() > MAX_TARGETS || self.values > MAX_VALUES {
                return Err(format!("past the limit of {MAX_TARGETS} hosts or {MAX_VALUES} variables"));
            }
        }
        Ok(())
    }

    /// Each group's place in Ansible's order of precedence: by depth, then `ansible_group_priority`, then name.
    pub fn ranks(&self) -> Result<Vec<usize>, ConfigError> {
        let mut depths = vec![None; self.groups.len()];
        let mut order = Vec::new();
        for (id, (name, group)) in self.groups.iter().enumerate() {
            let priority =
                group.vars.text("ansible_group_priority").and_then(|text| text.parse().ok()).unwrap_or(1_i64);
            order.push((id != ALL, self.depth(id, &mut depths, 0)?, priority, name, id));
        }
        order.sort_unstable();
        let mut ranks = vec![0; order.len()];
        for (rank, (.., id)) in order.into_iter().enumerate() {
            ranks[id] = rank;
        }
        Ok(ranks)
    }

    fn depth(&self, id: GroupId, known: &mut [Option<usize>], climbed: usize) -> Result<usize, ConfigError> {
        if let Some(depth) = known[id] {
            return Ok(depth);
        }
        let mut depth = 0;
        if climbed <= MAX_DEPTH {
            for parent in &self.groups[id].parents {
                depth = depth.max(1 + self.depth(*parent, known, climbed + 1)?);
            }
        }
        if climbed.max(depth) > MAX_DEPTH {
            let name = self.groups.get_index(id).map_or("", |(name, _)| name);
            return Err(ConfigError::Invalid(format!(
                "the inventory's group `{name}` is its own child, or is nested deeper than {MAX_DEPTH} levels"
            )));
        }
        known[id] = Some(depth);
        Ok(depth)
    }

    /// Every group that holds the host, from `all` to the one whose variables win.
    pub fn groups_of(&self, host: &Host, ranks: &[usize]) -> Vec<(&str, &Group)> {
        let mut found = BTreeSet::from([(ranks[ALL], ALL)]);
        let mut pending: Vec<_> =
            host.groups.iter().copied().chain(host.groups.is_empty().then_some(UNGROUPED)).collect();
        while let Some(id) = pending.pop() {
            if found.insert((ranks[id], id)) {
                pending.extend(&self.groups[id].parents);
            }
        }
        found
            .iter()
            .filter_map(|(_, id)| self.groups.get_index(*id))
            .map(|(name, group)| (name.as_str(), group))
            .collect()
    }
}
