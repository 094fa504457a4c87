//! What a target's container is to be, from its settings.

use std::collections::{BTreeMap, HashMap};

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, Mount, MountType, MountVolumeOptions, SystemInfo,
};
use posel_config::TargetConfig;
use serde::Serialize;

use crate::launch::Launch;
use crate::lifecycle::{Plan, STORE_TAG, TARGET_TAG, object_name};
use crate::{ConnectError, Dial, Settings};

pub(super) const WORKER_PATH: &str = "/.posel/posel-worker";
pub(super) const WORKSPACE: &str = "/workspace";

/// What package managers and edits that keep a file's metadata need, and KILL for children that change their user.
const CAPABILITIES: [&str; 7] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"];
const MAX_PROCESSES: i64 = 1024;

/// Every setting that is fixed when the container is made.
#[derive(Serialize)]
pub(super) struct Spec {
    pub image: String,
    pub user: Option<String>,
    environment: BTreeMap<String, String>,
    binds: Vec<String>,
    anonymous_volumes: Vec<String>,
    workspace_volume: Option<String>,
    network: bool,
    cores: f64,
    memory_megabytes: u64,
    disk_megabytes: u64,
}

impl Spec {
    pub fn new(settings: &Settings, dial: &Dial) -> Result<Self, ConnectError> {
        let target = &dial.settings;
        let (binds, anonymous_volumes) = volumes(target)?.into_iter().partition(|volume| volume.contains(':'));
        let mut spec = Self {
            image: target.image().into(),
            user: user(target),
            environment: target.docker_env.clone(),
            binds,
            anonymous_volumes,
            workspace_volume: None,
            network: target.docker_network,
            cores: target.container_cpu,
            memory_megabytes: target.container_memory,
            disk_megabytes: target.container_disk,
        };
        if target.container_persistent && !dial.name.starts_with("docker://") && spec.owns_workspace() {
            spec.workspace_volume = Some(object_name(settings, dial, None));
        }
        Ok(spec)
    }

    /// False if the user has mounted something of their own there.
    pub fn owns_workspace(&self) -> bool {
        let destinations = self.binds.iter().filter_map(|bind| bind.split(':').nth(1));
        let mut destinations = destinations.chain(self.anonymous_volumes.iter().map(String::as_str));
        !destinations.any(|path| path.trim_end_matches('/') == WORKSPACE)
    }

    /// The worker is the main process and the engine removes the container when that exits, so a container
    /// whose controller has died needs nobody to reap it.
    pub fn body(
        &self,
        settings: &Settings,
        dial: &Dial,
        plan: &Plan,
        build: &str,
        engine: &SystemInfo,
    ) -> ContainerCreateBody {
        let labels: HashMap<_, _> = plan.tags.clone().into_iter().collect();
        let mut shared_labels = labels.clone();
        shared_labels.retain(|key, _| [STORE_TAG, TARGET_TAG].contains(&key.as_str()));
        let workspace = self.workspace_volume.clone().map(|volume| Mount {
            typ: Some(MountType::VOLUME),
            source: Some(volume),
            target: Some(WORKSPACE.into()),
            volume_options: Some(MountVolumeOptions { labels: Some(shared_labels), ..Default::default() }),
            ..Default::default()
        });

        ContainerCreateBody {
            image: Some(self.image.clone()),
            entrypoint: Some([WORKER_PATH, "serve", "--lease"].map(String::from).into()),
            cmd: Some(Launch::new(settings, dial).arguments(build)),
            user: self.user.clone(),
            env: Some(self.environment.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            working_dir: Some(WORKSPACE.into()),
            volumes: Some(self.anonymous_volumes.clone()),
            labels: Some(labels),
            // The image's check is for a program that is not running.
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
            host_config: Some(HostConfig {
                init: Some(true),
                auto_remove: Some(true),
                cap_drop: Some(vec!["ALL".into()]),
                cap_add: Some(CAPABILITIES.map(String::from).into()),
                security_opt: Some(vec!["no-new-privileges".into()]),
                network_mode: (!self.network).then(|| "none".into()),
                binds: Some(self.binds.clone()),
                mounts: Some(workspace.into_iter().collect()),
                ..self
                    .limits(engine, |limit| dial.operator.progress(&format!("this Docker engine cannot limit {limit}")))
            }),
            ..Default::default()
        }
    }

    /// The limits that the engine can enforce. It would refuse the container over some of the others.
    fn limits(&self, engine: &SystemInfo, unenforced: impl Fn(&str)) -> HostConfig {
        let enforced = |wanted: bool, supported: Option<bool>, limit| {
            if wanted && supported == Some(false) {
                unenforced(limit);
            }
            wanted && supported != Some(false)
        };
        let cores = engine.ncpu.map_or(self.cores, |present| self.cores.min(present as f64));
        let memory = i64::try_from(self.memory_megabytes.saturating_mul(1 << 20)).unwrap_or(i64::MAX);
        let memory = enforced(memory > 0, engine.memory_limit, "memory").then_some(memory);
        // Few engines have quotas, so only a limit that somebody chose is worth a word.
        let quotas = has_quotas(engine);
        let disk_wanted =
            self.disk_megabytes > 0 && (quotas || self.disk_megabytes != TargetConfig::default().container_disk);
        HostConfig {
            nano_cpus: enforced(cores > 0.0, engine.cpu_cfs_quota, "CPU").then_some((cores * 1e9) as i64),
            memory,
            memory_swap: memory.filter(|_| engine.swap_limit == Some(true)),
            pids_limit: enforced(true, engine.pids_limit, "processes").then_some(MAX_PROCESSES),
            storage_opt: enforced(disk_wanted, Some(quotas), "disk space")
                .then(|| [("size".into(), format!("{}m", self.disk_megabytes))].into()),
            ..Default::default()
        }
    }
}

fn has_quotas(engine: &SystemInfo) -> bool {
    let on_xfs = engine.driver_status.iter().flatten().any(|entry| entry == &["Backing Filesystem", "xfs"]);
    matches!((engine.driver.as_deref(), on_xfs), (Some("btrfs" | "zfs"), _) | (Some("overlay2"), true))
}

pub(super) fn user(target: &TargetConfig) -> Option<String> {
    let host_user = || format!("{}:{}", rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    target.docker_user.clone().or_else(|| target.docker_run_as_host_user.then(host_user))
}

/// `docker_volumes` and the working directory, with host paths made absolute as the engine needs them.
fn volumes(target: &TargetConfig) -> Result<Vec<String>, ConnectError> {
    let mounted = target.docker_mount_cwd_to_workspace.then(|| format!(".:{WORKSPACE}"));
    let resolve = |volume: &String| match volume.split_once(':') {
        Some((source, rest)) if source.starts_with(['.', '~']) => {
            let directory = std::env::current_dir()
                .map_err(|error| ConnectError::Refused(format!("cannot mount {volume}: {error}")))?;
            Ok(format!("{}:{rest}", posel_config::file::resolve_path(source, &directory).display()))
        }
        _ => Ok(volume.clone()),
    };
    target.docker_volumes.iter().chain(&mounted).map(resolve).collect()
}
