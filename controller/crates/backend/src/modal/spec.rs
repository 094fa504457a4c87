//! What a target's sandbox is to be, from its settings.

use posel_config::{NetworkPolicy, TargetConfig};
use serde::Serialize;

use super::messages::{ALLOWLIST, BLOCKED, NetworkAccess, OPEN, Resources, Sandbox};
use crate::ConnectError;
use crate::carried::Carried;
use crate::launch::Launch;
use crate::lifecycle::Plan;

/// Where the main process waits for the worker.
pub(super) const HANDOVER_PATH: &str = "/.posel-worker";
const ARCHITECTURE: &str = "x86_64";
/// However short the idle time, a new sandbox waits this long for its first connection.
const LEAST_PATIENCE_SECONDS: u64 = 15;

/// Every setting that is fixed when the sandbox is made.
#[derive(Serialize)]
pub(super) struct Spec {
    pub image: String,
    workspace: &'static str,
    millicores: u32,
    megabytes: u32,
    network: NetworkPolicy,
    idle_seconds: u64,
    lifetime_seconds: u32,
}

impl Spec {
    pub fn new(target: &TargetConfig) -> Self {
        Self {
            image: target.image().into(),
            workspace: target.workspace().unwrap_or("/"),
            millicores: (target.container_cpu * 1000.0).ceil() as u32,
            megabytes: target.container_memory.try_into().unwrap_or(u32::MAX),
            network: target.network_policy(),
            idle_seconds: target.lifetime_seconds,
            lifetime_seconds: target.max_lifetime().try_into().unwrap_or(u32::MAX),
        }
    }

    /// The sandbox ends with its worker, so one whose controller has died needs nobody to reap it.
    pub fn definition(&self, plan: &Plan, image_id: String, launch: &Launch) -> Result<Sandbox, ConnectError> {
        let patience = self.idle_seconds.clamp(LEAST_PATIENCE_SECONDS, u32::MAX.into()) * 10;
        let main = ["sh", "-c", include_str!("main.sh"), "sh", self.workspace, HANDOVER_PATH, &patience.to_string()];
        let flags = launch.arguments(Carried::for_architecture(ARCHITECTURE)?.hash());
        let (network_access_type, allowed_domains, allowed_cidrs) = match self.network.clone() {
            NetworkPolicy::Open => (OPEN, Vec::new(), Vec::new()),
            NetworkPolicy::Blocked => (BLOCKED, Vec::new(), Vec::new()),
            NetworkPolicy::Only { domains, cidrs } => (ALLOWLIST, domains, cidrs),
        };
        Ok(Sandbox {
            entrypoint_args: main.into_iter().map(String::from).chain(flags).collect(),
            image_id,
            // Modal bills for use above what was asked for, so that is also the cap.
            resources: Some(Resources {
                memory_mb: self.megabytes,
                memory_mb_max: self.megabytes,
                milli_cpu: self.millicores,
                milli_cpu_max: self.millicores,
            }),
            timeout_secs: self.lifetime_seconds,
            network_access: Some(NetworkAccess { network_access_type, allowed_cidrs, allowed_domains }),
            name: plan.name.clone(),
        })
    }
}
