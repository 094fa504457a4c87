//! A server's result, as text for a model.

use serde_json::{Value, json};

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    /// Absent where the text says the same.
    pub structured: Option<Value>,
    /// The tool itself reports a failure.
    pub failed: bool,
}

impl Reply {
    pub(crate) fn of_tool(result: &Value) -> Self {
        if result["resultType"].as_str().is_some_and(|kind| kind != "complete") {
            let text = "the server wants more input, or to finish the call later; Posel supports neither".to_owned();
            return Self { text, structured: None, failed: true };
        }
        let text = joined(&result["content"], block);
        let structured = result.get("structuredContent").filter(|value| !value.is_null() && !repeats(value, &text));
        Self { structured: structured.cloned(), text, failed: result["isError"] == true }
    }

    pub(crate) fn of_resource(result: &Value) -> Self {
        Self { text: joined(&result["contents"], resource), structured: None, failed: false }
    }

    pub(crate) fn of_resources(resources: &[Value], templates: &[Value]) -> Self {
        let line = |item: &Value| {
            let fields = ["uri", "uriTemplate", "name", "mimeType", "description"].into_iter();
            fields.filter_map(|field| item[field].as_str()).collect::<Vec<_>>().join(" | ")
        };
        let text = resources.iter().chain(templates).map(line).collect::<Vec<_>>().join("\n");
        Self { text, structured: None, failed: false }
    }
}

fn joined(blocks: &Value, render: fn(&Value) -> String) -> String {
    blocks.as_array().into_iter().flatten().map(render).collect::<Vec<_>>().join("\n")
}

fn block(block: &Value) -> String {
    match (block["type"].as_str(), block["text"].as_str()) {
        (_, Some(text)) => text.to_owned(),
        (Some("image" | "audio"), _) => binary(block, "data"),
        (Some("resource"), _) => resource(&block["resource"]),
        (Some("resource_link"), _) => format!("[resource {}]", block["uri"].as_str().unwrap_or_default()),
        _ => block.to_string(),
    }
}

fn resource(contents: &Value) -> String {
    contents["text"].as_str().map_or_else(|| binary(contents, "blob"), str::to_owned)
}

fn binary(item: &Value, field: &str) -> String {
    let bytes = item[field].as_str().unwrap_or_default().trim_end_matches('=').len() * 3 / 4;
    format!("[{bytes} bytes of {}, not shown]", item["mimeType"].as_str().unwrap_or("binary data"))
}

/// Servers send a structured result as text too, and wrap one that is not an object.
fn repeats(structured: &Value, text: &str) -> bool {
    let parsed = serde_json::from_str(text).unwrap_or(Value::Null);
    [json!({ "result": text }), json!({ "result": parsed }), parsed].contains(structured)
}
