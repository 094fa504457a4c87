use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::ModalClientConfig;

/// How one target is reached: `terminal`, or an entry of `targets`.
///
/// It is journalled with every dispatch, so defaults are left out when it is serialised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetConfig {
    /// How the target is reached.
    pub backend: BackendKind,
    /// Where sessions start, as a path on the target.
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    /// Seconds for an agent's foreground command.
    #[serde(skip_serializing_if = "is::<TIMEOUT>")]
    pub timeout: u64,
    /// Seconds after which an idle container or sandbox is released.
    #[serde(skip_serializing_if = "is::<LIFETIME>")]
    pub lifetime_seconds: u64,
    /// Variables that every command gets.
    #[serde(skip_serializing_if = "is_default")]
    pub env_passthrough: Vec<String>,
    /// For selectors such as `role=web`.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Makes the entry a pool of so many containers or sandboxes.
    #[serde(skip_serializing_if = "is_default")]
    pub count: Option<u32>,

    /// What `ssh` would be given. Every SSH target of an inventory has it. What is unset below, ssh_config decides.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_host: Option<String>,
    /// As `ssh -l`.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_user: Option<String>,
    /// As `ssh -p`.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_port: Option<u16>,
    /// As `ssh -i`.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_key: Option<PathBuf>,
    /// As `ssh -F`. Every SSH target of an inventory inherits the top-level key.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_config: Option<PathBuf>,
    /// As `ssh -o KEY=VALUE`, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_options: Vec<(String, String)>,
    /// The account's password, usually as `${NAME}`.
    #[serde(skip_serializing)]
    pub ssh_password: Option<Password>,

    /// Read it through [`TargetConfig::image`].
    #[serde(skip_serializing_if = "is_default")]
    pub docker_image: Option<String>,
    /// An existing container to use, in place of one made from an image.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_container: Option<String>,
    /// As `docker run -u`.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_user: Option<String>,
    /// As `docker run -v`.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_volumes: Vec<String>,
    /// Variables with their values.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_env: BTreeMap<String, String>,
    /// Variables and secrets that are passed in by name.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_forward_env: Vec<String>,
    /// Whether the container has a network.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub docker_network: bool,
    /// Mounts the controller's directory at `/workspace`.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_mount_cwd_to_workspace: bool,
    /// Runs as the controller's user and group.
    #[serde(skip_serializing_if = "is_default")]
    pub docker_run_as_host_user: bool,
    /// When off, each session has a container of its own.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub docker_persist_across_processes: bool,
    /// Whether containers that a crash left are removed.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub docker_orphan_reaper: bool,
    /// Cores. For the three limits, 0 is no limit.
    #[serde(skip_serializing_if = "is_one")]
    pub container_cpu: f64,
    /// Megabytes.
    #[serde(skip_serializing_if = "is::<MEMORY>")]
    pub container_memory: u64,
    /// Megabytes.
    #[serde(skip_serializing_if = "is::<DISK>")]
    pub container_disk: u64,
    /// Whether a named target keeps `/workspace` in a volume.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub container_persistent: bool,

    /// Seconds after which the vendor ends a sandbox, busy or not: 3600 on Modal and 2700 on Vercel unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub max_lifetime_seconds: Option<u64>,
    /// Whether a sandbox may make connections.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub sandbox_network: bool,
    /// The only domains, addresses and ranges that a sandbox may reach.
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox_allow: Option<Vec<String>>,
    /// A public registry's image for a Modal sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub modal_image: Option<String>,
    /// The Modal app that holds the sandboxes: `posel` unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub modal_app: Option<String>,
    /// How Posel introduces itself to Modal.
    #[serde(skip_serializing_if = "is_default")]
    pub modal_client: ModalClientConfig,
    /// An image in Vercel's registry.
    #[serde(skip_serializing_if = "is_default")]
    pub vercel_image: Option<String>,
    /// Vercel's older way to choose an image, such as `node24`.
    #[serde(skip_serializing_if = "is_default")]
    pub vercel_runtime: Option<String>,
}

const TIMEOUT: u64 = 180;
const LIFETIME: u64 = 300;
const MEMORY: u64 = 5_120;
const DISK: u64 = 51_200;
const IMAGE: &str = "nikolaik/python-nodejs:python3.11-nodejs20";

impl Default for TargetConfig {
    fn default() -> Self {
        Self {
            backend: BackendKind::Local,
            cwd: None,
            timeout: TIMEOUT,
            lifetime_seconds: LIFETIME,
            env_passthrough: Vec::new(),
            labels: BTreeMap::new(),
            count: None,
            ssh_host: None,
            ssh_user: None,
            ssh_port: None,
            ssh_key: None,
            ssh_config: None,
            ssh_options: Vec::new(),
            ssh_password: None,
            docker_image: None,
            docker_container: None,
            docker_user: None,
            docker_volumes: Vec::new(),
            docker_env: BTreeMap::new(),
            docker_forward_env: Vec::new(),
            docker_network: true,
            docker_mount_cwd_to_workspace: false,
            docker_run_as_host_user: false,
            docker_persist_across_processes: true,
            docker_orphan_reaper: true,
            container_cpu: 1.0,
            container_memory: MEMORY,
            container_disk: DISK,
            container_persistent: true,
            max_lifetime_seconds: None,
            sandbox_network: true,
            sandbox_allow: None,
            modal_image: None,
            modal_app: None,
            modal_client: ModalClientConfig::default(),
            vercel_image: None,
            vercel_runtime: None,
        }
    }
}

impl TargetConfig {
    /// The image that a container or a Modal sandbox is made from.
    pub fn image(&self) -> &str {
        let image = if self.backend == BackendKind::Modal { &self.modal_image } else { &self.docker_image };
        image.as_deref().unwrap_or(IMAGE)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is<const DEFAULT: u64>(value: &u64) -> bool {
    *value == DEFAULT
}

fn is_one(value: &f64) -> bool {
    *value == 1.0
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackendKind {
    #[default]
    Local,
    Ssh,
    Docker,
    Modal,
    VercelSandbox,
    Joined,
}

impl BackendKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Ssh => "ssh",
            Self::Docker => "docker",
            Self::Modal => "modal",
            Self::VercelSandbox => "vercel_sandbox",
            Self::Joined => "joined",
        }
    }

    /// Whether its machines are a vendor's, and cost money while they exist.
    pub fn is_cloud(self) -> bool {
        matches!(self, Self::Modal | Self::VercelSandbox)
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Text that can be neither serialised nor printed.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Password(String);

impl Password {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
