use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use futures::{StreamExt, stream::FuturesUnordered};

use super::{PATIENCE, within};
use crate::{ClusterError, Endpoint, EtcdSettings, settings::read};

/// A client of the first member that answers. One that is given them all keeps sending requests to the dead.
pub async fn connect(settings: &EtcdSettings, probe: &str) -> Result<Client, ClusterError> {
    let attempt = async |endpoint: &Endpoint| {
        let options = options(settings, endpoint)?;
        let answered = async {
            let mut client = Client::connect([endpoint.to_string()], Some(options)).await?;
            client.get(probe, None).await.map(|_| client)
        };
        within(PATIENCE, answered).await
    };
    let mut attempts = FuturesUnordered::new();
    for endpoint in &settings.endpoints {
        attempts.push(async move { (endpoint, attempt(endpoint).await) });
    }
    let mut failures = Vec::new();
    while let Some((endpoint, result)) = attempts.next().await {
        match result {
            Err(ClusterError::Etcd(cause)) => failures.push(format!("{endpoint}: {cause}")),
            result => return result,
        }
    }
    failures.sort();
    Err(ClusterError::Etcd(failures.join("; ")))
}

/// The files are read at each connection, so that renewed certificates need no restart.
fn options(settings: &EtcdSettings, endpoint: &Endpoint) -> Result<ConnectOptions, ClusterError> {
    // A member that is cut off from the rest then ends its streams, where it would fall silent.
    let mut options = ConnectOptions::new().with_require_leader(true);
    if let Some((name, password)) = &settings.user {
        options = options.with_user(name, password).with_auto_token_refresh(true);
    }
    if !endpoint.encrypted {
        return Ok(options);
    }
    let mut tls = match &settings.authority {
        Some(path) => TlsOptions::new().ca_certificate(Certificate::from_pem(read(path)?)),
        None => TlsOptions::new().with_enabled_roots(),
    };
    if let Some((certificate, key)) = &settings.identity {
        tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
    }
    Ok(options.with_tls(tls))
}
