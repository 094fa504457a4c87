//! Rewrites a valid schema with the few keywords that all providers know. It may allow more than the original.

use serde_json::{Value, json};

use super::{Object, mend::resolve};

const KEPT: [&str; 15] = [
    "type",
    "description",
    "enum",
    "default",
    "required",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];
/// References can multiply a schema. Past these bounds they are no longer written out.
const MAX_INLINED: usize = 2000;
const MAX_REFERENCE_DEPTH: usize = 8;

pub fn flatten(root: &Value) -> Value {
    let mut top = Flattener { root, open: vec![root], inlined: 0 }.merged(root);
    // The top must be one object, so it takes the properties of all its alternatives.
    for choice in top.shift_remove("anyOf").iter().filter_map(Value::as_array).flatten() {
        let fields = ["properties", "additionalProperties"].into_iter();
        absorb(&mut top, fields.filter_map(|name| Some((name.to_owned(), choice.get(name)?.clone()))).collect());
    }
    top.insert("type".to_owned(), "object".into());
    if !top.contains_key("properties") {
        top.entry("additionalProperties").or_insert(true.into());
    }
    completed(top)
}

struct Flattener<'s> {
    root: &'s Value,
    /// The references that are being written out.
    open: Vec<&'s Value>,
    inlined: usize,
}

impl<'s> Flattener<'s> {
    fn flat(&mut self, schema: &'s Value) -> Value {
        completed(self.merged(schema))
    }

    /// The schema with what it refers to, and must match as well, as one.
    fn merged(&mut self, schema: &'s Value) -> Object {
        self.inlined += usize::from(self.open.len() > 1);
        let kept = KEPT.into_iter().filter_map(|keyword| Some((keyword.to_owned(), schema.get(keyword)?.clone())));
        let mut flat: Object = kept.filter(|(_, value)| !value.is_null()).collect();
        if let Some(only) = schema.get("const") {
            flat.insert("enum".to_owned(), json!([only]));
        }
        if let Some(properties) = schema["properties"].as_object() {
            let allowed = properties.iter().filter(|(_, property)| **property != false);
            let properties = allowed.map(|(name, property)| (name.clone(), self.flat(property))).collect();
            flat.insert("properties".to_owned(), properties);
        }
        if let Some(items) = schema.get("items").filter(|_| schema.get("prefixItems").is_none()) {
            flat.insert("items".to_owned(), self.flat(items));
        }
        let more = match schema.get("additionalProperties").or(schema.get("unevaluatedProperties")) {
            _ if schema.get("patternProperties").is_some() => Some(true.into()),
            Some(more @ Value::Object(keywords)) if !keywords.is_empty() => Some(self.flat(more)),
            more => more.map(|more| (*more != false).into()),
        };
        flat.extend(more.map(|more| ("additionalProperties".to_owned(), more)));

        if let Some(target) = resolve(&schema["$ref"], self.root) {
            absorb(&mut flat, self.inline(target));
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            absorb(&mut flat, self.merged(part));
        }
        self.add_choices(schema, &mut flat);
        flat
    }

    fn inline(&mut self, target: &'s Value) -> Object {
        let is_open = self.open.iter().any(|open| std::ptr::eq(*open, target));
        if is_open || self.open.len() > MAX_REFERENCE_DEPTH || self.inlined > MAX_INLINED {
            let kind = target.get("type").filter(|kind| kind.is_string());
            return kind.map(|kind| ("type".to_owned(), kind.clone())).into_iter().collect();
        }
        self.open.push(target);
        let flat = self.merged(target);
        self.open.pop();
        flat
    }

    /// Alternatives become one `anyOf`, without `null`: a model leaves out what it does not give.
    fn add_choices(&mut self, schema: &'s Value, flat: &mut Object) {
        let listed = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        let mut choices: Vec<_> = listed.map(|choice| self.merged(choice)).collect();
        if let Some(types) = schema["type"].as_array() {
            flat.shift_remove("type");
            if choices.is_empty() {
                choices.extend(types.iter().map(|name| Object::from_iter([("type".to_owned(), name.clone())])));
            }
        }
        choices.retain(|choice| choice.get("type").is_none_or(|name| name != "null"));
        match choices.len() {
            0 | 1 => absorb(flat, choices.pop().unwrap_or_default()),
            _ => drop(flat.insert("anyOf".to_owned(), choices.into_iter().map(completed).collect())),
        }
    }
}

/// Adds what `flat` does not say yet.
fn absorb(flat: &mut Object, other: Object) {
    for (keyword, value) in other {
        match (flat.get_mut(&keyword), value) {
            (Some(Value::Object(own)), Value::Object(more)) if keyword == "properties" => {
                for (name, property) in more {
                    let known = own.entry(name).or_insert_with(|| property.clone());
                    unite_values(known, &property);
                }
            }
            (Some(own @ Value::Array(_)), more) if keyword == "required" => unite(own, &more),
            (Some(_), _) => {}
            (None, value) => drop(flat.insert(keyword, value)),
        }
    }
}

/// Alternatives are often told apart by one property, whose values must all be offered.
fn unite_values(property: &mut Value, other: &Value) {
    if let Some(values) = property.get_mut("enum") {
        unite(values, &other["enum"]);
    }
}

fn unite(list: &mut Value, more: &Value) {
    if let (Value::Array(list), Value::Array(more)) = (list, more) {
        let new: Vec<_> = more.iter().filter(|item| !list.contains(item)).cloned().collect();
        list.extend(new);
    }
}

/// Providers want an object's properties and an array's items to be stated, and nothing else to be required.
fn completed(mut flat: Object) -> Value {
    let implied = [("properties", "object"), ("items", "array")].into_iter();
    for (keyword, kind) in implied {
        if flat.contains_key(keyword) && !flat.contains_key("anyOf") {
            flat.entry("type").or_insert(kind.into());
        } else if flat.get("type").is_some_and(|name| name == kind) {
            flat.entry(keyword).or_insert(json!({}));
        }
    }
    if let Some(Value::Array(mut required)) = flat.shift_remove("required") {
        let is_listed = |name: &str| flat.get("properties").is_some_and(|properties| properties.get(name).is_some());
        required.retain(|name| name.as_str().is_some_and(is_listed));
        flat.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    }
    flat.into()
}
