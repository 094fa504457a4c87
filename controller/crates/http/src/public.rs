//! Reaching a server that somebody less trusted has named, without reaching into the controller's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::ClientBuilder;
use url::{Host, Url};

#[derive(Debug, thiserror::Error)]
pub enum NotPublic {
    #[error("{0} is not a public address")]
    Private(IpAddr),
    #[error("the server's name cannot be resolved: {0}")]
    Unresolved(#[from] std::io::Error),
}

/// As [`crate::client_for`], if the server has only public addresses. The client keeps to those that were checked.
pub async fn public_client_for(url: &Url) -> Result<ClientBuilder, NotPublic> {
    let addresses: Vec<SocketAddr> = match url.host() {
        Some(Host::Ipv4(address)) => vec![(address, 0).into()],
        Some(Host::Ipv6(address)) => vec![(address, 0).into()],
        _ => tokio::net::lookup_host((url.host_str().unwrap_or_default(), 0)).await?.collect(),
    };
    match addresses.iter().map(SocketAddr::ip).find(|address| !is_public(*address)) {
        Some(address) => Err(NotPublic::Private(address)),
        None => Ok(crate::client_for(url).resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)),
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // This network, loopback, multicast and reserved; carriers' shared range; protocol assignments; benchmarks.
    let special =
        matches!(address.octets(), [0 | 127 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
    !(special || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry. Teredo hides it.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_global_addresses_are_public() {
        let is_public = |address: &str| super::is_public(address.parse().unwrap());
        let private = "0.0.0.0 127.1.2.3 10.0.0.1 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 255.255.255.255 \
                       :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1::";
        private.split_whitespace().for_each(|address| assert!(!is_public(address), "{address}"));
        "172.32.0.1 100.128.0.1 2a00::1 64:ff9b::ac20:1".split(' ').for_each(|address| assert!(is_public(address)));
    }
}
