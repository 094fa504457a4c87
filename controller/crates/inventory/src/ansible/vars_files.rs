//! The `group_vars` and `host_vars` directories beside an inventory.

use std::{collections::HashMap, path::Path};

use posel_config::{
    ConfigError,
    yaml::{Duplicates, Node},
};

use super::{
    graph::Graph,
    source::{Reader, extension},
    variables::{VAULT_HEADER, Vars},
};

/// Of `web`, `web.yml`, `web.yaml` and `web.json`, Ansible reads only the first that exists.
const SUFFIXES: [&str; 4] = ["", ".yml", ".yaml", ".json"];

pub(super) struct VarsDirectory {
    pub groups: HashMap<String, Vars>,
    pub hosts: HashMap<String, Vars>,
}

impl VarsDirectory {
    pub fn read(root: &Path, graph: &Graph, reader: &mut Reader) -> Result<Self, ConfigError> {
        Ok(Self {
            groups: read_all(&root.join("group_vars"), graph.groups.keys(), reader)?,
            hosts: read_all(&root.join("host_vars"), graph.hosts.keys(), reader)?,
        })
    }
}

fn read_all<'a>(
    dir: &Path,
    names: impl Iterator<Item = &'a String>,
    reader: &mut Reader,
) -> Result<HashMap<String, Vars>, ConfigError> {
    let entries = reader.entries(dir)?;
    let entries: HashMap<_, _> = entries.iter().filter_map(|path| Some((path.file_name()?.to_str()?, path))).collect();
    let mut found = HashMap::new();
    for name in names.take_while(|_| !entries.is_empty()) {
        if let Some(path) = SUFFIXES.iter().find_map(|suffix| entries.get(format!("{name}{suffix}").as_str())) {
            found.insert(name.clone(), read_one(path, reader)?);
        }
    }
    Ok(found)
}

fn read_one(path: &Path, reader: &mut Reader) -> Result<Vars, ConfigError> {
    let mut vars = Vars::default();
    for file in reader.files(path, &|path| ["", "yml", "yaml", "json"].contains(&extension(path)), 0)? {
        let text = reader.text(&file)?;
        if !text.starts_with(VAULT_HEADER) {
            let read = Node::parse(&text, Duplicates::LastWins).and_then(|root| Vars::from_node(&root));
            vars.overlay(&read.map_err(|error| error.in_file(&file))?);
        } else if file != path && holds_only_secrets(&file) {
            reader.notices.push(format!("{}: vault-encrypted, and not read", file.display()));
        } else {
            vars.overlay(&Vars::sealed(&file));
        }
    }
    Ok(vars)
}

/// By Ansible's convention `NAME/vault.yml` holds secrets, and a plain file beside it the variables that use them.
fn holds_only_secrets(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.contains("vault") || name.contains("secret")
}
