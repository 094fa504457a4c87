//! What a trace holds, and what it never does.

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use posel_tests::{Hub, Launch, Rig, Step, Value, json};

use super::collector::{Collector, Span};
use crate::{subagents, teams::Person};

pub fn names(spans: &[Span]) -> Vec<&str> {
    spans.iter().map(|span| span.name.as_str()).collect()
}

#[track_caller]
fn assert_has(span: &Span, wanted: Value) {
    for (name, value) in wanted.as_object().unwrap() {
        assert_eq!(&span.attributes[name], value, "{name} of {span:#?}");
    }
}

#[test]
fn one_trace_runs_from_the_command_through_a_sub_agent_to_each_target() {
    let rig = subagents::fleet();
    let collector = Collector::of(&rig);
    let command = json!({"command": "test $POSEL_TARGET != web2 || exit 7", "on": "web[1-3]"});
    subagents::cast(
        &rig,
        [("lead", vec![subagents::tasks(&["check"]).usage(100, 7)]), ("check", vec![Step::call("terminal", command)])],
    );
    let session = rig.posel(["run", "--json", "--yes", "lead"]).ok().session();

    // The command has exited, so nothing is waited for.
    let (spans, executions) = (collector.spans(), collector.named("execution local"));
    assert_eq!(executions.len(), 3, "{:?}", names(&spans));
    let path = collector.path_to("execution local");
    let (agent, delegate) = ("invoke_agent posel", "execute_tool delegate_task");
    assert_eq!(names(&path), ["posel run", agent, delegate, agent, "execute_tool terminal", "execution local"]);
    assert!(spans.iter().all(|span| span.trace == path[0].trace && span.resource["service.name"] == "posel"));
    assert_has(&path[0], json!({"process.exit.code": 0}));
    assert_has(&path[1], json!({"gen_ai.conversation.id": session, "posel.outcome": "completed"}));
    assert_has(&path[3], json!({"gen_ai.operation.name": "invoke_agent", "posel.session.kind": "subagent"}));
    assert_has(&path[4], json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "terminal"}));
    for span in executions {
        let failed = span.attributes["posel.target"] == "web2";
        let (outcome, code) = if failed { ("failed", 7) } else { ("ok", 0) };
        assert_has(&span, json!({"posel.outcome": outcome, "process.exit.code": code}));
        assert_eq!((span.failed, &span.parent), (failed, &path[4].id));
    }

    let model = &rig.model().config()["default"];
    let chats = collector.named(&format!("chat {}", model.as_str().unwrap()));
    let parents: Vec<_> = chats.iter().map(|chat| &chat.parent).collect();
    assert_eq!(parents, [&path[1].id, &path[3].id, &path[3].id, &path[1].id]);
    assert_eq!(chats[0].kind, SpanKind::Client);
    assert_has(
        &chats[0],
        json!({
            "gen_ai.operation.name": "chat", "gen_ai.provider.name": "custom", "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7, "server.address": "127.0.0.1",
            "gen_ai.response.finish_reasons": ["tool_call"], "error.type": null,
        }),
    );

    let outcomes = collector.histogram("posel.execution.duration", "posel.outcome");
    assert_eq!((outcomes["ok"].0, outcomes["failed"].0), (2, 1));
    assert_eq!(collector.histogram("gen_ai.client.operation.duration", "gen_ai.operation.name")["chat"].0, 4);
    let used: i64 = chats.iter().filter_map(|chat| chat.attributes["gen_ai.usage.input_tokens"].as_i64()).sum();
    assert_eq!(collector.histogram("gen_ai.client.token.usage", "gen_ai.token.type")["input"].1, used as f64);
}

#[test]
fn a_trace_crosses_to_a_remote_controller_over_grpc() {
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    rig.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").env("OTEL_SERVICE_NAME", "controller");
    let hub = Hub::start(&rig);
    let _machine = hub.join("edge");
    rig.env("OTEL_SERVICE_NAME", "laptop");
    let ada = Person::new(&rig, &hub, "ada", &["--role", "operator"]);
    ada.posel(&["exec", "--on", "edge", "--", "true"]).ok();

    let path = collector.path_to("execution joined");
    let call = "posel.v1.Controller/Exec";
    assert_eq!(names(&path), ["posel exec", call, "session exec", "execute_tool exec", "execution joined"]);
    assert_eq!([&path[0].resource["service.name"], &path[1].resource["service.name"]], ["laptop", "controller"]);
    assert_eq!(path[1].kind, SpanKind::Server);
    assert_has(&path[1], json!({"rpc.system.name": "grpc", "rpc.method": call}));

    ada.posel(&["token", "list"]).says("admin");
    let refused = collector.path_to("posel.v1.Controller/ListTokens");
    assert_has(&refused[1], json!({"rpc.response.status_code": "PERMISSION_DENIED"}));
    assert_eq!((refused[0].failed, refused[1].failed), (true, false));
}

#[test]
fn a_command_continues_the_trace_in_its_environment() {
    let (trace, parent) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    let exec = |traceparent: &str| rig.command(["exec", "--", "true"]).env("TRACEPARENT", traceparent).run().ok();

    exec(&format!("00-{trace}-{parent}-00"));
    assert!(collector.spans().is_empty(), "the caller's trace is not sampled");
    exec(&format!("00-{trace}-{parent}-01"));
    assert_eq!(collector.named("posel exec")[0].parent, parent);
    assert_eq!(collector.named("execution local")[0].trace, trace);
    exec("00-nonsense");
    assert_eq!(collector.named("posel exec")[1].parent, "");

    // A client that exports nothing still passes its caller's trace on.
    let _server = rig.serve();
    rig.env("OTEL_SDK_DISABLED", "true");
    exec(&format!("00-{trace}-{parent}-01"));
    let call = posel_tests::eventually_some("the call", || collector.named("posel.v1.Controller/Exec").pop());
    assert_eq!((call.trace.as_str(), call.parent.as_str()), (trace, parent));
}

#[test]
fn a_model_that_refuses_is_an_error_with_its_status_alone() {
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    rig.script([Step::error(400, "the-server-quotes-the-prompt")]);
    rig.posel(["run", "hello"]).exits(1).says("the-server-quotes-the-prompt");

    let spans = collector.spans();
    assert!(spans.len() == 3 && spans.iter().all(|span| span.failed), "{spans:#?}");
    assert_eq!(collector.histogram("gen_ai.client.operation.duration", "error.type")["400"].0, 1);
    assert!(!collector.everything().contains("quotes-the-prompt"));
}
