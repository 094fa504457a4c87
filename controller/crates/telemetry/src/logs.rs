//! The log of a service: Posel's own `tracing` events, a line each on stderr.

use std::{
    fmt::{self, Write as _},
    io::Write as _,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    time::Duration,
};

use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

use crate::{mask::mask, propagation};

/// Lines beyond these are dropped and counted: a reader that stalls must not stall the service.
const QUEUED_LINES: usize = 4096;
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

static LOG: OnceLock<Log> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

struct Log {
    format: LogFormat,
    queue: SyncSender<Entry>,
    dropped: AtomicU64,
}

enum Entry {
    Line(String),
    /// Dropped when all before it has been written.
    Flush(mpsc::Sender<()>),
}

/// Libraries' events are left out, since some quote what they carry.
pub fn log_to_stderr(format: LogFormat, level: Level) -> std::io::Result<()> {
    let (queue, entries) = mpsc::sync_channel(QUEUED_LINES);
    std::thread::Builder::new().spawn(|| write_out(entries))?;
    let log = LOG.get_or_init(|| Log { format, queue, dropped: AtomicU64::new(0) });
    let subscriber = tracing_subscriber::registry().with(log).with(Targets::new().with_target("posel", level));
    tracing::subscriber::set_global_default(subscriber).map_err(std::io::Error::other)
}

/// If so, nothing else may write to stderr.
pub fn logs_are_json() -> bool {
    LOG.get().is_some_and(|log| log.format == LogFormat::Json)
}

pub(crate) fn are_on() -> bool {
    LOG.get().is_some()
}

pub(crate) fn flush() {
    let (flushing, flushed) = mpsc::channel();
    if LOG.get().is_some_and(|log| log.queue.try_send(Entry::Flush(flushing)).is_ok()) {
        let _ = flushed.recv_timeout(FLUSH_PATIENCE);
    }
}

fn write_out(entries: Receiver<Entry>) {
    for entry in entries {
        match entry {
            Entry::Line(line) => drop(std::io::stderr().write_all(line.as_bytes())),
            Entry::Flush(waiting) => drop(waiting),
        }
    }
}

impl<S: Subscriber> Layer<S> for &'static Log {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        let message = fields.shift_remove("message").unwrap_or_default();
        if let Some(context) = propagation::current() {
            let span = context.span().span_context().clone();
            fields.insert("trace_id".into(), span.trace_id().to_string().into());
            fields.insert("span_id".into(), span.span_id().to_string().into());
        }
        let dropped = self.dropped.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            fields.insert("lines_dropped".into(), dropped.into());
        }
        let line = match self.format {
            LogFormat::Text => as_text(&message, &fields),
            LogFormat::Json => as_json(*event.metadata().level(), message, fields),
        };
        if self.queue.try_send(Entry::Line(line + "\n")).is_err() {
            self.dropped.fetch_add(dropped + 1, Ordering::Relaxed);
        }
    }
}

fn as_json(level: Level, message: Value, fields: Map<String, Value>) -> String {
    let (time, level) = (format!("{:.3}", jiff::Timestamp::now()), level.as_str().to_lowercase());
    let head = [("time", time.into()), ("level", level.into()), ("message", message)];
    Value::from_iter(head.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(fields)).to_string()
}

/// A peer's words can neither start a line nor move the cursor.
fn as_text(message: &Value, fields: &Map<String, Value>) -> String {
    let mut line = format!("posel: {}", message.as_str().unwrap_or_default());
    for (name, value) in fields {
        let _ = match value.as_str().filter(|text| !text.is_empty() && !text.contains([' ', '"', '='])) {
            Some(word) => write!(line, " {name}={word}"),
            None => write!(line, " {name}={value}"),
        };
    }
    line.replace(char::is_control, " ")
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, mask(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}
