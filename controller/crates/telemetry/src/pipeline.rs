//! Setting up what the environment asks for, and flushing it at exit.

use std::{
    io,
    sync::{OnceLock, mpsc},
    thread,
};

use opentelemetry::{
    InstrumentationScope, Key, KeyValue,
    metrics::MeterProvider,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::RetryPolicy;
use opentelemetry_sdk::{
    Resource,
    metrics::SdkMeterProvider,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider, SpanExporter},
};
use tokio::runtime::{self, Runtime};

use crate::{
    conventions, export, logs,
    metrics::Instruments,
    propagation::{self, COMMAND},
    scrape,
    settings::{self, Signal, variable},
};

/// A fleet's executions end together, and would overflow the SDK's default of 2,048.
const QUEUED_SPANS: usize = 8192;

pub(crate) static PIPELINE: OnceLock<Pipeline> = OnceLock::new();

pub(crate) struct Pipeline {
    pub tracer: Option<SdkTracer>,
    pub instruments: Option<Instruments>,
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    /// Its own, so that exports and scrapes go on however busy the process is, and while it exits.
    _runtime: Runtime,
}

#[derive(Clone, Copy)]
pub enum Process<'a> {
    /// One that ends soon, and is one span: its name.
    Command(&'a str),
    /// `posel serve`, with the address that it was given for Prometheus.
    Controller { metrics: Option<&'a str> },
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot serve metrics on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("cannot start telemetry: {0}")]
    Runtime(io::Error),
}

/// A fault in the `OTEL_*` variables only turns its signal off, and is told to `warn`.
pub fn start(process: Process, warn: impl Fn(&str)) -> Result<(), StartError> {
    let [traces, metrics] = [Signal::Traces, Signal::Metrics].map(Signal::exporters);
    for (signal, names, known) in [("traces", &traces, &["otlp"][..]), ("metrics", &metrics, &["otlp", "prometheus"])] {
        for name in names.iter().filter(|name| !known.contains(&name.as_str())) {
            warn(&format!("{signal} cannot be exported to `{name}`: use {} or none", known.join(", ")));
        }
    }
    let has = |names: &[String], name| names.iter().any(|wanted| wanted == name);
    let scraped = match process {
        Process::Controller { metrics: Some(address) } => Some(address.to_owned()),
        Process::Controller { .. } => has(&metrics, "prometheus").then(settings::prometheus_address),
        Process::Command(_) => None,
    };
    let (traces, pushed) = (has(&traces, "otlp"), has(&metrics, "otlp"));
    if traces || pushed || scraped.is_some() {
        drop(PIPELINE.set(Pipeline::build(process, traces, pushed, scraped, warn)?));
    }
    if let Process::Command(name) = process {
        let caller = propagation::from_environment();
        if let Some(context) = conventions::command(name, caller.as_ref()).or(caller) {
            drop(COMMAND.set(context));
        }
    }
    Ok(())
}

/// Sends what is left, as far as the collector takes it in time.
pub fn finish(exit_status: u8, warn: impl Fn(&str)) {
    if let Some(pipeline) = PIPELINE.get() {
        if let Some(command) = COMMAND.get() {
            conventions::end_command(&command.span(), exit_status);
        }
        if !pipeline.flush() {
            warn("the OpenTelemetry collector did not answer in time");
        } else if let Some(trouble) = export::trouble().filter(|_| !logs::are_on()) {
            warn(&trouble);
        }
    }
    logs::flush();
}

impl Pipeline {
    fn build(
        process: Process,
        traces: bool,
        pushed: bool,
        scraped: Option<String>,
        warn: impl Fn(&str),
    ) -> Result<Self, StartError> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(StartError::Runtime)?;
        let entered = runtime.enter();
        let resource = resource(process);
        let retries = || match process {
            // Somebody is waiting for it to exit.
            Process::Command(_) => RetryPolicy::disabled(),
            Process::Controller { .. } => RetryPolicy::recommended(),
        };
        let off = |signal: Signal, error| warn(&format!("{} are not exported: {error}", signal.name()));

        let spans = traces.then(|| export::spans(retries()).map_err(|error| off(Signal::Traces, error)).ok());
        let traces = spans.flatten().map(|exporter| {
            SdkTracerProvider::builder().with_resource(resource.clone()).with_span_processor(batches(exporter)).build()
        });

        let pushed = pushed.then(|| export::metrics(retries()).map_err(|error| off(Signal::Metrics, error)).ok());
        let (pushed, mut metrics) = (pushed.flatten(), SdkMeterProvider::builder().with_resource(resource));
        let has_reader = pushed.is_some() || scraped.is_some();
        if let Some(exporter) = pushed {
            metrics = metrics.with_periodic_exporter(exporter);
        }
        if let Some(address) = scraped {
            metrics =
                metrics.with_reader(scrape::serve(&address).map_err(|cause| StartError::Listen { address, cause })?);
        }
        let metrics = has_reader.then(|| metrics.build());
        drop(entered);

        let scope = || InstrumentationScope::builder("posel").with_version(env!("CARGO_PKG_VERSION")).build();
        Ok(Self {
            tracer: traces.as_ref().map(|provider| provider.tracer_with_scope(scope())),
            instruments: metrics.as_ref().map(|provider| Instruments::new(provider.meter_with_scope(scope()))),
            traces,
            metrics,
            _runtime: runtime,
        })
    }

    /// Says whether it ended in time. The SDK's own deadlines cannot all be set, and would add up.
    fn flush(&'static self) -> bool {
        let patience = settings::exit_patience();
        let (flushing, flushed) = mpsc::channel::<()>();
        let flushes: [Box<dyn FnOnce() + Send>; 2] = [
            Box::new(move || drop(self.traces.as_ref().map(|traces| traces.shutdown_with_timeout(patience * 2)))),
            Box::new(move || drop(self.metrics.as_ref().map(SdkMeterProvider::shutdown))),
        ];
        for (flush, flushing) in flushes.into_iter().zip([flushing.clone(), flushing]) {
            drop(thread::Builder::new().spawn(move || {
                flush();
                drop(flushing);
            }));
        }
        flushed.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Disconnected)
    }
}

fn batches(exporter: impl SpanExporter + 'static) -> BatchSpanProcessor {
    let mut config = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        config = config.with_max_queue_size(QUEUED_SPANS);
    }
    BatchSpanProcessor::new(exporter, config.build())
}

/// Later attributes win, so the environment's come last.
fn resource(process: Process) -> Resource {
    let name = Key::from_static_str("service.name");
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    // A command has none: each would be a new time series.
    let instance = matches!(process, Process::Controller { .. })
        .then(|| KeyValue::new("service.instance.id", format!("{host}:{}", std::process::id())));
    Resource::builder_empty()
        .with_attribute(KeyValue::new(name.clone(), "posel"))
        .with_attributes([
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("host.name", host),
        ])
        .with_attributes(instance)
        .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())])
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|chosen| KeyValue::new(name, chosen)))
        .build()
}
