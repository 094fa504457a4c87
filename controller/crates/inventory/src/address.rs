//! Targets that need no entry: `ssh://[user@]host[:port]` and `docker://IMAGE`.

use posel_config::{BackendKind, NetworkPolicy, TargetConfig};

use crate::range;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("an address is ssh://[user@]host[:port] or docker://IMAGE")]
    Malformed,
    #[error("a port is a number from 1 to 65535")]
    Port,
    #[error(transparent)]
    Range(#[from] range::RangeError),
}

/// The addresses that a term stands for: it may hold ranges.
pub(crate) fn expand(term: &str) -> Result<Vec<String>, AddressError> {
    let addresses = match settings(term, &TargetConfig::default()) {
        Ok(_) => vec![term.to_owned()],
        Err(_) => range::expand(term)?,
    };
    addresses.iter().try_for_each(|address| settings(address, &TargetConfig::default()).map(drop))?;
    Ok(addresses)
}

/// A container takes the `terminal` section's restrictions, but none of its mounts or variables.
pub(crate) fn settings(address: &str, terminal: &TargetConfig) -> Result<TargetConfig, AddressError> {
    let general = TargetConfig { timeout: terminal.timeout, ..TargetConfig::default() };
    match address.split_once("://") {
        Some(("ssh", login)) => {
            let login = login.strip_suffix('/').unwrap_or(login);
            let (user, place) = login.rsplit_once('@').map_or((None, login), |(user, place)| (Some(user), place));
            let (host, port) = split_port(place)?;
            if !is_word(host, ":%") || !user.is_none_or(|user| is_word(user, "@+\\$")) {
                return Err(AddressError::Malformed);
            }
            Ok(TargetConfig {
                backend: BackendKind::Ssh,
                ssh_host: Some(host.to_owned()),
                ssh_user: user.map(str::to_owned),
                ssh_port: port,
                ..general
            })
        }
        Some(("docker", image)) if is_word(image, ":/@") => Ok(TargetConfig {
            backend: BackendKind::Docker,
            docker_image: Some(image.to_owned()),
            docker_network: terminal.network_policy() == NetworkPolicy::Open,
            lifetime_seconds: terminal.lifetime_seconds,
            container_cpu: terminal.container_cpu,
            container_memory: terminal.container_memory,
            container_disk: terminal.container_disk,
            ..general
        }),
        _ => Err(AddressError::Malformed),
    }
}

/// Reads `host`, `host:22`, `::1` and `[::1]:22`. The colons of a range in `host` are left alone.
pub(crate) fn split_port(place: &str) -> Result<(&str, Option<u16>), AddressError> {
    let is_ipv6 = |host: &str| host.split('%').next().is_some_and(|host| host.parse::<std::net::Ipv6Addr>().is_ok());
    let bracketed = place.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|(host, _)| is_ipv6(host));
    let (host, port) = match (bracketed, place.rsplit_once(':')) {
        (Some((host, "")), _) => return Ok((host, None)),
        (Some((host, rest)), _) => (host, rest.strip_prefix(':').ok_or(AddressError::Malformed)?),
        (None, Some((host, port))) if !port.contains(']') && !has_bare_colon(host) => (host, port),
        _ => return Ok((place, None)),
    };
    port.parse().ok().filter(|port| *port > 0).map(|port| (host, Some(port))).ok_or(AddressError::Port)
}

fn has_bare_colon(host: &str) -> bool {
    host.split(['[', ']']).step_by(2).any(|outside| outside.contains(':'))
}

fn is_word(text: &str, also: &str) -> bool {
    text.starts_with(|c| c != '-') && text.chars().all(|c| c.is_alphanumeric() || "._-".contains(c) || also.contains(c))
}
