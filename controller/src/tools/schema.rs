//! A built-in tool's parameters: their schema, and reading a call's arguments by it.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::ToolError;

/// The schema in the plain form that every provider takes, without what costs tokens and says nothing.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(simplify)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("description");
    schema.to_value()
}

fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|keyword, value| match keyword.as_str() {
        "title" | "format" => false,
        "additionalProperties" => *value != false,
        "minimum" => *value != 0,
        "default" => !(value.is_null() || *value == false || *value == "" || *value == Value::Array(Vec::new())),
        _ => true,
    });
    // An optional parameter is one that can be left out. Some providers refuse a list of types.
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(first) = types.iter().find(|name| *name != "null").cloned()
    {
        schema.insert("type".to_owned(), first);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// Models write `null` for what they leave out, and quote numbers and booleans. Neither is ambiguous.
pub fn parse<T: JsonSchema + DeserializeOwned>(mut arguments: Value) -> Result<T, ToolError> {
    if let Ok(parsed) = T::deserialize(&arguments) {
        return Ok(parsed);
    }
    let schema = of::<T>();
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|name, value| !(value.is_null() && schema["properties"].get(name).is_some()));
        for (name, value) in fields {
            let wanted = schema["properties"][name]["type"].as_str();
            if let (Some(text), Some("integer" | "number" | "boolean" | "array")) = (value.as_str(), wanted)
                && let Ok(unquoted) = serde_json::from_str(text)
            {
                *value = unquoted;
            }
        }
    }
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| ToolError::failed(format!("invalid arguments: {error}")))
}

/// A list of strings, for which one string may stand.
pub fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a list of strings")]
    enum Texts {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Texts::deserialize(deserializer)? {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    })
}
