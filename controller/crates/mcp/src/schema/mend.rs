//! Turns what a server calls a schema into a valid one of the current draft, with the meaning that it intended.

use serde_json::{Value, json};

use super::Object;

const SINGLE: [&str; 10] = [
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const MAPS: [&str; 5] = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];

pub fn mend(schema: &mut Value) {
    mend_within(schema, &schema.clone());
}

pub fn drop_patterns(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.shift_remove("pattern");
    subschemas(keywords).for_each(drop_patterns);
}

pub fn subschemas(keywords: &mut Object) -> impl Iterator<Item = &mut Value> {
    keywords.iter_mut().flat_map(|(keyword, value)| match keyword.as_str() {
        keyword if LISTS.contains(&keyword) => value.as_array_mut().into_iter().flatten().collect(),
        keyword if MAPS.contains(&keyword) => value.as_object_mut().into_iter().flat_map(Object::values_mut).collect(),
        keyword if SINGLE.contains(&keyword) => vec![value],
        _ => Vec::new(),
    })
}

/// What a `$ref` points at. Nothing outside the schema is fetched.
pub fn resolve<'s>(reference: &Value, root: &'s Value) -> Option<&'s Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

fn mend_within(schema: &mut Value, root: &Value) {
    match &*schema {
        Value::Bool(_) | Value::Object(_) => {}
        Value::String(word) if word == "false" => *schema = false.into(),
        Value::String(word) => *schema = type_named(word).map_or(json!({}), |name| json!({ "type": name })),
        _ => *schema = json!({}),
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    modernise(keywords);
    if let Some(types) = keywords.get_mut("type") {
        let known = |name: &Value| type_named(name.as_str().unwrap_or("null"));
        *types = match &*types {
            Value::Array(names) => json!(names.iter().map(known).collect::<Option<indexmap::IndexSet<_>>>()),
            name => json!(name.as_str().and_then(type_named)),
        };
    }
    keywords.retain(|keyword, value| is_well_formed(keyword, value, root));
    subschemas(keywords).for_each(|schema| mend_within(schema, root));
}

/// The spellings of earlier drafts and of OpenAPI.
fn modernise(keywords: &mut Object) {
    if keywords.get("items").is_some_and(Value::is_array) {
        let tuple = keywords.shift_remove("items");
        keywords.extend(tuple.map(|tuple| ("prefixItems".to_owned(), tuple)));
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(exclusive) == Some(&Value::Bool(true)) {
            keywords[exclusive] = keywords.shift_remove(bound).unwrap_or_default();
        }
    }
    if keywords.shift_remove("nullable") == Some(Value::Bool(true))
        && let Some(name @ Value::String(_)) = keywords.get_mut("type")
    {
        *name = json!([name.take(), "null"]);
    }
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let marked = properties.filter(|(_, property)| property["required"] == true).map(|(name, _)| name.as_str());
    let listed = keywords.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let required: indexmap::IndexSet<_> = listed.chain(marked).collect();
    let required = json!(required);
    keywords.insert("required".to_owned(), required);
}

fn is_well_formed(keyword: &str, value: &Value, root: &Value) -> bool {
    let is_filled_list = value.as_array().is_some_and(|list| !list.is_empty());
    match keyword {
        "$schema" | "$id" | "id" => false,
        "$ref" => resolve(value, root).is_some(),
        "type" => value.is_string() || is_filled_list,
        "description" | "format" | "pattern" | "title" => value.is_string(),
        "enum" | "examples" | "required" => is_filled_list,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => value.is_u64(),
        "deprecated" | "readOnly" | "uniqueItems" | "writeOnly" => value.is_boolean(),
        _ if LISTS.contains(&keyword) => is_filled_list,
        _ if MAPS.contains(&keyword) => value.is_object(),
        _ => true,
    }
}

fn type_named(word: &str) -> Option<&'static str> {
    Some(match word.to_ascii_lowercase().as_str() {
        "string" | "str" => "string",
        "integer" | "int" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" => "array",
        "object" | "dict" => "object",
        "null" => "null",
        _ => return None,
    })
}
