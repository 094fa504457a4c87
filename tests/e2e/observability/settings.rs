//! The `OTEL_*` variables, and collectors that are not there.

use std::net::TcpListener;

use posel_tests::{Launch, Output, Rig, assert_contains, json};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::collector::Collector;

const PROTOCOLS: [&str; 2] = ["grpc", "http/protobuf"];

#[track_caller]
fn exec(rig: &Rig, variables: &[(&str, &str)]) -> Output {
    let output = rig.command(["exec", "--", "echo hello"]).envs(variables.iter().copied()).run().ok();
    assert_eq!(output.stdout, "hello\n");
    output
}

#[test]
fn headers_and_the_resource_reach_the_collector_and_no_command() {
    for protocol in PROTOCOLS {
        let rig = Rig::new();
        let collector = Collector::of(&rig);
        rig.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol).env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=open%20sesame-0123");
        rig.env("OTEL_RESOURCE_ATTRIBUTES", "service.name=ops,team=sre");
        let output = rig.posel(["exec", "--", "env"]).ok().hides("sesame");
        assert_eq!(output.stderr, "");

        let headers = collector.headers();
        assert!(headers.len() >= 2 && headers.iter().all(|headers| headers["x-key"] == "open sesame-0123"));
        assert_eq!(headers[0]["content-type"] == "application/grpc", protocol == "grpc");
        let resource = &collector.spans()[0].resource;
        assert_eq!([&resource["service.name"], &resource["team"]], [&json!("ops"), &json!("sre")]);
        assert_eq!(collector.histogram("posel.session.duration", "posel.outcome")["completed"].0, 1);
    }
}

#[test]
fn each_signal_can_be_turned_off() {
    for (variable, value, has_traces, has_metrics) in [
        ("OTEL_SDK_DISABLED", "TRUE", false, false),
        ("OTEL_TRACES_EXPORTER", "none", false, true),
        ("OTEL_METRICS_EXPORTER", "none", true, false),
        ("OTEL_TRACES_SAMPLER", "always_off", false, true),
    ] {
        let rig = Rig::new();
        let collector = Collector::of(&rig);
        assert_eq!(exec(&rig, &[(variable, value)]).stderr, "");
        let sessions = collector.histogram("posel.session.duration", "posel.outcome");
        assert_eq!((!collector.spans().is_empty(), !sessions.is_empty()), (has_traces, has_metrics), "{variable}");
    }
}

#[test]
fn one_signal_can_have_an_endpoint_alone() {
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    let traces = format!("{}/v1/traces", collector.url);
    let output = exec(&rig, &[("OTEL_EXPORTER_OTLP_ENDPOINT", ""), ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &traces)]);
    assert_eq!((output.stderr.as_str(), collector.named("posel exec").len()), ("", 1));
    assert!(collector.histogram("posel.session.duration", "posel.outcome").is_empty());
}

#[test]
fn a_collector_that_is_down_or_silent_only_gets_a_warning() {
    let rig = Rig::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent_url, refusing) = (format!("http://{}", silent.local_addr().unwrap()), Collector::of(&rig).url);
    rig.env("OTEL_EXPORTER_OTLP_TIMEOUT", "");
    for protocol in PROTOCOLS {
        rig.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let output = exec(&rig, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &refusing), ("OTEL_EXPORTER_OTLP_TIMEOUT", "30000")]);
        output.says("posel: cannot export traces");
        exec(&rig, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &silent_url)]).says("did not answer in time");
    }
}

#[test]
fn bad_settings_are_named_and_stop_no_command() {
    let rig = Rig::new();
    let _collector = Collector::of(&rig);
    for (variable, value, said) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon", "the protocol `pigeon` is not supported"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "not a url", "the endpoint is not"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem", "cannot read absent.pem"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "cannot be exported to `zipkin`"),
    ] {
        assert_contains(exec(&rig, &[(variable, value)]).stderr, said);
    }
}

#[test]
fn a_collector_with_tls_must_be_trusted_and_can_ask_for_a_certificate() {
    let rig = Rig::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out \
        cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    rig.program("openssl").args(request.split(' ')).run().ok();
    let (certificate, key) = (rig.read("cert.pem"), rig.read("key.pem"));
    let tls = ServerTlsConfig::new().identity(Identity::from_pem(&certificate, key));
    let collector = Collector::with_tls(&rig, tls.client_ca_root(Certificate::from_pem(certificate)));
    rig.env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "cert.pem").env("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem");
    for protocol in PROTOCOLS {
        rig.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        exec(&rig, &[]).says("cannot export");
        for trust in ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"] {
            assert_eq!(exec(&rig, &[(trust, "cert.pem")]).stderr, "", "{protocol} with {trust}");
        }
    }
    assert_eq!(collector.named("posel exec").len(), 4);
}
