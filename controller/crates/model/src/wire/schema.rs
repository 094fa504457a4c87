//! Leaves out of tool schemas what a provider would reject. Arguments are still checked against the original.

use serde_json::Value;

use super::Quirks;
use crate::message::ToolSpec;

/// OpenAI and Anthropic want a plain object at the top.
const NOT_AT_THE_TOP: &[&str] = &["$schema", "oneOf", "anyOf", "allOf", "not", "enum"];
/// Grammars support only a part of regular expressions, and spell each repetition out.
const BEYOND_GRAMMARS: &[&str] = &["pattern", "format", "minLength", "maxLength", "minItems", "maxItems"];
const MAPS_OF_SCHEMAS: &[&str] = &["properties", "patternProperties", "$defs", "definitions", "dependentSchemas"];
/// Their values are the user's data, in which a key named `pattern` is no keyword.
const DATA: &[&str] = &["default", "const", "enum", "examples"];

pub(super) fn acceptable(tool: &ToolSpec, quirks: Quirks) -> ToolSpec {
    let mut tool = tool.clone();
    if let Some(top) = tool.parameters.as_object_mut() {
        top.retain(|keyword, _| !NOT_AT_THE_TOP.contains(&keyword.as_str()));
    }
    if quirks.plain_schemas {
        simplify(&mut tool.parameters);
    }
    tool
}

fn simplify(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(simplify),
        Value::Object(keywords) => {
            keywords.retain(|keyword, _| !BEYOND_GRAMMARS.contains(&keyword.as_str()));
            for (keyword, value) in keywords.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
                match value {
                    Value::Object(named) if MAPS_OF_SCHEMAS.contains(&keyword.as_str()) => {
                        named.values_mut().for_each(simplify);
                    }
                    other => simplify(other),
                }
            }
        }
        _ => {}
    }
}
