//! One piece of work, as a span and as a measurement of its duration.

use std::{borrow::Cow, time::Instant};

use opentelemetry::{
    Context, KeyValue,
    trace::{SpanBuilder, SpanKind, SpanRef, Status, TraceContextExt},
};
use parking_lot::Mutex;

use crate::{metrics::Timing, pipeline::PIPELINE, propagation};

/// It ends when it is dropped. The default one records nothing, as do all while telemetry is off.
#[derive(Default)]
pub struct Operation(Option<Box<Running>>);

pub(crate) struct Running {
    pub context: Option<Context>,
    timing: Timing,
    began: Instant,
    /// Attributes with few possible values. They go on the metrics as well as on the span.
    pub labels: Mutex<Vec<KeyValue>>,
}

pub(crate) struct Description {
    pub name: String,
    pub kind: SpanKind,
    pub parent: Option<Context>,
    pub labels: Vec<KeyValue>,
    /// For the span alone.
    pub details: Vec<KeyValue>,
}

pub(crate) const OUTCOME: &str = "posel.outcome";
pub(crate) const ERROR_TYPE: &str = "error.type";

impl Operation {
    /// Operations that begin inside `future` are parts of this one, and its log lines name its trace.
    pub fn over<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        propagation::within(self.0.as_ref().and_then(|running| running.context.clone()), future)
    }

    /// Lines that `log` writes name this operation's trace.
    pub fn log(&self, log: impl FnOnce()) {
        let _entered = self.0.as_ref().and_then(|running| running.context.clone()).map(Context::attach);
        log();
    }

    /// Says how it went. One that is dropped without this was `interrupted`.
    pub fn went(&self, outcome: &'static str, failed: bool) {
        self.if_on(|running| {
            running.label(KeyValue::new(OUTCOME, outcome));
            running.fail_if(failed, outcome);
        });
    }

    pub(crate) fn begin(timing: Timing, describe: impl FnOnce() -> Description) -> Self {
        Self(PIPELINE.get().map(|_| {
            let description = describe();
            let labels = Mutex::new(description.labels.clone());
            Box::new(Running { context: description.start(), timing, began: Instant::now(), labels })
        }))
    }

    pub(crate) fn if_on(&self, record: impl FnOnce(&Running)) {
        if let Some(running) = &self.0 {
            record(running);
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }
}

impl Description {
    pub fn start(self) -> Option<Context> {
        let (tracer, parent) = (PIPELINE.get()?.tracer.as_ref()?, self.parent.unwrap_or_default());
        // The labels are added at the end, when they are final.
        let span = SpanBuilder::from_name(self.name).with_kind(self.kind).with_attributes(self.details);
        Some(parent.with_span(span.start_with_context(tracer, &parent)))
    }
}

impl Running {
    pub fn span(&self) -> Option<SpanRef<'_>> {
        self.context.as_ref().map(Context::span)
    }

    pub fn label(&self, label: KeyValue) {
        let mut labels = self.labels.lock();
        labels.retain(|old| old.key != label.key);
        labels.push(label);
    }

    pub fn detail(&self, details: impl IntoIterator<Item = KeyValue>) {
        if let Some(span) = self.span() {
            span.set_attributes(details);
        }
    }

    /// The status has no message: an error's words may quote output.
    pub fn fail_if(&self, failed: bool, class: impl Into<Cow<'static, str>>) {
        if let Some(span) = self.span().filter(|_| failed) {
            span.set_attribute(KeyValue::new(ERROR_TYPE, class.into()));
            span.set_status(Status::error(""));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let labels = std::mem::take(self.labels.get_mut());
        if let Some(instruments) = PIPELINE.get().and_then(|pipeline| pipeline.instruments.as_ref()) {
            instruments.time(self.timing, self.began.elapsed(), &labels);
        }
        if let Some(span) = self.span() {
            span.set_attributes(labels);
            span.end();
        }
    }
}
