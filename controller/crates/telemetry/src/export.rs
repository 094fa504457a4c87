//! The OTLP exporters.

use std::{fs, io, time::Duration};

use opentelemetry_otlp::{
    self as otlp, ExporterBuildError, Protocol, RetryPolicy, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::{
    Resource,
    error::{OTelSdkError, OTelSdkResult},
    metrics::{Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::{SpanData, SpanExporter},
};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use url::Url;

use crate::settings::Signal;

/// Why the last export of each signal failed.
static TROUBLE: Mutex<[Option<String>; 2]> = Mutex::new([None, None]);

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("the protocol `{0}` is not supported: use grpc or http/protobuf")]
    Protocol(String),
    #[error("the endpoint is not an http:// or https:// address")]
    Endpoint,
    #[error("cannot read {path}: {cause}")]
    File { path: String, cause: io::Error },
    #[error("{}", posel_http::root_cause(.0))]
    Client(#[from] reqwest::Error),
    #[error(transparent)]
    Exporter(#[from] ExporterBuildError),
}

/// The SDK calls exporters from threads of its own, which have no runtime, and tells nobody when they fail.
#[derive(Debug)]
pub struct Exporter<E> {
    inner: E,
    signal: Signal,
    runtime: Handle,
}

/// The two builders have the same methods, but no trait in common.
macro_rules! build {
    ($exporter:ty, $signal:expr, $retries:expr) => {{
        let (builder, signal) = (<$exporter>::builder(), $signal);
        let inner = match signal.setting("PROTOCOL").map(|protocol| protocol.to_lowercase()).as_deref() {
            Some("grpc") => builder.with_tonic().with_tls_config(grpc_tls(signal)?).with_retry_policy($retries).build(),
            Some("http/protobuf") | None => {
                let builder = builder.with_http().with_protocol(Protocol::HttpBinary);
                builder.with_http_client(http_client(signal)?).with_retry_policy($retries).build()
            }
            Some(other) => return Err(ExportError::Protocol(other.to_owned())),
        };
        Ok(Exporter { inner: inner?, signal, runtime: Handle::current() })
    }};
}

pub fn spans(retries: RetryPolicy) -> Result<Exporter<otlp::SpanExporter>, ExportError> {
    build!(otlp::SpanExporter, Signal::Traces, retries)
}

pub fn metrics(retries: RetryPolicy) -> Result<Exporter<otlp::MetricExporter>, ExportError> {
    build!(otlp::MetricExporter, Signal::Metrics, retries)
}

pub fn trouble() -> Option<String> {
    TROUBLE.lock().iter().flatten().next().cloned()
}

fn http_client(signal: Signal) -> Result<reqwest::Client, ExportError> {
    let endpoint = signal.setting("ENDPOINT").unwrap_or_else(|| "http://localhost".to_owned());
    let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut client = posel_http::client_for(&url.ok_or(ExportError::Endpoint)?).timeout(signal.timeout());
    if let Some(authority) = file(signal, "CERTIFICATE")? {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&authority)?);
    }
    if let Some((certificate, key)) = identity(signal)? {
        client = client.identity(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'))?);
    }
    Ok(client.build()?)
}

fn grpc_tls(signal: Signal) -> Result<ClientTlsConfig, ExportError> {
    let mut tls = ClientTlsConfig::new();
    if let Some(authority) = file(signal, "CERTIFICATE")? {
        tls = tls.ca_certificate(Certificate::from_pem(authority));
    } else if signal.setting("ENDPOINT").is_some_and(|endpoint| !endpoint.starts_with("http://")) {
        let mut system = rustls::RootCertStore::empty();
        system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        tls = tls.trust_anchors(system.roots);
    }
    if let Some((certificate, key)) = identity(signal)? {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    Ok(tls)
}

type Pem = Vec<u8>;

fn identity(signal: Signal) -> Result<Option<(Pem, Pem)>, ExportError> {
    Ok(file(signal, "CLIENT_CERTIFICATE")?.zip(file(signal, "CLIENT_KEY")?))
}

fn file(signal: Signal, setting: &str) -> Result<Option<Pem>, ExportError> {
    signal.setting(setting).map(|path| fs::read(&path).map_err(|cause| ExportError::File { path, cause })).transpose()
}

impl<E> Exporter<E> {
    /// Logs a failure once, however often it recurs.
    fn run(&self, export: impl Future<Output = OTelSdkResult>) -> OTelSdkResult {
        let result = self.runtime.block_on(export);
        let trouble = result.as_ref().err().map(|error| {
            let cause =
                if let OTelSdkError::InternalFailure(cause) = error { cause.clone() } else { error.to_string() };
            format!("cannot export {}: {cause}", self.signal.name())
        });
        let before = std::mem::replace(&mut TROUBLE.lock()[self.signal as usize], trouble.clone());
        match trouble {
            Some(trouble) if before.as_ref() != Some(&trouble) => tracing::warn!("{trouble}"),
            None if before.is_some() => tracing::info!("{} are exported again", self.signal.name()),
            _ => {}
        }
        result
    }
}

impl SpanExporter for Exporter<otlp::SpanExporter> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.run(self.inner.export(batch))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

impl PushMetricExporter for Exporter<otlp::MetricExporter> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.run(self.inner.export(metrics))
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.inner.temporality()
    }
}
