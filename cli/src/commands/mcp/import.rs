//! Reading the JSON in which other programs keep their MCP servers.

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::{Map, Value, json};

use crate::render::screen;

/// Where desktop programs, editors and Hermes have the map of servers.
const SECTIONS: [&str; 5] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp_servers", "/context_servers"];
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
/// Programs disagree on the unit of `timeout`. Nobody waits this many seconds, and all wait this many milliseconds.
const MILLISECONDS_FROM: u64 = 3601;

/// Comments and trailing commas are allowed, and so is an excerpt from a README: fenced, or without its outer braces.
pub fn parse(text: &str) -> Result<Value, String> {
    let lines = text.lines().map(|line| if line.trim_start().starts_with("```") { "" } else { line });
    let text = &lines.collect::<Vec<_>>().join("\n");
    let whole = if text.trim_start().starts_with('"') { &format!("{{{text}\n}}") } else { text };
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    parse_to_serde_value(whole, &options)
        .map_err(|error| format!("line {}: not valid JSON: {}", error.line_display(), error.kind()))
}

/// Each server's name, and its entry for `config.yaml`. `only` picks one, or names an entry that stands alone.
pub fn servers(root: Value, only: Option<&str>) -> Result<Map<String, Value>, String> {
    let is_entry = |value: &Value| URL_KEYS.iter().chain(&["command"]).any(|key| value[key].is_string());
    let mut found = match (SECTIONS.iter().find_map(|section| root.pointer(section)?.as_object()), only) {
        (Some(servers), _) => servers.clone(),
        (None, Some(name)) if is_entry(&root) => Map::from_iter([(name.to_owned(), root)]),
        (None, None) if is_entry(&root) => return Err("this server has no name: use NAME --from FILE".to_owned()),
        (None, _) => root.as_object().filter(|map| map.values().any(is_entry)).cloned().unwrap_or_default(),
    };
    found.retain(|name, _| only.is_none_or(|only| only == name));
    if found.is_empty() {
        return Err(
            only.map_or("it has no servers under `mcpServers`".to_owned(), |name| format!("it has no `{name}`"))
        );
    }
    let convert = |(name, given): (String, Value)| match entry(&name, &given) {
        Ok(entry) if !name.trim().is_empty() => Ok((name, entry)),
        Ok(_) => Err("a server's name is empty".to_owned()),
        Err(why) => Err(format!("the server `{name}` {why}")),
    };
    found.into_iter().map(convert).collect()
}

fn entry(name: &str, given: &Value) -> Result<Value, String> {
    let (mut entry, mut ignored) = (json!({}), Vec::new());
    let is_blank = |value: &Value| [Value::Null, json!(""), json!([]), json!({})].contains(value);
    for (key, value) in given.as_object().into_iter().flatten() {
        let wrong = |kind: &str| format!("needs {kind} for `{key}`");
        match key.as_str() {
            "includeTools" => entry["tools"]["include"] = value.clone(),
            _ if is_blank(value) => {}
            "command" | "cwd" => entry[key] = word(value).ok_or_else(|| wrong("text"))?,
            key if URL_KEYS.contains(&key) => entry["url"] = word(value).ok_or_else(|| wrong("text"))?,
            "args" => {
                let args = value.as_array().and_then(|args| args.iter().map(text).collect());
                entry[key] = args.ok_or_else(|| wrong("a list of texts"))?;
            }
            "env" | "headers" => {
                let given = value.as_object().map(|map| map.iter().filter(|(_, value)| !value.is_null()));
                let map = given.and_then(|map| map.map(|(name, value)| Some((name, text(value)?))).collect());
                entry[key] = map.ok_or_else(|| wrong("a map of texts"))?;
            }
            "type" | "transport" if value == "sse" => entry["transport"] = value.clone(),
            "type" | "transport" => {}
            "disabled" | "enabled" => {
                let switch = value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok());
                if switch.ok_or_else(|| wrong("true or false"))? == (key == "disabled") {
                    entry["enabled"] = false.into();
                }
            }
            "timeout" => {
                let time = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
                let time = time.ok_or_else(|| wrong("a number"))?.ceil() as u64;
                entry[key] = if time >= MILLISECONDS_FROM { time.div_ceil(1000) } else { time }.into();
            }
            "excludeTools" | "disabledTools" => entry["tools"]["exclude"] = value.clone(),
            "tools" if value.is_array() => entry[key] = json!({ "include": value }),
            "tools" if !value.is_object() => return Err(wrong("a list or a map")),
            "tools" | "auth" | "connect_timeout" | "supports_parallel_tool_calls" | "verify" => {
                entry[key] = value.clone()
            }
            _ => ignored.push(key.as_str()),
        }
    }
    let (is_local, is_remote) = (entry.get("command").is_some(), entry.get("url").is_some());
    if is_local == is_remote {
        return Err("needs either a `command` or a `url`".to_owned());
    }
    if !ignored.is_empty() {
        screen::warning(&format!("{name}: left out, since Posel has no use for it: {}", ignored.join(", ")));
    }
    split_command(&mut entry);
    Ok(entry)
}

/// Some programs take a whole command line as `command`.
fn split_command(entry: &mut Value) {
    let line = entry["command"].as_str().filter(|line| entry.get("args").is_none() && !is_path(line));
    if let Some([command, args @ ..]) = line.and_then(shlex::split).as_deref().filter(|words| words.len() > 1) {
        (entry["command"], entry["args"]) = (json!(command), json!(args));
    }
}

fn is_path(command: &str) -> bool {
    posel_config::file::resolve_path(command, ".".as_ref()).exists()
}

fn word(value: &Value) -> Option<Value> {
    Some(text(value)?.as_str()?.trim().into())
}

/// A scalar as text, with editors' own variables in Posel's terms.
fn text(value: &Value) -> Option<Value> {
    let text = match value {
        Value::String(text) => text,
        Value::Number(_) | Value::Bool(_) => return Some(value.to_string().into()),
        _ => return None,
    };
    let here = std::env::current_dir().unwrap_or_default();
    let text = text.replace("${workspaceFolder}", &here.to_string_lossy()).replace("${userHome}", "${HOME}");
    let mut pieces = text.split("${input:");
    let first = pieces.next().unwrap_or_default().to_owned();
    let asked = |piece: &str| match piece.split_once('}') {
        Some((id, rest)) => format!("${{{}}}{rest}", super::credentials::variable_name(id)),
        None => format!("${{input:{piece}"),
    };
    Some(pieces.map(asked).fold(first, |text, piece| text + &piece).into())
}
