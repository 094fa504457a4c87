//! The instruments. No label names a session, a user or a target, so a fleet's size adds no time series.

use std::time::Duration;

use opentelemetry::{
    KeyValue,
    metrics::{self, Histogram, Meter},
};

use crate::{operation::OUTCOME, pipeline::PIPELINE};

const SECONDS: [f64; 14] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];

#[derive(Clone, Copy)]
pub enum Counter {
    /// This controller has taken a session from one that died or stopped.
    Takeover,
    /// A slot of a scheduled job has been dealt with.
    CronRun { outcome: &'static str },
}

#[derive(Clone, Copy)]
pub enum Gauge {
    RunningSessions,
    JoinedWorkers,
}

#[derive(Clone, Copy)]
pub(crate) enum Timing {
    Call,
    Session,
    Model,
    Tool,
    Execution,
}

pub(crate) struct Instruments {
    meter: Meter,
    /// By [`Timing`].
    durations: [Histogram<f64>; 5],
    tokens: Histogram<u64>,
    takeovers: metrics::Counter<u64>,
    cron_runs: metrics::Counter<u64>,
}

pub fn count(counter: Counter) {
    let Some(instruments) = instruments() else { return };
    match counter {
        Counter::Takeover => instruments.takeovers.add(1, &[]),
        Counter::CronRun { outcome } => instruments.cron_runs.add(1, &[KeyValue::new(OUTCOME, outcome)]),
    }
}

/// `read` is called at each export and scrape.
pub fn observe(gauge: Gauge, read: impl Fn() -> usize + Send + Sync + 'static) {
    let Some(Instruments { meter, takeovers, .. }) = instruments() else { return };
    let (name, description) = match gauge {
        Gauge::RunningSessions => ("posel.sessions.running", "Sessions that this controller is running."),
        Gauge::JoinedWorkers => ("posel.workers.joined", "Joined machines that are connected to this controller."),
    };
    let gauge = meter.u64_observable_gauge(name).with_description(description);
    gauge.with_callback(move |observer| observer.observe(read() as u64, &[])).build();
    // A counter that first appears at 1 shows no increase.
    takeovers.add(0, &[]);
}

pub(crate) fn count_tokens(input: u64, output: u64, labels: &[KeyValue]) {
    let Some(instruments) = instruments() else { return };
    for (kind, tokens) in [("input", input), ("output", output)] {
        instruments.tokens.record(tokens, &[labels, &[KeyValue::new("gen_ai.token.type", kind)]].concat());
    }
}

fn instruments() -> Option<&'static Instruments> {
    PIPELINE.get()?.instruments.as_ref()
}

impl Instruments {
    pub fn new(meter: Meter) -> Self {
        // The GenAI conventions give the two geometric series.
        let series = |first: f64, ratio: f64| (0..14).map(|step| first * ratio.powi(step)).collect::<Vec<_>>();
        let duration = |name: &'static str, description: &'static str, boundaries: Vec<f64>| {
            meter.f64_histogram(name).with_unit("s").with_description(description).with_boundaries(boundaries).build()
        };
        let counter = |name: &'static str, description: &'static str| {
            meter.u64_counter(name).with_description(description).build()
        };
        let tokens = meter.u64_histogram("gen_ai.client.token.usage").with_unit("{token}");
        Self {
            durations: [
                duration("rpc.server.call.duration", "Calls of the API.", SECONDS.into()),
                duration("posel.session.duration", "Runs of sessions.", SECONDS.into()),
                duration("gen_ai.client.operation.duration", "Requests to models, with retries.", series(0.01, 2.0)),
                duration("posel.tool.duration", "Tool calls, with their waits for approval.", SECONDS.into()),
                duration("posel.execution.duration", "Each target's part in a call.", SECONDS.into()),
            ],
            tokens: tokens
                .with_description("Tokens of a request to a model.")
                .with_boundaries(series(1.0, 4.0))
                .build(),
            takeovers: counter("posel.takeovers", "Sessions taken over from another controller."),
            cron_runs: counter("posel.cron.runs", "Slots of scheduled jobs that have been dealt with."),
            meter,
        }
    }

    pub fn time(&self, timing: Timing, duration: Duration, labels: &[KeyValue]) {
        self.durations[timing as usize].record(duration.as_secs_f64(), labels);
    }
}
