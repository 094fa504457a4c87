//! What a target's sandbox is to be, from its settings.

use posel_config::{NetworkPolicy, TargetConfig};
use serde_json::{Value, json};

use super::worker::PORT;

const MEGABYTES_PER_PROCESSOR: u64 = 2048;
/// What Vercel gives when nothing is asked for. A container's default would double it.
const USUAL_MEGABYTES: u64 = 4096;

/// The fields of a request to create it that never change afterwards.
pub(super) fn of(target: &TargetConfig) -> Value {
    let mut spec = json!({
        // By default Vercel takes a snapshot at every stop, and bills for keeping it.
        "persistent": false,
        "ports": [PORT],
        "resources": {"vcpus": processors(target)},
        "networkPolicy": match target.network_policy() {
            NetworkPolicy::Open => json!({"mode": "allow-all"}),
            NetworkPolicy::Blocked => json!({"mode": "deny-all"}),
            NetworkPolicy::Only { domains, cidrs } if cidrs.is_empty() => json!({"allow": domains}),
            NetworkPolicy::Only { domains, cidrs } => json!({"allow": domains, "subnets": {"allow": cidrs}}),
        },
    });
    match (&target.vercel_image, &target.vercel_runtime) {
        (Some(image), _) => spec["image"] = json!(image),
        (None, Some(runtime)) => spec["runtime"] = json!(runtime),
        (None, None) => {}
    }
    spec
}

/// Memory comes only with processors, and those come singly or in pairs.
fn processors(target: &TargetConfig) -> u64 {
    let is_default = target.container_memory == TargetConfig::default().container_memory;
    let megabytes = if is_default { USUAL_MEGABYTES } else { target.container_memory };
    match megabytes.div_ceil(MEGABYTES_PER_PROCESSOR).max(target.container_cpu.ceil() as u64) {
        0 | 1 => 1,
        several => several.saturating_add(several % 2),
    }
}
