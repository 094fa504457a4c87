use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use url::Url;

use crate::ClusterError;

/// How to reach etcd.
#[derive(Clone, Default)]
pub struct EtcdSettings {
    pub endpoints: Vec<Endpoint>,
    /// The authority that signed etcd's certificates, in PEM. Without it the system's are trusted.
    pub authority: Option<PathBuf>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// A name and its password.
    pub user: Option<(String, String)>,
}

/// One member of etcd.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub encrypted: bool,
    /// `HOST:PORT`.
    pub address: String,
}

impl EtcdSettings {
    /// Finds what is wrong before anything is contacted.
    pub fn check(&self) -> Result<(), ClusterError> {
        if cfg!(not(feature = "etcd")) {
            return Err(ClusterError::NotBuilt);
        }
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        for path in self.authority.iter().chain(identity) {
            read(path)?;
            if let Some(plain) = self.endpoints.iter().find(|endpoint| !endpoint.encrypted) {
                return Err(ClusterError::NotEncrypted(plain.to_string()));
            }
        }
        Ok(())
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, ClusterError> {
    std::fs::read(path).map_err(|cause| ClusterError::File { path: path.to_owned(), cause })
}

impl FromStr for Endpoint {
    type Err = ClusterError;

    /// As `etcdctl` does, it takes an address without a scheme for a plain one.
    fn from_str(text: &str) -> Result<Self, ClusterError> {
        if text.contains('@') {
            return Err(ClusterError::LoginInEndpoint);
        }
        let parse = || {
            let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
            let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            let address = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
            (url.path() == "/").then(|| Self { encrypted: url.scheme() == "https", address })
        };
        parse().ok_or_else(|| ClusterError::Endpoint(text.to_owned()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.encrypted { "https" } else { "http" }, self.address)
    }
}
