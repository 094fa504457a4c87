#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error("that is not a Posel token, or not all of one")]
    MalformedToken,
    #[error("`{0}` is not a controller's address: write https://HOST:PORT (it takes TLS only)")]
    MalformedAddress(String),
    #[error("the certificate cannot be read")]
    MalformedCertificate,
    #[error("bad key or certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot set up TLS: {0}")]
    Verifier(#[from] rustls::server::VerifierBuilderError),
    #[error("the system gives no random numbers: {0}")]
    Random(getrandom::Error),
}
