//! An OTLP receiver, built on OpenTelemetry's own protocol definitions. One port takes gRPC and HTTP.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use http_body_util::BodyExt;
use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{self, MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::{AnyValue, KeyValue, any_value},
    metrics::v1::metric::Data,
    trace::v1::{span::SpanKind, status::StatusCode},
};
use parking_lot::Mutex;
use posel_tests::{Rig, Value, eventually_some, json};
use prost::Message;
use tonic::{
    Request, Response, Status,
    body::Body,
    codegen::http,
    transport::{Server, ServerTlsConfig, server::TcpIncoming},
};
use tower::ServiceExt;

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub kind: SpanKind,
    pub failed: bool,
    pub attributes: Value,
    pub resource: Value,
}

pub struct Collector {
    pub url: String,
    received: Received,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone, Default)]
struct Received {
    headers: Arc<Mutex<Vec<http::HeaderMap>>>,
    traces: Arc<Mutex<Vec<ExportTraceServiceRequest>>>,
    metrics: Arc<Mutex<Vec<ExportMetricsServiceRequest>>>,
}

impl Collector {
    /// The rig's later commands export to it.
    pub fn of(rig: &Rig) -> Self {
        Self::start(rig, "http", Server::builder())
    }

    pub fn with_tls(rig: &Rig, tls: ServerTlsConfig) -> Self {
        Self::start(rig, "https", Server::builder().tls_config(tls).unwrap())
    }

    fn start(rig: &Rig, scheme: &str, server: Server) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
        let (url, received) = (format!("{scheme}://{}", incoming.local_addr().unwrap()), Received::default());
        let shared = received.clone();
        let service = tower::service_fn(move |request| shared.clone().receive(request));
        runtime.spawn(server.accept_http1(true).serve_with_incoming(service, incoming));
        rig.env("OTEL_EXPORTER_OTLP_ENDPOINT", &url).env("OTEL_EXPORTER_OTLP_TIMEOUT", "30000");
        rig.env("OTEL_BSP_SCHEDULE_DELAY", "50");
        Self { url, received, _runtime: runtime }
    }

    pub fn headers(&self) -> Vec<http::HeaderMap> {
        self.received.headers.lock().clone()
    }

    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for batch in self.received.traces.lock().iter().flat_map(|request| &request.resource_spans) {
            spans.extend(batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
                name: span.name.clone(),
                trace: hex::encode(&span.trace_id),
                id: hex::encode(&span.span_id),
                parent: hex::encode(&span.parent_span_id),
                kind: span.kind(),
                failed: span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error),
                attributes: object(&span.attributes),
                resource: object(&batch.resource.as_ref().unwrap().attributes),
            }));
        }
        spans
    }

    pub fn named(&self, name: &str) -> Vec<Span> {
        self.spans().into_iter().filter(|span| span.name == name).collect()
    }

    /// Waits for the first span of this name, and for all above it. Gives them from the root down.
    #[track_caller]
    pub fn path_to(&self, name: &str) -> Vec<Span> {
        eventually_some(&format!("the spans down to {name}"), || {
            let spans = self.spans();
            let mut path = vec![spans.iter().find(|span| span.name == name)?.clone()];
            while !path[0].parent.is_empty() {
                let above = |span: &&Span| (&span.trace, &span.id) == (&path[0].trace, &path[0].parent);
                path.insert(0, spans.iter().find(above)?.clone());
            }
            Some(path)
        })
    }

    /// The count and the sum of a histogram's last export, by the value of one label.
    pub fn histogram(&self, name: &str, label: &str) -> BTreeMap<String, (u64, f64)> {
        let requests = self.received.metrics.lock();
        let scopes = requests.iter().flat_map(|request| &request.resource_metrics).flat_map(|all| &all.scope_metrics);
        let metric = scopes.flat_map(|scope| &scope.metrics).rfind(|metric| metric.name == name);
        let Some(Data::Histogram(histogram)) = metric.and_then(|metric| metric.data.as_ref()) else {
            return BTreeMap::new();
        };
        let mut totals = BTreeMap::<_, (u64, f64)>::new();
        for point in &histogram.data_points {
            let total =
                totals.entry(object(&point.attributes)[label].as_str().unwrap_or_default().to_owned()).or_default();
            *total = (total.0 + point.count, total.1 + point.sum());
        }
        totals
    }

    /// All that has been exported, as text.
    pub fn everything(&self) -> String {
        format!("{:?} {:?}", self.received.traces.lock(), self.received.metrics.lock())
    }
}

impl Received {
    async fn receive(self, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        self.headers.lock().push(request.headers().clone());
        let path = request.uri().path().to_owned();
        if path.contains(metrics_service_server::SERVICE_NAME) {
            return MetricsServiceServer::new(self).oneshot(request).await;
        } else if !path.starts_with("/v1/") {
            return TraceServiceServer::new(self).oneshot(request).await;
        }
        let body = request.into_body().collect().await.unwrap().to_bytes();
        match path.as_str() {
            "/v1/traces" => self.traces.lock().push(Message::decode(body).unwrap()),
            _ => self.metrics.lock().push(Message::decode(body).unwrap()),
        }
        Ok(http::Response::default())
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.traces.lock().push(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Received {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        self.metrics.lock().push(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

fn object(attributes: &[KeyValue]) -> Value {
    attributes.iter().map(|attribute| (&attribute.key, attribute.value.as_ref().map(value))).collect()
}

fn value(any: &AnyValue) -> Value {
    match &any.value {
        Some(any_value::Value::StringValue(text)) => json!(text),
        Some(any_value::Value::IntValue(number)) => json!(number),
        Some(any_value::Value::ArrayValue(array)) => array.values.iter().map(value).collect(),
        other => panic!("an attribute of an unexpected type: {other:?}"),
    }
}
