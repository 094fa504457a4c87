//! The hosts that the web tools and the browser may reach.

use std::{net::IpAddr, path::PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::yaml;

/// `true`, `false`, or the hosts and networks that are allowed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Vec<String>")]
pub enum PrivateUrls {
    All(bool),
    Listed(Vec<HostPattern>),
}

impl TryFrom<Vec<String>> for PrivateUrls {
    type Error = String;

    fn try_from(entries: Vec<String>) -> Result<Self, String> {
        if let [only] = entries.as_slice()
            && let Some(all) = yaml::boolean(only)
        {
            return Ok(Self::All(all));
        }
        entries.into_iter().map(HostPattern::try_from).collect::<Result<_, _>>().map(Self::Listed)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BlocklistConfig {
    /// Whether the list applies.
    pub enabled: bool,
    /// Each is blocked with its subdomains.
    pub domains: Vec<HostPattern>,
    /// Files with more of them, one a line.
    pub shared_files: Vec<PathBuf>,
}

impl Default for BlocklistConfig {
    fn default() -> Self {
        Self { enabled: true, domains: Vec::new(), shared_files: Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum HostPattern {
    Network(IpNet),
    /// In lower-case ASCII, without a final dot.
    Name(String),
    /// `*.NAME`.
    Below(String),
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(network) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self::Network(network));
        }
        let below = text.strip_prefix("*.");
        let host = match Url::parse(text) {
            Ok(url) if url.has_host() => url.host().map(|host| host.to_owned()),
            _ => Host::parse(below.unwrap_or(text)).ok(),
        };
        match host {
            Some(Host::Ipv4(address)) => Ok(Self::Network(IpAddr::from(address).into())),
            Some(Host::Ipv6(address)) => Ok(Self::Network(IpAddr::from(address).into())),
            Some(Host::Domain(name)) if !name.contains(['*', ',']) => {
                let name = name.trim_end_matches('.').to_owned();
                Ok(if below.is_some() { Self::Below(name) } else { Self::Name(name) })
            }
            _ => Err(format!("{text:?} is not a host without a port, `*.DOMAIN` or a network such as 10.0.0.0/8")),
        }
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        match pattern {
            HostPattern::Network(network) => network.to_string(),
            HostPattern::Name(name) => name,
            HostPattern::Below(name) => format!("*.{name}"),
        }
    }
}
