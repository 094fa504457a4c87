//! Ansible inventories. Each format fills one [`Graph`] of hosts and groups, which then gives the targets.

mod connection;
mod graph;
mod ini;
mod source;
mod ssh_args;
mod variables;
mod vars_files;
mod yaml;

use std::collections::{BTreeSet, HashMap};

use posel_config::{ConfigError, Watch};

pub(crate) use self::ini::without_comment;
use self::{
    graph::{Graph, Host},
    source::Reader,
    variables::Vars,
    vars_files::VarsDirectory,
};
use crate::{MAX_VALUES, Origin, Target};

pub(crate) struct Hosts {
    pub targets: Vec<Target>,
    pub notices: Vec<String>,
    pub watch: Watch,
}

pub(crate) fn read(sources: &[String]) -> Result<Hosts, ConfigError> {
    let mut reader = Reader::default();
    let mut graph = Graph::default();
    let mut roots = Vec::new();
    for source in sources {
        roots.extend(reader.read_source(source, &mut graph)?.filter(|root| !roots.contains(root)));
    }
    let mut directories = Vec::new();
    for root in &roots {
        directories.push(VarsDirectory::read(root, &graph, &mut reader)?);
    }

    let ranks = graph.ranks()?;
    let mut inherited = HashMap::new();
    let mut targets = Vec::new();
    let mut values = 0;
    for (name, host) in &graph.hosts {
        let (groups, from_groups) =
            inherited.entry(&host.groups).or_insert_with(|| inherit(host, &graph, &ranks, &directories));
        let mut vars = from_groups.clone();
        let from_files = directories.iter().filter_map(|directory| directory.hosts.get(name));
        [&host.vars].into_iter().chain(from_files).for_each(|layer| vars.overlay(layer));
        let (settings, refusal) = connection::settings(name, &vars, &roots);
        let (labels, opaque_labels) = vars.labels();
        let target = Target::new(name, settings, Origin::Inventory);
        let target = Target { labels, opaque_labels, groups: groups.clone(), refusal, ..target };
        values += target.weight().max(vars.len() + groups.len());
        if values > MAX_VALUES {
            return Err(ConfigError::Invalid(format!(
                "the inventory is past the limit of {MAX_VALUES} variables and groups, counted over all hosts"
            )));
        }
        targets.push(target);
    }
    Ok(Hosts { targets, notices: reader.notices, watch: reader.watch })
}

/// A host's groups, and their variables. As in Ansible, any `group_vars` file wins over the inventory's own.
fn inherit(host: &Host, graph: &Graph, ranks: &[usize], directories: &[VarsDirectory]) -> (BTreeSet<String>, Vars) {
    let groups = graph.groups_of(host, ranks);
    let mut vars = Vars::default();
    groups.iter().for_each(|(_, group)| vars.overlay(&group.vars));
    let (all, others) = groups.split_at(1);
    for groups in [all, others] {
        for directory in directories {
            groups.iter().filter_map(|(name, _)| directory.groups.get(*name)).for_each(|layer| vars.overlay(layer));
        }
    }
    (others.iter().map(|(name, _)| (*name).to_owned()).collect(), vars)
}
