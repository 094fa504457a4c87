//! The address that a controller gives its peers when it is told none.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use posel_cluster::EtcdSettings;

/// The one that it listens on or, if that is every address, the one from which it reaches etcd.
pub async fn default_address(listening: SocketAddr, etcd: &EtcdSettings) -> SocketAddr {
    if !listening.ip().is_unspecified() {
        return listening;
    }
    for endpoint in &etcd.endpoints {
        let resolved = tokio::net::lookup_host(&endpoint.address).await.into_iter().flatten();
        let mut sources = resolved.filter(|address| address.is_ipv4() || listening.is_ipv6()).filter_map(source_for);
        if let Some(source) = sources.find(|source| !source.is_loopback()) {
            return SocketAddr::new(source, listening.port());
        }
    }
    SocketAddr::new(Ipv4Addr::LOCALHOST.into(), listening.port())
}

/// Connecting a datagram socket only looks up the route.
fn source_for(destination: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr = if destination.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(destination).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
