use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest, Sha256};

use crate::{KeyRequest, PkiError};

/// In every controller's certificate. Clients that hold a pin check this name, so the address may change.
pub(crate) const CONTROLLER_NAME: &str = "controller.posel.invalid";

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const AUTHORITY_DAYS: u32 = 30 * 365;
/// The most that Apple's clients accept.
const CONTROLLER_DAYS: u32 = 824;
const WORKER_DAYS: u32 = 30;

/// The SHA-256 of an authority's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pin(pub(crate) [u8; 32]);

impl Pin {
    pub fn of_pem(certificate: &str) -> Result<Self, PkiError> {
        Ok(Self::of(&crate::key::parse_certificate(certificate)?))
    }

    pub(crate) fn of(certificate: &[u8]) -> Self {
        Self(Sha256::digest(certificate).into())
    }
}

impl FromStr for Pin {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Signs the certificates of one store's controllers and joined workers.
pub struct Authority {
    pub(crate) certificate: CertificateDer<'static>,
    certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate() -> Result<Self, PkiError> {
        let mut params = params("Posel CA", AUTHORITY_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.use_authority_key_identifier_extension = false;
        let key = KeyPair::generate()?;
        Self::from_pem(&params.self_signed(&key)?.pem(), &key.serialize_pem())
    }

    pub fn from_pem(certificate_pem: &str, key_pem: &str) -> Result<Self, PkiError> {
        let certificate = crate::key::parse_certificate(certificate_pem)?;
        let issuer = Issuer::from_ca_cert_der(&certificate, KeyPair::from_pem(key_pem)?)?;
        Ok(Self { certificate, certificate_pem: certificate_pem.into(), issuer })
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    pub fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    pub fn pin(&self) -> Pin {
        Pin::of(&self.certificate)
    }

    /// A certificate in PEM that is good only for a client, so that no worker can pose as the controller.
    /// Nothing of the request but its key goes into it.
    pub fn issue_worker(&self, name: &str, request: &KeyRequest) -> Result<String, PkiError> {
        let mut params = params(name, WORKER_DAYS);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&request.0, &self.issuer)?.pem())
    }

    /// A new key, and its chain up to this authority. Those of `hosts` that cannot be in a certificate are left out.
    pub(crate) fn issue_controller(
        &self,
        hosts: &[String],
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), PkiError> {
        let mut params = params("Posel controller", CONTROLLER_DAYS);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let hosts = [CONTROLLER_NAME].into_iter().chain(hosts.iter().map(String::as_str));
        params.subject_alt_names = hosts
            .filter_map(|host| host.parse().map(SanType::IpAddress).or(host.try_into().map(SanType::DnsName)).ok())
            .collect();
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        Ok((vec![certificate.into(), self.certificate.clone()], key.into()))
    }
}

fn params(name: &str, days: u32) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // A day's grace for clocks that are behind.
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + DAY * days).into();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    params
}
