//! A joined machine's key. It is made on the machine, never leaves it, and is who the machine is.

use rcgen::{CertificateParams, CertificateSigningRequestParams, KeyPair, PublicKey, PublicKeyData};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest, Sha256};

use crate::PkiError;

pub struct MachineKey(KeyPair);

impl MachineKey {
    pub fn generate() -> Result<Self, PkiError> {
        Ok(Self(KeyPair::generate()?))
    }

    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        Ok(Self(KeyPair::from_pem(pem)?))
    }

    pub fn to_pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// A PKCS #10 request in DER.
    pub fn request(&self) -> Result<Vec<u8>, PkiError> {
        Ok(CertificateParams::default().serialize_request(&self.0)?.der().to_vec())
    }

    pub(crate) fn der(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::Pkcs8(self.0.serialize_der().into())
    }
}

/// A public key, from a request that its private key has signed.
pub struct KeyRequest(pub(crate) PublicKey);

impl KeyRequest {
    pub fn verify(der: &[u8]) -> Result<Self, PkiError> {
        Ok(Self(CertificateSigningRequestParams::from_der(&der.into())?.public_key))
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(self.0.der_bytes())
    }
}

/// Whom a worker's certificate was issued to.
#[derive(Debug, PartialEq, Eq)]
pub struct Holder {
    pub name: String,
    /// As [`KeyRequest::fingerprint`].
    pub fingerprint: String,
}

impl Holder {
    /// Reads a certificate that TLS has verified.
    pub fn of(certificate: &[u8]) -> Result<Self, PkiError> {
        let (_, parsed) =
            x509_parser::parse_x509_certificate(certificate).map_err(|_| PkiError::MalformedCertificate)?;
        let name = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok());
        Ok(Self {
            name: name.ok_or(PkiError::MalformedCertificate)?.into(),
            fingerprint: fingerprint(&parsed.public_key().subject_public_key.data),
        })
    }
}

fn fingerprint(public_key: &[u8]) -> String {
    hex::encode(Sha256::digest(public_key))
}

pub(crate) fn parse_certificate(pem: &str) -> Result<CertificateDer<'static>, PkiError> {
    CertificateDer::from_pem_slice(pem.as_bytes()).map_err(|_| PkiError::MalformedCertificate)
}
