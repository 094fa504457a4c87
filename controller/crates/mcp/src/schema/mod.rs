//! A tool's input schema: the form in which a model sees it, and the check of a call's arguments against it.

mod flatten;
mod mend;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use self::{flatten::flatten, mend::mend};
use crate::{error::shortened, names::property_names};

type Object = Map<String, Value>;

const REPORTED_ERRORS: usize = 5;
const ERROR_BYTES: usize = 300;

#[derive(Debug, thiserror::Error)]
#[error("invalid arguments: {0}")]
pub struct InvalidArguments(String);

/// The schema in a form that providers accept.
pub fn offered(mut schema: Value) -> Value {
    mend(&mut schema);
    let mut flat = flatten(&schema);
    rename(&mut flat);
    flat
}

/// The arguments as the server wants them, if its own schema allows them.
pub fn checked(mut schema: Value, mut arguments: Value) -> Result<Value, InvalidArguments> {
    mend(&mut schema);
    let flat = flatten(&schema);
    restore_names(&mut arguments, &flat);
    refuse_unknown(&arguments, &flat)?;

    // The server's dialect of regular expressions may not be ours. What cannot be checked here is left to it.
    let validator = jsonschema::validator_for(&schema).or_else(|_| {
        mend::drop_patterns(&mut schema);
        jsonschema::validator_for(&schema)
    });
    let Some(validator) = validator.ok().filter(|validator| !validator.is_valid(&arguments)) else {
        return Ok(arguments);
    };
    read_as_meant(&mut arguments, &flat);
    let describe = |error: jsonschema::ValidationError| match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("{path}: {}", error.masked()),
        None => shortened(&error.masked().to_string(), ERROR_BYTES),
    };
    let errors: Vec<_> = validator.iter_errors(&arguments).take(REPORTED_ERRORS).map(describe).collect();
    if errors.is_empty() { Ok(arguments) } else { Err(InvalidArguments(errors.join("; "))) }
}

/// Each property's own name, and the one that it is offered under.
fn names(schema: &Value) -> Vec<(String, String)> {
    let properties = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let own: Vec<_> = properties.map(String::as_str).collect();
    own.iter().map(|name| (*name).to_owned()).zip(property_names(&own)).collect()
}

fn rename(schema: &mut Value) {
    let names = names(schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    if names.iter().any(|(own, offered)| own != offered) {
        if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
            let offered = names.iter().map(|(_, offered)| offered.clone());
            *properties = offered.zip(std::mem::take(properties).into_values()).collect();
        }
        for required in keywords.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some((_, offered)) = names.iter().find(|(own, _)| required == own) {
                *required = offered.as_str().into();
            }
        }
    }
    mend::subschemas(keywords).for_each(rename);
}

fn restore_names(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| restore_names(item, &schema["items"])),
        Value::Object(fields) => {
            for (own, offered) in names(schema) {
                if !fields.contains_key(&own)
                    && let Some(field) = fields.shift_remove(&offered)
                {
                    fields.insert(own, field);
                }
            }
            for (name, field) in fields {
                restore_names(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            }
        }
        _ => return,
    }
    schema["anyOf"].as_array().into_iter().flatten().for_each(|choice| restore_names(value, choice));
}

/// JSON Schema lets an unknown argument pass, and most servers would ignore it.
fn refuse_unknown(arguments: &Value, schema: &Value) -> Result<(), InvalidArguments> {
    let allows_more = schema.get("additionalProperties").is_some_and(|more| *more != false);
    let mut given = arguments.as_object().into_iter().flat_map(Map::keys);
    let Some(unknown) = given.find(|name| !allows_more && schema["properties"].get(name).is_none()) else {
        return Ok(());
    };
    let known = names(schema);
    let near = posel_config::suggestion(unknown, known.iter().map(|(_, offered)| offered.as_str()));
    Err(InvalidArguments(format!("unknown field `{unknown}`{near}")))
}

/// Models write `null` for what they leave out, and quote what is not text.
fn read_as_meant(arguments: &mut Value, schema: &Value) {
    let Some(fields) = arguments.as_object_mut() else { return };
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    fields.retain(|name, field| !field.is_null() || is_required(name));
    for (name, field) in fields {
        let property = &schema["properties"][name];
        if property["type"].as_str().is_some_and(|wanted| wanted != "string")
            && let Some(Ok(unquoted)) = field.as_str().map(serde_json::from_str)
        {
            *field = unquoted;
            restore_names(field, property);
        }
    }
}
