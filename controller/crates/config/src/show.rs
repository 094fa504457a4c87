//! Every value in force, with where it came from.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    BackendKind, Loaded, McpServerConfig, TargetConfig, expand::references, hermes, holds_credential, is_credential,
};

const HIDDEN: &str = "***";

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Setting {
    /// Dotted, such as `terminal.timeout`.
    pub key: String,
    /// A scalar, a list of scalars or an empty map. A credential is `***`.
    pub value: Value,
    pub source: Source,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Default,
    Flag(&'static str),
    /// A line of `config.yaml`, and the variables that it refers to.
    File {
        line: usize,
        variables: Vec<(String, VariableSource)>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VariableSource {
    Environment,
    EnvFile,
    Unset,
}

impl fmt::Display for VariableSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Environment => "environment",
            Self::EnvFile => ".env",
            Self::Unset => "unset",
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Flag(flag) => f.write_str(flag),
            Self::File { line, variables } => {
                write!(f, "config.yaml:{line}")?;
                variables.iter().try_for_each(|(name, source)| write!(f, ", ${{{name}}} ({source})"))
            }
        }
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Loaded {
    /// The settings in the schema's order, unset ones included.
    pub fn settings(&self) -> Vec<Setting> {
        let mut tree = json!(self.config);
        tree["terminal"] = in_force(&self.config.terminal);
        for (name, target) in &self.config.targets {
            tree["targets"][name] = in_force(target);
        }
        let mut settings = Vec::new();
        self.flatten(&mut Vec::new(), tree, &mut settings);
        settings
    }

    fn flatten(&self, path: &mut Vec<String>, value: Value, settings: &mut Vec<Setting>) {
        let children: Vec<_> = match value {
            Value::Object(map) if !map.is_empty() => map.into_iter().collect(),
            Value::Array(items) if items.iter().any(Value::is_object) => {
                items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            mut value => {
                hide(path, &mut value);
                return settings.push(Setting { key: path.join("."), value, source: self.source(path) });
            }
        };
        for (key, child) in children {
            path.push(key);
            self.flatten(path, child, settings);
            path.pop();
        }
    }

    fn source(&self, path: &[String]) -> Source {
        let Some(node) = hermes::find(&self.root, path) else { return Source::Default };
        let items = (0..).map_while(|index: usize| node.get(&index.to_string()));
        let names = items.chain([node]).filter_map(|node| node.text()).flat_map(references);
        let variables = names.map(|name| (self.variables.source(&name), name)).map(|(source, name)| (name, source));
        Source::File { line: node.line, variables: variables.collect() }
    }
}

impl McpServerConfig {
    /// The entry as JSON, with `***` for what is a credential by its name or form.
    pub fn shown(&self) -> Value {
        let mut entry = json!(self);
        for (key, value) in entry.as_object_mut().into_iter().flatten() {
            match value {
                Value::Object(map) => map.iter_mut().for_each(|(key, value)| hide(std::slice::from_ref(key), value)),
                value => hide(std::slice::from_ref(key), value),
            }
        }
        entry
    }
}

/// A target serialises without its defaults. This adds those that its back end uses.
fn in_force(target: &TargetConfig) -> Value {
    let general = json!({"backend": target.backend, "cwd": target.cwd, "timeout": target.timeout});
    let own = match target.backend {
        BackendKind::Docker => json!({
            "lifetime_seconds": target.lifetime_seconds,
            "docker_image": target.image(),
            "docker_network": target.docker_network,
            "docker_mount_cwd_to_workspace": target.docker_mount_cwd_to_workspace,
            "docker_run_as_host_user": target.docker_run_as_host_user,
            "docker_persist_across_processes": target.docker_persist_across_processes,
            "docker_orphan_reaper": target.docker_orphan_reaper,
            "container_cpu": target.container_cpu,
            "container_memory": target.container_memory,
            "container_disk": target.container_disk,
            "container_persistent": target.container_persistent,
        }),
        BackendKind::Modal | BackendKind::VercelSandbox => json!({
            "lifetime_seconds": target.lifetime_seconds,
            "max_lifetime_seconds": target.max_lifetime(),
            "sandbox_network": target.sandbox_network,
            "container_cpu": target.container_cpu,
            "container_memory": target.container_memory,
        }),
        BackendKind::Ssh if target.ssh_password.is_some() => json!({"ssh_password": HIDDEN}),
        _ => Value::Null,
    };
    let parts = [general, own, json!(target)];
    let mut all: Value = parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
    if !target.ssh_options.is_empty() {
        all["ssh_options"] = target.ssh_options.iter().map(|(key, value)| format!("{key}={value}")).collect();
    }
    all
}

fn hide(path: &[String], value: &mut Value) {
    // These only say where a credential is, or how it is sent.
    let is_secret = |key: &String| is_credential(key) && !["auth", "key_env", "ssh_key"].contains(&key.as_str());
    match value {
        Value::String(text) if path.last().is_some_and(is_secret) || holds_credential(text) => *value = HIDDEN.into(),
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let text = item.as_str().unwrap_or_default();
                let (name, has_value) = text.split_once('=').map_or((text, false), |(name, _)| (name, true));
                let names_secret = is_credential(name) && (has_value || name.starts_with('-'));
                if follows_flag || holds_credential(text) {
                    *item = HIDDEN.into();
                } else if names_secret && has_value {
                    *item = format!("{name}={HIDDEN}").into();
                }
                follows_flag = names_secret && !has_value;
            }
        }
        _ => {}
    }
}
