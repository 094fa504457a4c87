//! The `OTEL_*` variables that the SDK leaves to the application. It reads the others itself.

use std::time::Duration;

/// They hold the collector's credentials.
pub const HEADER_VARIABLES: [&str; 3] =
    ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_METRICS_HEADERS"];

const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Traces,
    Metrics,
}

impl Signal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
        }
    }

    /// The signal's own OTLP setting, or else the common one.
    pub fn setting(self, name: &str) -> Option<String> {
        variable(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.name().to_uppercase()))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    pub fn timeout(self) -> Duration {
        self.chosen_timeout().unwrap_or(EXPORT_TIMEOUT)
    }

    fn chosen_timeout(self) -> Option<Duration> {
        self.setting("TIMEOUT")?.parse().ok().map(Duration::from_millis)
    }

    /// With none named, an endpoint asks for OTLP. Nothing is ever sent unasked.
    pub fn exporters(self) -> Vec<String> {
        if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Vec::new();
        }
        let named = variable(&format!("OTEL_{}_EXPORTER", self.name().to_uppercase()));
        let list = named.or_else(|| self.setting("ENDPOINT").map(|_| "otlp".to_owned())).unwrap_or_default();
        list.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !matches!(&**name, "" | "none")).collect()
    }
}

/// How long an exit waits for the collector.
pub fn exit_patience() -> Duration {
    Signal::Traces.chosen_timeout().max(Signal::Metrics.chosen_timeout()).unwrap_or(EXIT_PATIENCE)
}

pub fn prometheus_address() -> String {
    let host = variable("OTEL_EXPORTER_PROMETHEUS_HOST").unwrap_or_else(|| "127.0.0.1".to_owned());
    let port = variable("OTEL_EXPORTER_PROMETHEUS_PORT").unwrap_or_else(|| "9464".to_owned());
    if host.contains(':') && !host.starts_with('[') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
