//! The names and attributes of each kind of span, after OpenTelemetry's conventions for GenAI and for CLIs.

use opentelemetry::{
    Array, Context, KeyValue, Value,
    trace::{SpanKind, SpanRef, Status},
};
use url::Url;

use crate::{
    Operation, TraceParent,
    mask::name,
    metrics::{self, Timing},
    operation::{Description, ERROR_TYPE, OUTCOME},
    propagation::{self, current},
};

const OPERATION: &str = "gen_ai.operation.name";
const PROVIDER: &str = "gen_ai.provider.name";
const MODEL: &str = "gen_ai.request.model";
const CONVERSATION: &str = "gen_ai.conversation.id";
const TOOL: &str = "gen_ai.tool.name";
const SESSION: &str = "posel.session.id";

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub provider: &'static str,
    pub name: &'a str,
}

pub struct ModelReply<'a> {
    pub model: &'a str,
    pub finish_reason: &'static str,
    /// With the cached ones.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

/// Why something is run on a target.
#[derive(Clone, Copy)]
pub enum Purpose {
    Work,
    /// A verification, or a look ahead of a call. It may be repeated until it passes.
    Check,
}

impl Operation {
    /// One run of a session, with its agent's model if it has one.
    pub fn session(id: &str, kind: &'static str, agent: Option<Model>, parent: Option<&TraceParent>) -> Self {
        Self::begin(Timing::Session, || {
            let mut details = vec![KeyValue::new(SESSION, id.to_owned())];
            if let Some(Model { provider, name: model }) = agent {
                details.extend([
                    KeyValue::new(OPERATION, "invoke_agent"),
                    KeyValue::new("gen_ai.agent.name", "posel"),
                    KeyValue::new(CONVERSATION, id.to_owned()),
                    KeyValue::new(PROVIDER, provider_name(provider)),
                    KeyValue::new(MODEL, name(model)),
                ]);
            }
            Description {
                name: if agent.is_some() { "invoke_agent posel".to_owned() } else { format!("session {kind}") },
                kind: SpanKind::Internal,
                parent: parent.and_then(propagation::decode),
                labels: vec![KeyValue::new("posel.session.kind", kind), interrupted()],
                details,
            }
        })
    }

    /// A request to one model, with its retries.
    pub fn model(Model { provider, name: model }: Model, url: &Url) -> Self {
        Self::begin(Timing::Model, || Description {
            name: format!("chat {}", name(model)),
            kind: SpanKind::Client,
            parent: current(),
            labels: vec![
                KeyValue::new(OPERATION, "chat"),
                KeyValue::new(PROVIDER, provider_name(provider)),
                KeyValue::new(MODEL, name(model)),
                KeyValue::new("server.address", name(url.host_str().unwrap_or_default())),
                KeyValue::new("server.port", i64::from(url.port_or_known_default().unwrap_or_default())),
                KeyValue::new(ERROR_TYPE, "interrupted"),
            ],
            details: Vec::new(),
        })
    }

    pub fn replied(&self, reply: &ModelReply) {
        self.if_on(|running| {
            let mut labels = running.labels.lock();
            labels.retain(|label| label.key.as_str() != ERROR_TYPE);
            let reasons = Value::Array(Array::String(vec![reply.finish_reason.into()]));
            running.detail([
                KeyValue::new("gen_ai.response.model", name(reply.model)),
                KeyValue::new("gen_ai.response.finish_reasons", reasons),
            ]);
            // The server has reported none.
            if reply.input_tokens == 0 && reply.output_tokens == 0 {
                return;
            }
            running.detail([
                number("gen_ai.usage.input_tokens", reply.input_tokens),
                number("gen_ai.usage.output_tokens", reply.output_tokens),
                number("gen_ai.usage.cache_read.input_tokens", reply.cache_read_tokens),
                number("gen_ai.usage.cache_creation.input_tokens", reply.cache_write_tokens),
            ]);
            metrics::count_tokens(reply.input_tokens, reply.output_tokens, &labels);
        });
    }

    /// `status` is the HTTP status with which the model's server refused, if it did.
    pub fn not_replied(&self, status: Option<u16>) {
        self.if_on(|running| {
            running.label(KeyValue::new(ERROR_TYPE, status.map_or("_OTHER".to_owned(), |status| status.to_string())));
            running.span().inspect(|span| span.set_status(Status::error("")));
        });
    }

    /// A call, with its wait for approval. It is nameless until its tool is [`found`](Self::found), since a model
    /// can put anything in a name.
    pub fn tool(session: &str) -> Self {
        Self::begin(Timing::Tool, || Description {
            name: "execute_tool".to_owned(),
            kind: SpanKind::Internal,
            parent: current(),
            labels: vec![KeyValue::new(TOOL, "_OTHER"), interrupted()],
            details: vec![KeyValue::new(OPERATION, "execute_tool"), KeyValue::new(SESSION, session.to_owned())],
        })
    }

    pub fn found(&self, tool: &str) {
        self.if_on(|running| {
            let tool = name(tool);
            running.span().inspect(|span| span.update_name(format!("execute_tool {tool}")));
            running.label(KeyValue::new(TOOL, tool));
        });
    }

    /// One target's part in a call, from connecting to its report.
    pub fn execution(target: &str, backend: &'static str, purpose: Purpose) -> Self {
        let purpose = match purpose {
            Purpose::Work => "work",
            Purpose::Check => "check",
        };
        Self::begin(Timing::Execution, || Description {
            name: format!("execution {backend}"),
            kind: SpanKind::Client,
            parent: current(),
            labels: vec![
                KeyValue::new("posel.backend", backend),
                KeyValue::new("posel.purpose", purpose),
                interrupted(),
            ],
            details: vec![KeyValue::new("posel.target", name(target))],
        })
    }

    pub fn exited(&self, code: Option<i32>) {
        self.if_on(|running| running.detail(code.map(exit_code)));
    }
}

pub(crate) fn command(name: &str, caller: Option<&Context>) -> Option<Context> {
    crate::pipeline::PIPELINE.get()?;
    let details =
        vec![KeyValue::new("process.executable.name", "posel"), number("process.pid", std::process::id().into())];
    let (name, parent) = (format!("posel {name}"), caller.cloned());
    Description { name, kind: SpanKind::Internal, parent, labels: Vec::new(), details }.start()
}

pub(crate) fn end_command(span: &SpanRef, exit_status: u8) {
    span.set_attribute(exit_code(exit_status.into()));
    if exit_status != 0 {
        span.set_attribute(KeyValue::new(ERROR_TYPE, exit_status.to_string()));
        span.set_status(Status::error(""));
    }
    span.end();
}

/// The conventions have names of their own for some.
fn provider_name(provider: &'static str) -> &'static str {
    match provider {
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    }
}

fn interrupted() -> KeyValue {
    KeyValue::new(OUTCOME, "interrupted")
}

fn exit_code(code: i32) -> KeyValue {
    KeyValue::new("process.exit.code", i64::from(code))
}

fn number(key: &'static str, value: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(value).unwrap_or(i64::MAX))
}
