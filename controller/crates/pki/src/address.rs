use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::Url;

use crate::PkiError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a controller listens: `https://HOST:PORT`, or just `HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    host: ServerName<'static>,
    port: u16,
}

impl Address {
    pub async fn connect(&self, config: Arc<ClientConfig>) -> io::Result<TlsStream<TcpStream>> {
        let connect = async {
            let stream = TcpStream::connect((&*self.host.to_str(), self.port)).await?;
            stream.set_nodelay(true)?;
            TlsConnector::from(config).connect(self.host.clone(), stream).await
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether an error of [`connect`](Self::connect) means that another than the pinned controller answered.
    pub fn is_stranger(error: &io::Error) -> bool {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        matches!(cause, Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)))
    }
}

impl FromStr for Address {
    type Err = PkiError;

    fn from_str(text: &str) -> Result<Self, PkiError> {
        let parse = || {
            let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
            let url = url.ok().filter(|url| url.scheme() == "https" && url.path() == "/")?;
            let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
            Some(Self { host: host.try_into().ok()?, port: url.port_or_known_default()? })
        };
        parse().ok_or_else(|| PkiError::MalformedAddress(text.into()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.to_str() {
            host if host.contains(':') => write!(f, "https://[{host}]:{}", self.port),
            host => write!(f, "https://{host}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tls_addresses_are_read() {
        for (text, expected) in [
            ("ctl.example:7443", Some("https://ctl.example:7443")),
            ("https://ctl.example/", Some("https://ctl.example:443")),
            ("https://[::1]:7443", Some("https://[::1]:7443")),
            ("http://ctl.example:7443", None),
            ("https://ctl.example/path", None),
            ("ctl.example:99999", None),
            ("", None),
        ] {
            assert_eq!(text.parse::<Address>().ok().map(|address| address.to_string()).as_deref(), expected, "{text}");
        }
    }
}
