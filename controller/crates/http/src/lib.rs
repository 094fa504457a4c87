//! The HTTP client set-up that every outgoing request shares.

mod policy;
mod public;

use std::{error::Error, time::Duration};

use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

pub use self::{
    policy::{Policy, Refusal},
    public::{NotPublic, is_public, public_client_for},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client for any server.
pub fn client() -> ClientBuilder {
    // This fails only if the process has a provider already.
    #[expect(deprecated, reason = "ring is the one provider that builds with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().user_agent(concat!("posel/", env!("CARGO_PKG_VERSION"))).connect_timeout(CONNECT_TIMEOUT)
}

/// A client for the server at `url` alone. It follows no redirect, which would carry keys and data to a server
/// that nobody chose.
pub fn client_for(url: &Url) -> ClientBuilder {
    let mut builder = client().redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than the rest of start-up.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Transport errors wrap the one sentence that helps in several that do not.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
