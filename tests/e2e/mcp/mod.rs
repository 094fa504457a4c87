//! Posel as a client of MCP servers, and as one.

mod calls;
mod catalogue;
mod commands;
mod processes;
mod real;
mod remote;
mod serve;

use posel_tests::{Rig, Value, json};

/// What `posel tools list` has of MCP tools that are on.
fn listed(rig: &Rig) -> Vec<String> {
    let tools = rig.posel(["tools", "list", "--json"]).ok().json();
    let enabled = tools.as_array().unwrap().iter().filter(|tool| tool["enabled"] == true);
    let names = enabled.map(|tool| tool["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.starts_with("mcp__")).collect()
}

/// The arguments that an echoing tool got.
#[track_caller]
fn echoed(result: &Value) -> Value {
    serde_json::from_str(result["result"].as_str().unwrap_or_else(|| panic!("{result}"))).unwrap()
}

fn call(rig: &Rig, tool: &str) -> Value {
    rig.call(tool, json!({}))
}
