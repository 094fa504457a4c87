//! What a server offers, and the copy of that from which later starts need no server.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::Arc,
    time::Duration,
};

use posel_config::McpToolsConfig;
use posel_guard::{Masker, glob_matches};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Tool, error::shortened, names::tool_names};

const MAX_WARNINGS: usize = 10;
const NAME_BYTES: usize = 80;

#[derive(Debug, Default, PartialEq)]
pub struct Catalogue {
    pub tools: Vec<Arc<Tool>>,
    /// Each completes "the MCP server `NAME` …".
    pub warnings: Vec<String>,
}

/// What a server sent.
pub(crate) struct Listing {
    pub tools: Vec<Value>,
    pub has_resources: bool,
}

impl Catalogue {
    pub(crate) fn new(label: &str, listing: &Listing, wanted: &McpToolsConfig, masker: &Masker) -> Self {
        let (mut tools, mut warnings, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for entry in &listing.tools {
            let Some(name) = entry["name"].as_str().filter(|name| !name.is_empty()) else {
                warnings.push("has a tool without a name, which is left out".to_owned());
                continue;
            };
            let tool = match seen.insert(name) {
                _ if !is_wanted(wanted, name) => continue,
                true => Tool::listed(name, entry, masker),
                false => Err("an earlier one has the same name".to_owned()),
            };
            match tool {
                Ok(tool) => tools.push(tool),
                Err(why) => {
                    warnings.push(format!("has a tool `{}` that is left out: {why}", shortened(name, NAME_BYTES)))
                }
            }
        }
        let unmatched =
            wanted.include.iter().flatten().filter(|pattern| !seen.iter().any(|name| matches(pattern, name)));
        warnings.extend(unmatched.map(|pattern| format!("has no tool `{pattern}`, which `tools.include` names")));
        warnings.truncate(MAX_WARNINGS);

        if listing.has_resources && wanted.resources {
            for mut tool in Tool::for_resources(label) {
                if seen.contains(tool.name.as_str()) {
                    tool.name.insert_str(0, "mcp_");
                }
                tools.extend((!seen.contains(tool.name.as_str())).then_some(tool));
            }
        }
        let names = tool_names(label, &tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>());
        let tools = tools.into_iter().zip(names).map(|(tool, name)| Arc::new(Tool { name, ..tool })).collect();
        Self { tools, warnings }
    }
}

pub(crate) fn is_wanted(wanted: &McpToolsConfig, name: &str) -> bool {
    match &wanted.include {
        Some(patterns) => patterns.iter().any(|pattern| matches(pattern, name)),
        None => !wanted.exclude.iter().any(|pattern| matches(pattern, name)),
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || glob_matches(pattern, name)
}

/// What is known of a server without asking it.
#[derive(Clone, Default)]
pub(crate) struct Knowledge {
    pub catalogue: Option<Arc<Catalogue>>,
    pub setback: Option<Setback>,
}

/// The last attempt to connect, if it came to nothing.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setback {
    pub problem: String,
    pub took: Duration,
}

/// The file's first line. Each tool's schema follows on a line of its own, so that loading parses none.
#[derive(Serialize, Deserialize)]
struct Head<T> {
    settings: String,
    setback: Option<Setback>,
    tools: Option<Vec<T>>,
    warnings: Vec<String>,
}

impl Knowledge {
    /// Nothing, unless the file is whole and was written for these settings.
    pub fn load(path: &Path, settings: &str) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        let mut lines = text.lines();
        let head: Head<Tool> = serde_json::from_str(lines.next()?).ok()?;
        let with_schema = |tool| Some(Arc::new(Tool { schema: lines.next()?.to_owned(), ..tool }));
        let catalogue = match head.tools {
            Some(tools) => {
                let tools = tools.into_iter().map(with_schema).collect::<Option<_>>()?;
                Some(Arc::new(Catalogue { tools, warnings: head.warnings }))
            }
            None => None,
        };
        (head.settings == settings && text.ends_with('\n')).then_some(Self { catalogue, setback: head.setback })
    }

    pub fn save(&self, path: &Path, settings: &str) -> io::Result<()> {
        let catalogue = self.catalogue.as_deref();
        let head = Head {
            settings: settings.to_owned(),
            setback: self.setback.clone(),
            tools: catalogue.map(|catalogue| catalogue.tools.clone()),
            warnings: catalogue.map(|catalogue| catalogue.warnings.clone()).unwrap_or_default(),
        };
        let mut text = serde_json::to_string(&head)? + "\n";
        text.extend(head.tools.iter().flatten().flat_map(|tool| [&tool.schema, "\n"]));
        replace_privately(path, &text)
    }
}

/// Replaces a file in one step, with one that only its owner can read.
pub(crate) fn replace_privately(path: &Path, text: &str) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}
