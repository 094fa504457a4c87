//! What containers and cloud sandboxes, the machines that Posel makes, take from a target's settings.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{BackendKind, TargetConfig};

/// The default of `lifetime_seconds` where an idle machine costs money.
pub(crate) const CLOUD_LIFETIME: u64 = 60;
/// Both vendors' ceiling.
pub(crate) const LONGEST_LIFETIME: u64 = 24 * 3600;
pub(crate) const LARGEST_POOL: u32 = 10_000;

/// Where a sandbox may connect to.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum NetworkPolicy {
    Open,
    Blocked,
    Only { domains: Vec<String>, cidrs: Vec<String> },
}

/// How Posel introduces itself to Modal, which has no client type for it. What is unset is told truthfully.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModalClientConfig {
    /// `x-modal-client-type`; 0 is "unspecified".
    pub r#type: u32,
    /// `x-modal-client-version`.
    pub version: Option<String>,
    /// `x-modal-libmodal-version`.
    pub library: Option<String>,
}

impl TargetConfig {
    /// Whether Posel makes the machine, and can make it again.
    pub fn is_disposable(&self) -> bool {
        self.backend.is_cloud() || (self.backend == BackendKind::Docker && self.docker_container.is_none())
    }

    /// Where commands start on a machine that Posel makes.
    pub fn workspace(&self) -> Option<&'static str> {
        let path = if self.backend == BackendKind::VercelSandbox { "/vercel/sandbox" } else { "/workspace" };
        self.is_disposable().then_some(path)
    }

    /// Seconds after which the vendor ends a sandbox, busy or not. Vercel's default is the most that every plan allows.
    pub fn max_lifetime(&self) -> u64 {
        self.max_lifetime_seconds.unwrap_or(if self.backend == BackendKind::VercelSandbox { 2700 } else { 3600 })
    }

    /// `docker_network: false` counts too, so that a change of back end opens nothing.
    pub fn network_policy(&self) -> NetworkPolicy {
        match &self.sandbox_allow {
            _ if !self.sandbox_network || !self.docker_network => NetworkPolicy::Blocked,
            None => NetworkPolicy::Open,
            Some(allowed) if allowed.is_empty() => NetworkPolicy::Blocked,
            Some(allowed) => NetworkPolicy::Only {
                domains: allowed.iter().filter(|entry| cidr(entry).is_none()).cloned().collect(),
                cidrs: allowed.iter().filter_map(|entry| cidr(entry)).collect(),
            },
        }
    }
}

fn cidr(entry: &str) -> Option<String> {
    let range = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)).ok()?;
    Some(range.trunc().to_string())
}

/// Whether it is an address, a range, or a domain that may begin with `*.`.
pub(crate) fn is_destination(entry: &str) -> bool {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let domain = entry.strip_prefix("*.").unwrap_or(entry);
    cidr(entry).is_some() || (domain.split('.').all(is_label) && domain.contains(char::is_alphabetic))
}
