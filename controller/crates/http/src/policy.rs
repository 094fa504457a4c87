//! Which servers a model may have the controller connect to.

use std::net::{IpAddr, SocketAddr};

use posel_config::{ConfigError, HostPattern, PrivateUrls, SecurityConfig, file};
use reqwest::ClientBuilder;
use url::{Host, Url};

use crate::is_public;

const MAX_LIST_MIB: u64 = 16;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0} is not a public address, and security.allow_private_urls does not allow it")]
    Private(IpAddr),
    #[error("{0} is on security.website_blocklist")]
    Blocked(String),
    #[error("{0} cannot be resolved: {1}")]
    Unresolved(String, String),
    #[error("only http and https URLs can be fetched, not {0}:")]
    Scheme(String),
}

#[derive(Debug, Clone)]
pub struct Policy {
    private: PrivateUrls,
    blocked: Vec<HostPattern>,
}

impl Policy {
    pub fn new(config: &SecurityConfig) -> Result<Self, ConfigError> {
        let (list, mut blocked) = (&config.website_blocklist, Vec::new());
        if list.enabled {
            blocked.clone_from(&list.domains);
            for path in &list.shared_files {
                let invalid = |problem| ConfigError::Invalid(format!("{}: {problem}", path.display()));
                let text = file::read_text(path, MAX_LIST_MIB)?;
                let entries = text.lines().filter_map(|line| line.split('#').next()).map(str::trim);
                for entry in entries.filter(|entry| !entry.is_empty()) {
                    blocked.push(entry.to_owned().try_into().map_err(invalid)?);
                }
            }
        }
        Ok(Self { private: config.allow_private_urls.clone(), blocked })
    }

    /// The permitted addresses of a host as a URL writes it: at least one. Dial these, and never the name.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Refusal> {
        let unresolved = |problem: &dyn ToString| Refusal::Unresolved(host.to_owned(), problem.to_string());
        let parsed = host.parse().map(Host::Ipv6).or_else(|_| Host::parse(host));
        let (name, found): (_, Vec<SocketAddr>) = match parsed.map_err(|error| unresolved(&error))? {
            Host::Ipv4(address) => (String::new(), vec![(address, port).into()]),
            Host::Ipv6(address) => (String::new(), vec![(address, port).into()]),
            Host::Domain(name) if self.blocks_name(&name) => return Err(Refusal::Blocked(name)),
            Host::Domain(name) => {
                let found = tokio::net::lookup_host((name.clone(), port)).await;
                (name, found.map_err(|error| unresolved(&error))?.collect())
            }
        };
        let mut refusal = unresolved(&"it has no address");
        let permitted =
            found.into_iter().filter(|found| self.check(&name, found.ip()).map_err(|why| refusal = why).is_ok());
        Some(permitted.collect::<Vec<_>>()).filter(|permitted| !permitted.is_empty()).ok_or(refusal)
    }

    /// A client that can dial only the permitted addresses of this URL's host. Each redirect needs a new one.
    pub async fn client_for(&self, url: &Url) -> Result<ClientBuilder, Refusal> {
        let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = host.ok_or_else(|| Refusal::Scheme(url.scheme().to_owned()))?;
        // A proxy would resolve the name again, and might get another answer.
        Ok(crate::client_for(url).no_proxy().resolve_to_addrs(host, &self.resolve(host, 0).await?))
    }

    pub fn blocks_name(&self, name: &str) -> bool {
        let name = name.trim_end_matches('.');
        self.blocked.iter().any(|pattern| match pattern {
            HostPattern::Name(domain) => name == domain || is_below(name, domain),
            HostPattern::Below(domain) => is_below(name, domain),
            HostPattern::Network(_) => false,
        })
    }

    fn check(&self, name: &str, address: IpAddr) -> Result<(), Refusal> {
        let (name, address) = (name.trim_end_matches('.'), address.to_canonical());
        let fits = |pattern: &HostPattern| match pattern {
            HostPattern::Network(network) => network.contains(&address),
            HostPattern::Name(host) => name == host,
            HostPattern::Below(domain) => is_below(name, domain),
        };
        match &self.private {
            _ if self.blocked.iter().any(fits) => Err(Refusal::Blocked(address.to_string())),
            _ if is_public(address) => Ok(()),
            PrivateUrls::All(true) => Ok(()),
            PrivateUrls::Listed(allowed) if allowed.iter().any(fits) => Ok(()),
            _ => Err(Refusal::Private(address)),
        }
    }
}

fn is_below(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(allowed: &str, blocked: &str) -> Policy {
        let entries = |list: &str| list.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let blocked = entries(blocked).into_iter().map(|entry| entry.try_into().unwrap()).collect();
        Policy { private: entries(allowed).try_into().unwrap(), blocked }
    }

    #[test]
    fn private_addresses_need_their_host_or_network_listed() {
        let policy = policy("10.1.0.0/16 Wiki.Corp *.lab fd00::1", "10.1.9.0/24");
        let permits = |name, address: &str| policy.check(name, address.parse().unwrap()).is_ok();
        assert!(permits("", "10.1.2.3") && permits("", "::ffff:10.1.2.3") && permits("", "fd00::1"));
        assert!(permits("wiki.corp.", "192.168.0.1") && permits("a.lab", "192.168.0.1"));
        assert!(!permits("", "10.2.0.1") && !permits("a.wiki.corp", "10.2.0.1") && !permits("slab", "10.2.0.1"));
        assert!(!permits("wiki.corp", "10.1.9.1"));
    }

    #[test]
    fn a_blocked_domain_takes_its_subdomains_with_it() {
        let policy = policy("true", "https://Example.org/path *.test");
        assert!(["example.org", "www.example.org.", "a.test"].iter().all(|name| policy.blocks_name(name)));
        assert!(!["notexample.org", "test"].iter().any(|name| policy.blocks_name(name)));
    }
}
