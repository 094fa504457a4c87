//! The YAML format, and the JSON of `ansible-inventory --list`, which has lists where YAML has maps.

use posel_config::{
    LineError, suggestion,
    yaml::{Duplicates, Node, Value},
};

use super::{
    graph::{ALL, Graph, GroupId},
    variables::Vars,
};

const NOTHING: &Node = &Node { line: 1, value: Value::Null };

pub(super) const DYNAMIC: &str =
    "dynamic inventories are not run; save the output of `ansible-inventory -i THIS --list`, and use that";

pub(super) fn read(text: &str, graph: &mut Graph) -> Result<(), LineError> {
    let root = Node::parse(text, Duplicates::LastWins)?;
    let groups = match &root.value {
        Value::Map(groups) => groups,
        Value::List(_) | Value::Null => return hosts(&root, ALL, graph),
        _ => return Err(root.error("expected groups, as in `all: {hosts: ...}`")),
    };
    if let Some(plugin) = groups.get("plugin").filter(|plugin| plugin.text().is_some()) {
        return Err(plugin.error(DYNAMIC));
    }
    for (name, node) in groups.iter().filter(|(name, _)| *name != "_meta") {
        group(name, node, graph)?;
    }
    for (name, _, node) in members(root.get("_meta").and_then(|meta| meta.get("hostvars")).unwrap_or(NOTHING))? {
        if let Some(host) = graph.hosts.get_mut(name) {
            host.vars.overlay(&Vars::from_node(node)?);
        }
    }
    Ok(())
}

fn group(name: &str, node: &Node, graph: &mut Graph) -> Result<GroupId, LineError> {
    let id = graph.group(name);
    let parts = match &node.value {
        Value::Map(parts) => parts,
        Value::List(_) | Value::Null => return hosts(node, id, graph).map(|()| id),
        _ => return Err(node.error(format!("the group `{name}` takes `hosts`, `vars` and `children`"))),
    };
    for (key, part) in parts.iter() {
        match key.as_str() {
            "hosts" => hosts(part, id, graph)?,
            "vars" => graph.groups[id].vars.overlay(&Vars::from_node(part)?),
            "children" => {
                for (name, _, node) in members(part)? {
                    let child = group(name, node, graph)?;
                    graph.add_child(id, child);
                }
            }
            // Ansible warns and goes on, and the hosts under a mistyped key go missing.
            _ => {
                let hint = suggestion(key, ["hosts", "vars", "children"]);
                return Err(
                    part.error(format!("the group `{name}` takes `hosts`, `vars` and `children`, not `{key}`{hint}"))
                );
            }
        }
    }
    Ok(id)
}

fn hosts(node: &Node, group: GroupId, graph: &mut Graph) -> Result<(), LineError> {
    members(node)?.into_iter().try_for_each(|(pattern, line, vars)| {
        graph.add_hosts(pattern, group, &Vars::from_node(vars)?).map_err(|message| LineError::new(line, message))
    })
}

/// The names in a map, a list or a single value, each with its line and what it is given.
fn members(node: &Node) -> Result<Vec<(&str, usize, &Node)>, LineError> {
    let items = match &node.value {
        Value::Map(map) => return Ok(map.iter().map(|(name, node)| (name.as_str(), node.line, node)).collect()),
        Value::Null => &[][..],
        Value::List(items) => items,
        _ => std::slice::from_ref(node),
    };
    items
        .iter()
        .map(|item| Ok((item.text().ok_or_else(|| item.error("expected a name"))?, item.line, NOTHING)))
        .collect()
}
