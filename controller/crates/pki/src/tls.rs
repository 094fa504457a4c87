use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme};

use crate::authority::CONTROLLER_NAME;
use crate::key::parse_certificate;
use crate::{Authority, MachineKey, Pin, PkiError};

/// What a connection to the controller's one port is for. ALPN tells them apart.
pub enum Protocol<'a> {
    Grpc,
    /// A joined machine's stream, on which the controller is the client.
    Link {
        key: &'a MachineKey,
        certificate_pem: &'a str,
    },
}

impl Protocol<'_> {
    const GRPC: &'static [u8] = b"h2";
    pub const LINK: &'static [u8] = b"posel-link/1";
    /// gRPC from another controller of the cluster.
    pub const PEER: &'static [u8] = b"posel-peer/1";
}

/// For a controller that clients without a pin know as one of `hosts`.
///
/// A client need not show a certificate, but one that it shows must be the authority's.
pub fn server_config(authority: &Authority, hosts: &[String]) -> Result<ServerConfig, PkiError> {
    let (chain, key) = authority.issue_controller(hosts)?;
    let clients = WebPkiClientVerifier::builder_with_provider(roots(&authority.certificate)?.into(), provider());
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.allow_unauthenticated().build()?)
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![Protocol::GRPC.into(), Protocol::LINK.into(), Protocol::PEER.into()];
    Ok(config)
}

/// For a client that trusts the pinned authority's controllers, at whatever address, and nobody else.
pub fn client_config(pin: Pin, protocol: Protocol<'_>) -> Result<ClientConfig, PkiError> {
    let builder = trusting(pin)?;
    let (mut config, alpn) = match protocol {
        Protocol::Grpc => (builder.with_no_client_auth(), Protocol::GRPC),
        Protocol::Link { key, certificate_pem } => {
            (builder.with_client_auth_cert(vec![parse_certificate(certificate_pem)?], key.der())?, Protocol::LINK)
        }
    };
    config.alpn_protocols = vec![alpn.into()];
    Ok(config)
}

/// For a controller that calls the others of its cluster.
pub fn peer_config(authority: &Authority) -> Result<ClientConfig, PkiError> {
    let (chain, key) = authority.issue_controller(&[])?;
    let mut config = trusting(authority.pin())?.with_client_auth_cert(chain, key)?;
    config.alpn_protocols = vec![Protocol::PEER.into()];
    Ok(config)
}

/// Whether a certificate that the authority has signed is a controller's. A worker's has no alternative names.
pub fn is_controller(certificate: &CertificateDer<'_>) -> bool {
    ParsedCertificate::try_from(certificate).is_ok_and(|certificate| names_controller(&certificate).is_ok())
}

fn names_controller(certificate: &ParsedCertificate<'_>) -> Result<(), Error> {
    let name = ServerName::try_from(CONTROLLER_NAME).map_err(|error| Error::General(error.to_string()))?;
    verify_server_name(certificate, &name)
}

fn trusting(pin: Pin) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    let builder = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&rustls::version::TLS13])?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(Pinned { pin, provider: provider() })))
}

#[expect(deprecated, reason = "ring is the one provider that builds with only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(authority: &CertificateDer<'_>) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.clone())?;
    Ok(roots)
}

/// Picks the authority out of the chain that the server sends, and then verifies as usual.
#[derive(Debug)]
struct Pinned {
    pin: Pin,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _address: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let authority = chain.iter().find(|certificate| Pin::of(certificate) == self.pin);
        let roots = roots(authority.ok_or(rustls::CertificateError::UnknownIssuer)?)?;
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&certificate, &roots, &[], now, algorithms)?;
        names_controller(&certificate)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;
    use crate::{Holder, KeyRequest};

    /// Whom the server takes the client for, if both ends accept each other.
    async fn handshake(server: ServerConfig, client: ClientConfig) -> std::io::Result<Option<Holder>> {
        let (near, far) = tokio::io::duplex(1 << 16);
        let connect = TlsConnector::from(Arc::new(client)).connect("anywhere.example".try_into().unwrap(), near);
        let (_client, server) = tokio::try_join!(connect, TlsAcceptor::from(Arc::new(server)).accept(far))?;
        Ok(server.get_ref().1.peer_certificates().map(|chain| Holder::of(&chain[0]).unwrap()))
    }

    fn worker_of(authority: &Authority) -> (MachineKey, String, Holder) {
        let key = MachineKey::generate().unwrap();
        let request = KeyRequest::verify(&key.request().unwrap()).unwrap();
        let certificate = authority.issue_worker(CONTROLLER_NAME, &request).unwrap();
        (key, certificate, Holder { name: CONTROLLER_NAME.into(), fingerprint: request.fingerprint() })
    }

    #[tokio::test]
    async fn each_end_accepts_only_its_own_authority() {
        let (ours, theirs) = (Authority::generate().unwrap(), Authority::generate().unwrap());
        let reloaded = Authority::from_pem(ours.certificate_pem(), &ours.key_pem()).unwrap();
        let server = || server_config(&reloaded, &[]).unwrap();
        let link = |key, certificate_pem| client_config(ours.pin(), Protocol::Link { key, certificate_pem }).unwrap();

        assert_eq!(handshake(server(), client_config(ours.pin(), Protocol::Grpc).unwrap()).await.unwrap(), None);
        assert!(handshake(server(), client_config(theirs.pin(), Protocol::Grpc).unwrap()).await.is_err());
        let (key, certificate, holder) = worker_of(&ours);
        assert_eq!(handshake(server(), link(&key, &certificate)).await.unwrap(), Some(holder));
        let (key, certificate, _) = worker_of(&theirs);
        assert!(handshake(server(), link(&key, &certificate)).await.is_err());
    }

    #[tokio::test]
    async fn a_worker_cannot_pose_as_the_controller() {
        let authority = Authority::generate().unwrap();
        let (key, certificate, _) = worker_of(&authority);
        assert!(!is_controller(&parse_certificate(&certificate).unwrap()));
        assert!(is_controller(&authority.issue_controller(&[]).unwrap().0[0]));
        let server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![parse_certificate(&certificate).unwrap(), authority.certificate.clone()], key.der())
            .unwrap();
        let error = handshake(server, client_config(authority.pin(), Protocol::Grpc).unwrap()).await.unwrap_err();
        assert!(error.to_string().contains("invalid peer certificate"), "{error}");
    }
}
